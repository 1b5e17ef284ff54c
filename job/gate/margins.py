"""The checks of the gate that need no patient's ID: a cohort's margins, its score, and the latest model tried on it.

A damaged export can give a better cross-validated score than a sound one. A difference counts only if it is both large
and more than chance explains. Growth, longer follow-up and a later year of transplants give none.

The reasons go into the report, so they quote shares and never a count of patients.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Texts
from hct.cohort import Cohort, Outcomes, Patients, Study
from hct.cohort.clock import DAYS
from hct.cohort.horizons import follow_up_limit
from hct.cohort.study import USUAL_UNKNOWN_CODES
from hct.evaluation.records import Estimate, Evaluation
from hct.inspection.importance import Importance
from hct.metrics import concordance
from hct.models import Forecast
from hct.screening.drift import FAR, Marginal, Profile

CHANCE = 3.5  # standard errors
LEAST_FOLLOW_UP = 0.5  # as a share of the latest cohort's
HAZARD_RATIO = 4 / 3  # of the whole cohort to the latest one, either way
HAZARD_RATIO_TO_MODEL = 1.5  # of added patients, to what the latest model expects of them
LEAST_DIFFERENCE = 0.03  # in a concordance
MORE_BLANKS = 0.25
IMPORTANT = 0.15  # a feature's importance, as a share of the greatest
ALWAYS_IMPORTANT = 5  # features
SCORED_PATIENTS = 5_000  # the latest model scores a sample of at most this size

_CALENDAR = re.compile(r"(?i)(^|[^a-z])(year|yr|era|period|date)|(year|yr|date)$")


@dataclass(frozen=True)
class Baseline:
    """What is known of the latest run. A run of any format holds all of it."""

    study: Study
    evaluation: Evaluation  # cross-validated
    follow_up_limit: float
    profile: Profile
    importances: Sequence[Importance]
    ids: Texts  # of its training patients
    forecast: Callable[[Patients, Floats], Forecast]  # its model


class Check:
    """A cohort against the latest run. Each method gives reasons, in whole sentences, why it should not replace it.

    With `same_features`, one that is absent was lost from the table. With `same_table`, a change in a feature is due to
    the settings, such as a new data dictionary, and is not suspect.
    """

    def __init__(self, latest: Baseline, cohort: Cohort, same_features: bool = True, same_table: bool = False) -> None:
        self._latest = latest
        self._cohort = cohort
        self._present = {feature.name.casefold() for feature in cohort.study.features}
        absent = {feature.name for feature in latest.study.features if feature.name.casefold() not in self._present}
        left_out = set() if same_features else absent
        important = _important(latest.importances)
        watched = set() if same_table else important - left_out
        self._watched = [marginal for marginal in latest.profile.marginals if marginal.name in watched]
        self._model_applies = not (same_table or important & left_out)
        self._patients = _as_the_latest_read(cohort.patients, latest.study)
        times = cohort.outcomes.time * unit_ratio(cohort.study, latest.study)
        self._outcomes = Outcomes(times, cohort.outcomes.event, cohort.outcomes.cause)
        self._is_added = ~pd.Index(cohort.patients.ids).isin(latest.ids)

    def of_whole_cohort(self) -> Iterator[str]:
        """These stand in for a comparison of each patient."""
        latest = self._latest
        trained_on = latest.evaluation.overall.patients
        if (length := follow_up_limit(self._outcomes)) < LEAST_FOLLOW_UP * latest.follow_up_limit:
            yield (
                f"Follow-up is {length / latest.follow_up_limit:.2g} times as long as in the latest run. "
                "The times may be in another unit, or cut short."
            )
        for marginal in self._watched:
            yield from _feature(marginal, trained_on, self._patients.features[marginal.name])
        yield from self._latest_model("its own", ~self._is_added, HAZARD_RATIO)

    def of_added_patients(self) -> Iterator[str]:
        """They are judged by themselves, or the others would hide a fault in their rows."""
        for marginal in self._watched:
            blank = self._patients.features[marginal.name][self._is_added].isna()
            if marginal.name.casefold() not in self._present:
                yield f"{marginal.name} is missing from the table."
            elif len(blank) >= 20 and marginal.shares[-1] < 0.5 and blank.all():
                yield f"{marginal.name} is blank for every added patient, against {marginal.shares[-1]:.0%} before."
        yield from self._latest_model("the added", self._is_added, HAZARD_RATIO_TO_MODEL)

    def of_score(self, new: Evaluation, may_rise: bool) -> Iterator[str]:
        """The pooled concordance is checked too, since a small group can make the score's interval very wide."""
        latest = self._latest.evaluation
        same_groups = self._cohort.study.group_column == self._latest.study.group_column
        pairs = {"The cross-validated score": (latest.score, new.score)} if same_groups else {}
        pairs["The cross-validated concordance"] = (latest.overall.concordance, new.overall.concordance)
        for name, (before, now) in pairs.items():
            if before is None or now is None:
                continue
            change = now.value - before.value
            if abs(change) <= max(LEAST_DIFFERENCE, _half_width(before, latest) + _half_width(now, new)):
                continue
            figures = f"from {before.value:.3f} to {now.value:.3f}, which is more than its interval allows"
            if change < 0:
                yield f"{name} fell {figures}."
            elif not may_rise:
                yield f"{name} jumped {figures}. A column may give the outcome away, or be miscoded."
            return

    def _latest_model(self, who: str, chosen: Bools, most: float) -> Iterator[str]:
        """The latest model must foresee about how many events there are, and keep half of its advantage over chance.

        It flatters itself on the patients that it was trained on, so only a fall in concordance counts.
        """
        latest = self._latest
        overall = latest.evaluation.overall
        rows = np.random.default_rng(0).permutation(np.flatnonzero(chosen))[:SCORED_PATIENTS]
        if not (self._model_applies and len(rows)):
            return
        outcomes = self._outcomes.take(rows)
        until = outcomes.time.clip(max=latest.follow_up_limit)
        forecast = latest.forecast(self._patients.take(rows), until[:, None])
        observed = int((outcomes.event & (outcomes.time <= until)).sum())
        expected = -np.log(forecast.probabilities[:, 0, 0].clip(min=1e-6)).sum()
        ratio = max(observed, 0.5) / max(expected, 0.5)
        errors = 2 * abs(np.sqrt(observed) - np.sqrt(expected))  # a count's root has a standard error of a half
        if abs(np.log(ratio)) > np.log(most) and errors > CHANCE:
            yield (
                f"Among {who} patients, {latest.study.event_name or 'the event'} ({latest.study.event_column}) comes "
                f"{ratio:.2g} times as often as the latest model expects. Check its codes and its times."
            )
        ranked = outcomes.subdistribution(1)
        if overall.concordance is None or (now := concordance(ranked, forecast.risks[:, 0])) is None:
            return
        # On its own patients, chance acts only through the events that have come or gone since its cross-validation.
        fewer, more = sorted((overall.events, int((self._outcomes.cause[chosen] == 1).sum())))
        new_share = 1.0 if chosen is self._is_added else 1 - fewer / max(more, 1)
        error = np.hypot(_standard_error(overall.events), _standard_error(int(ranked.event.sum()))) * np.sqrt(new_share)
        if (before := overall.concordance.value) - now > max(LEAST_DIFFERENCE, (before - 0.5) / 2, CHANCE * error):
            yield (
                f"The latest model has a concordance of {now:.3f} on {who} patients, against {before:.3f} in its "
                "cross-validation. The outcomes may be miscoded, or may not belong to their rows."
            )


