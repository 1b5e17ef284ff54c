"""Whether a newly trained model may replace the latest one of the same study.

A damaged export can give a better cross-validated score than a sound one, so the new cohort is also compared with the
cohort before it, and the latest model is tried on the new outcomes. A difference counts only if it is both large and
more than chance explains. Growth, longer follow-up and a later year of transplants give none.

The reasons go into the report, so they quote shares and never a count of patients.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Texts
from hct.cohort import Cohort, Outcomes, Patients, Study
from hct.cohort.horizons import follow_up_limit
from hct.cohort.study import DAYS
from hct.evaluation.records import Estimate, Evaluation
from hct.inspection.importance import Importance
from hct.metrics import aalen_johansen, concordance
from hct.screening.drift import FAR, Marginal, Profile

CHANCE = 3.5  # standard errors
LEAST_PATIENTS = 0.8  # as a share of the latest cohort
LEAST_FOLLOW_UP = 0.5  # as a share of the latest cohort's
MOST_FOLLOW_UP = 3.0  # where no horizon can show that the unit is the same; the nearest units differ by 4.3
HAZARD_RATIO = 4 / 3  # of the whole cohort to the latest one, either way
HAZARD_RATIO_OF_ADDED = 3.0  # the added patients alone may be quite another mix
LEAST_DIFFERENCE = 0.03  # in a concordance or a risk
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
    risks: Mapping[tuple[int, float], float]  # a cause and a horizon -> the observed cumulative incidence
    follow_up_limit: float
    profile: Profile
    importances: Sequence[Importance]
    ids: Texts  # of its training patients
    risk: Callable[[Patients], Floats]  # its model


def objections(
    latest: Baseline, cohort: Cohort, evaluation: Evaluation, *, same_features: bool = True, same_table: bool = False
) -> tuple[str, ...]:
    """The reasons, in whole sentences, why a model of `cohort` should not replace the latest one.

    Parameters
    ----------
    latest : Baseline
        The run that would be replaced.
    cohort : Cohort
        The new run's training patients.
    evaluation : Evaluation
        The new run's cross-validation.
    same_features : bool
        Whether the user asked for the same features as before. If so, one that is absent was lost from the table.
    same_table : bool
        Whether both runs read the same bytes. A change in a feature or a rise in the score is then due to the
        settings, such as a new data dictionary, and is not suspect.
    """
    present = {feature.name.casefold() for feature in cohort.study.features}
    left_out = set() if same_features else {f.name for f in latest.study.features if f.name.casefold() not in present}
    important = _important(latest.importances)
    patients = _as_the_latest_read(cohort.patients, latest.study)
    outcomes = _in_unit_of(latest.study, cohort)
    added = np.flatnonzero(~pd.Index(patients.ids).isin(latest.ids))
    trained_on = latest.evaluation.overall.patients

    reasons = [
        *_size(trained_on, len(cohort)),
        *_follow_up(latest, outcomes),
        *_event_rate(latest, outcomes, outcomes.take(added)),
    ]
    for marginal in latest.profile.marginals:
        if marginal.name in important - left_out and not same_table:
            reasons += _feature(marginal, trained_on, patients.features[marginal.name], added)
    same_groups = cohort.study.group_column == latest.study.group_column
    reasons += _score(latest.evaluation, evaluation, same_groups, may_rise=same_table and same_features)
    if not (same_table or important & left_out):
        reasons += _latest_model(latest, patients, outcomes, added)
    return tuple(reasons)


def _size(before: int, now: int) -> Iterator[str]:
    if now < LEAST_PATIENTS * before:
        yield f"The cohort has only {now / before:.0%} as many patients as the latest run's. Rows may be missing."


def _follow_up(latest: Baseline, outcomes: Outcomes) -> Iterator[str]:
    """Longer follow-up is honest if the risk by each horizon stays as it was, which `_event_rate` checks."""
    before, now = latest.follow_up_limit, follow_up_limit(outcomes)
    if now < LEAST_FOLLOW_UP * before or (now > MOST_FOLLOW_UP * before > 0 and not latest.risks):
        yield (
            f"Follow-up is {now / before:.2g} times as long as in the latest run. "
            "The times may be in another unit, or cut short."
        )


def _event_rate(latest: Baseline, everyone: Outcomes, added: Outcomes) -> Iterator[str]:
    """Risks by fixed times are compared, because the share of patients with an event grows with follow-up."""
    advice = "Check the codes of the event column, and the unit of the times."
    overall = latest.evaluation.overall
    if not latest.risks:
        before, now = overall.events / overall.patients, float(np.mean(everyone.cause == 1))
        if _risks_differ(before, overall.patients, now, len(everyone), HAZARD_RATIO_OF_ADDED):
            yield f"{now:.0%} of the patients have an event, against {before:.0%} in the latest run. {advice}"
    for who, outcomes, ratio in (("all", everyone, HAZARD_RATIO), ("the added", added, HAZARD_RATIO_OF_ADDED)):
        for (cause, time), before in latest.risks.items():
            if time >= follow_up_limit(outcomes):
                continue
            now = float(aalen_johansen(outcomes, cause)(time))
            known = int((outcomes.event | (outcomes.time > time)).sum())  # not censored before this time
            if _risks_differ(before, overall.patients, now, known, ratio):
                what = f"{latest.study.cause_in_words(cause)} by {latest.study.time_in_words(time)}"
                yield (
                    f"Among {who} patients, the risk of {what} is {now:.0%}, against {before:.0%} in the latest run. "
                    f"{advice}"
                )
                return


def _risks_differ(before: float, patients_before: int, now: float, patients_now: int, hazard_ratio: float) -> bool:
    """Under a hazard ratio h, the event-free probability S becomes S to the power h."""
    is_within_ratio = (1 - before) ** hazard_ratio <= 1 - now <= (1 - before) ** (1 / hazard_ratio)
    return not is_within_ratio and abs(now - before) > max(
        LEAST_DIFFERENCE, _chance((before + now) / 2, patients_before, patients_now)
    )


def _chance(share: float, patients: int, others: int) -> float:
    """How far apart chance can put this share in two independent samples."""
    return CHANCE * float(np.sqrt(share * (1 - share) * (1 / patients + 1 / others)))


def _important(importances: Sequence[Importance]) -> set[str]:
    """`importances` come with the most important first."""
    greatest = max(one.risk_change for one in importances)
    return {
        one.feature
        for place, one in enumerate(importances)
        if one.risk_change > (0 if place < ALWAYS_IMPORTANT else IMPORTANT * greatest)
    }


def _feature(marginal: Marginal, trained_on: int, column: pd.Series, added: Ints) -> Iterator[str]:
    name, before, now = marginal.name, marginal.shares[-1], float(column.isna().mean())
    too_many = min(MORE_BLANKS, (1 - before) / 2)
    if now - before > max(too_many, _chance((before + now) / 2, trained_on, len(column))):
        yield f"{name} is blank for {now:.0%} of the patients, against {before:.0%} in the latest run."
    elif len(added) >= 20 and before < 0.5 and column.iloc[added].isna().all():
        yield f"{name} is blank for every added patient, against {before:.0%} of the patients in the latest run."
    elif not _is_calendar(marginal):
        # Added patients can only raise the count of each value. So a count that falls means that values have changed.
        shares = np.array(marginal.shares)
        lost = float(np.clip(shares - marginal.count(column) / min(trained_on, len(column)), 0, None).sum())
        by_chance = sum(_chance(share, trained_on, len(column)) for share in shares) / CHANCE
        if lost > max(FAR, by_chance):
            yield (
                f"The values of {name} have changed for at least {lost:.0%} of the patients since the latest run. "
                "Check its unit and its codes."
            )


def _is_calendar(marginal: Marginal) -> bool:
    """Whether a feature tells when the transplant was done. It drifts whenever the cohort moves on by a year."""
    holds_years = bool(marginal.numbers) and all(1950 <= number <= 2100 for number in marginal.numbers)
    return holds_years or (_CALENDAR.search(marginal.name) is not None and "age" not in marginal.name.casefold())


def _score(latest: Evaluation, new: Evaluation, same_groups: bool, may_rise: bool) -> Iterator[str]:
    """The pooled concordance is checked too, since a small group can make the score's interval very wide."""
    pairs = {"score": (latest.score, new.score)} if same_groups else {}
    pairs["concordance"] = (latest.overall.concordance, new.overall.concordance)
    for what, (before, now) in pairs.items():
        if before is None or now is None:
            continue
        change = now.value - before.value
        if abs(change) <= max(LEAST_DIFFERENCE, _half_width(before, latest) + _half_width(now, new)):
            continue
        figures = f"from {before.value:.3f} to {now.value:.3f}, which is more than its interval allows"
        if change < 0:
            yield f"The cross-validated {what} fell {figures}."
        elif not may_rise:
            yield f"The cross-validated {what} jumped {figures}. A column may give the outcome away, or be miscoded."
        return