def unit_ratio(source: Study, target: Study) -> float:
    """From one study's times to the other's, if both units are known."""
    return DAYS[source.time_unit] / DAYS[target.time_unit] if source.time_unit and target.time_unit else 1.0


def has_more_blanks(before: float, patients_before: int, now: float, patients_now: int) -> bool:
    """`before` and `now` are the shares of blanks."""
    too_many = min(MORE_BLANKS, (1 - before) / 2)
    return now - before > max(too_many, _chance((before + now) / 2, patients_before, patients_now))


def _chance(share: float, patients: int, others: int) -> float:
    """How far apart chance can put this share in two independent samples."""
    return CHANCE * float(np.sqrt(share * (1 - share) * (1 / patients + 1 / others)))


def _important(importances: Sequence[Importance]) -> set[str]:
    """`importances` come with the most important first."""
    greatest = max(importance.risk_change for importance in importances)
    leading = {importance.feature for importance in importances[:ALWAYS_IMPORTANT] if importance.risk_change > 0}
    return leading | {importance.feature for importance in importances if importance.risk_change > IMPORTANT * greatest}


def _feature(marginal: Marginal, trained_on: int, column: pd.Series) -> Iterator[str]:
    before, now = marginal.shares[-1], float(column.isna().mean())
    if has_more_blanks(before, trained_on, now, len(column)):
        yield f"{marginal.name} is blank for {now:.0%} of the patients, against {before:.0%} in the latest run."
    elif not _is_calendar(marginal):
        # Added patients can only raise the count of each value. So a count that falls means that values have changed.
        shares = np.array(marginal.shares)
        falls = np.clip(shares - marginal.count(column) / min(trained_on, len(column)), 0, None)
        levels = marginal.labels or [f"{number:g}" for number in marginal.numbers]
        is_known = [level not in USUAL_UNKNOWN_CODES for level in (*levels, "")]  # unknowns may be filled in
        lost = float(falls[:-1] @ is_known)
        by_chance = sum(_chance(share, trained_on, len(column)) for share in shares) / CHANCE
        if lost > max(FAR, by_chance):
            yield (
                f"The values of {marginal.name} have changed for at least {lost:.0%} of the patients since the latest "
                "run. Check its unit and its codes."
            )


def _is_calendar(marginal: Marginal) -> bool:
    """Whether a feature tells when the transplant was done. It drifts whenever the cohort moves on by a year."""
    holds_years = bool(marginal.numbers) and all(1950 <= number <= 2100 for number in marginal.numbers)
    return holds_years or (_CALENDAR.search(marginal.name) is not None and "age" not in marginal.name.casefold())


def _half_width(estimate: Estimate, evaluation: Evaluation) -> float:
    if estimate.low is None or estimate.high is None:
        return 2 * _standard_error(evaluation.overall.events)
    return (estimate.high - estimate.low) / 2


def _standard_error(events: int) -> float:
    """Of a concordance near 0.5: each event contributes a uniform rank, whose variance is 1 / 12."""
    return float(1 / np.sqrt(12 * max(events, 1)))


def _as_the_latest_read(patients: Patients, study: Study) -> Patients:
    """The patients with the latest run's features, each of the kind that it had there. An absent one is blank."""
    now = {str(name).casefold(): column for name, column in patients.features.items()}
    blank = pd.Series(np.nan, index=patients.features.index)
    columns = {}
    for feature in study.features:
        column = now.get(feature.name.casefold(), blank)
        is_label = isinstance(column.dtype, pd.CategoricalDtype)
        if feature.kind == "number" and is_label:
            column = pd.to_numeric(column.astype(object), errors="coerce").astype(np.float64)
        elif feature.kind == "label" and not is_label:
            column = column.map("{:.10g}".format, na_action="ignore").astype("str").astype("category")
        columns[feature.name] = column
    return Patients(patients.ids, pd.DataFrame(columns), patients.groups)