def _half_width(estimate: Estimate, evaluation: Evaluation) -> float:
    if estimate.low is None or estimate.high is None:
        return 2 * _standard_error(evaluation.overall.events)
    return (estimate.high - estimate.low) / 2


def _standard_error(events: int) -> float:
    """Of a concordance near 0.5: each event contributes a uniform rank, whose variance is 1 / 12."""
    return float(1 / np.sqrt(12 * max(events, 1)))


def _latest_model(latest: Baseline, patients: Patients, outcomes: Outcomes, added: Ints) -> Iterator[str]:
    """The latest model must keep at least half of its cross-validated advantage over chance.

    It flatters itself on the patients that it was trained on, so only a fall counts. The added patients are scored by
    themselves, or the others would hide a fault in their rows.
    """
    overall = latest.evaluation.overall
    if overall.concordance is None:
        return
    before = overall.concordance.value
    kept = np.setdiff1d(np.arange(len(patients)), added)
    # On its own patients, chance acts only through the events that have come or gone since its cross-validation.
    fewer, more = sorted((overall.events, int((outcomes.cause[kept] == 1).sum())))
    for who, rows, new_share in (("its own", kept, 1 - fewer / max(more, 1)), ("the added", added, 1.0)):
        rows = np.random.default_rng(0).permutation(rows)[:SCORED_PATIENTS]
        ranked = outcomes.take(rows).subdistribution(1)
        if not ranked.event.any():
            continue
        now = concordance(ranked, latest.risk(patients.take(rows)))
        error = np.hypot(_standard_error(overall.events), _standard_error(int(ranked.event.sum()))) * np.sqrt(new_share)
        if now is not None and before - now > max(LEAST_DIFFERENCE, (before - 0.5) / 2, CHANCE * error):
            yield (
                f"The latest model has a concordance of {now:.3f} on {who} patients, against {before:.3f} in its "
                "cross-validation. The outcomes may be miscoded, or may not belong to their rows."
            )
            return


def _in_unit_of(study: Study, cohort: Cohort) -> Outcomes:
    """The outcomes in the latest run's unit, if both units are known."""
    outcomes, unit = cohort.outcomes, cohort.study.time_unit
    scale = DAYS[unit] / DAYS[study.time_unit] if unit and study.time_unit else 1.0
    return Outcomes(outcomes.time * scale, outcomes.event, outcomes.cause)


def _as_the_latest_read(patients: Patients, study: Study) -> Patients:
    """The patients with the latest run's features, each of the kind that it had there. An absent one is blank."""
    now = {str(name).casefold(): column for name, column in patients.features.items()}
    blank, columns = pd.Series(np.nan, index=patients.features.index), {}
    for feature in study.features:
        column = now.get(feature.name.casefold(), blank)
        is_label = isinstance(column.dtype, pd.CategoricalDtype)
        if feature.kind == "number" and is_label:
            column = pd.to_numeric(column.astype(object), errors="coerce").astype(np.float64)
        elif feature.kind == "label" and not is_label:
            column = column.map("{:.10g}".format, na_action="ignore").astype("str").astype("category")
        columns[feature.name] = column
    return Patients(patients.ids, pd.DataFrame(columns), patients.groups)
