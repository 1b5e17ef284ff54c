"""What the ensemble is compared with: cause-specific Cox, and the established scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Floats, Rows
from hct.cohort import Cohort, Feature, Outcomes
from hct.cohort.features import FEW_VALUES
from hct.ensemble import Ensemble, Predictions
from hct.ensemble.calibration import knot_times
from hct.ensemble.incidence import Baseline
from hct.inspection.terms import Categories, Coding, Quantity
from hct.members import Member
from hct.metrics import concordance
from hct.metrics.cox import fit_cox

RIDGE = 1.0  # a normal prior of standard deviation 1 on a log hazard ratio, which only rare categories notice


@dataclass(frozen=True)
class ScoreForecast:
    """An established score's predictions."""

    risks: Floats  # [patients, causes]
    probabilities: Floats  # [patients, 1 + causes, horizons]


def cox_risks(
    ensemble: Ensemble, members: Sequence[Member], predictions: Predictions, horizons: tuple[float, ...]
) -> Floats | None:
    """[patients, causes]: the Cox members' risks, or None without such members.

    A high hazard of one cause need not mean a high incidence, since another cause may come first. So with competing
    events the risk is the cumulative incidence that all causes' Cox members give together.
    """
    names = {
        member.cause: member.name for member in reversed(members) if member.learner == "cox" and not member.feeds_course
    }
    if 1 not in names:
        return None
    first = predictions[names[1]]
    if ensemble.baseline is None:
        return first[:, None]
    causes = range(1, len(ensemble.causes) + 1)
    logs = [predictions[names[cause]] if cause in names else np.zeros(len(first)) for cause in causes]
    until = np.array([max(horizons, default=ensemble.baseline.times[-1])])
    return ensemble.baseline.proportional(logs, until)[:, 1:, 0]


def established_forecast(
    training: Cohort, score: Feature, values: pd.Series, horizons: tuple[float, ...], rows: Rows = slice(None)
) -> ScoreForecast:
    """Fit a Cox model of each cause to one score, on some `rows` of the training patients, and predict for `values`.

    A risk is the share of all training patients whose predicted risk is lower. Folds that order the score's values
    alike then give equal scores equal risks. Raw risks would break those ties by each fold's training outcomes, which
    run against its held-out ones, and so make the score look worse than it is.
    """
    everyone = training.established[score.name]
    outcomes = training.outcomes.take(rows)
    both = pd.concat([everyone.astype(object), values.astype(object)], ignore_index=True)
    numbers = pd.to_numeric(both, errors="coerce")
    if numbers[: len(everyone)].count() == everyone.count():  # numeric codes, even of categories, may be in order
        seen = numbers[: len(everyone)].iloc[rows]
        score = score.model_copy(update={"kind": "number"})
        both = numbers.clip(seen.min(), seen.max())
    column = both[: len(everyone)].iloc[rows]
    place, distinct = pd.factorize(both, use_na_sentinel=False)

    knots = np.union1d(knot_times(outcomes), horizons)
    causes = range(1, training.study.cause_count + 1)
    logs, hazards = zip(
        *(_fit(score, column, outcomes.cause_specific(cause), pd.Series(distinct), knots) for cause in causes),
        strict=True,
    )
    of_training = place[: len(everyone)]
    if training.study.cluster_column:  # every fold has all patients' level, as the model's folds have
        hazards = tuple(
            _at_level(hazard, knots, log[of_training], training.outcomes.cause_specific(cause))
            for cause, log, hazard in zip(causes, logs, hazards, strict=True)
        )
    baseline = Baseline(times=tuple(knots), cumulative_hazards=tuple(map(tuple, hazards)))
    until = max(training.study.horizon_times, default=knots[-1])
    found = baseline.proportional(logs, np.array([*horizons, until]))
    raw = found[:, 1:, -1].T if training.study.causes else logs
    of_values = place[len(everyone) :]
    risks = [_share_below(np.sort(of_cause[of_training]), of_cause[of_values]) for of_cause in raw]
    return ScoreForecast(np.column_stack(risks), found[of_values, :, :-1])


def cross_fitted_forecast(
    cohort: Cohort, score: Feature, held_out: Iterable[Rows], horizons: tuple[float, ...]
) -> ScoreForecast:
    """Each fold's patients are predicted by a model of the other folds.

    A score that says nothing about a cause tends to come out worse than chance, because each fold's model learns the
    other folds' noise. Beating that would prove nothing, so such a score counts as chance: all its risks are equal.
    """
    causes = cohort.study.cause_count
    whole = ScoreForecast(np.empty((len(cohort), causes)), np.empty((len(cohort), 1 + causes, len(horizons))))
    for held in held_out:
        rest = np.delete(np.arange(len(cohort)), held)
        part = established_forecast(cohort, score, cohort.established[score.name].iloc[held], horizons, rest)
        whole.risks[held] = part.risks
        whole.probabilities[held] = part.probabilities
    for cause, risk in enumerate(whole.risks.T, start=1):
        if (concordance(cohort.outcomes.subdistribution(cause), risk) or 0) < 0.5:
            risk[:] = 0.5
    return whole


def _fit(
    score: Feature, column: pd.Series, outcomes: Outcomes, values: pd.Series, times: Floats
) -> tuple[Floats, Floats]:
    """The log relative hazards of `values`, and the baseline's cumulative hazard at `times`.

    A number with few values enters as a line or as categories, whichever has the better AIC.
    """
    if not outcomes.event.any():
        return np.zeros(len(values)), np.zeros(len(times))
    codings: list[Coding] = []
    if score.kind == "label" or column.nunique() <= FEW_VALUES:
        codings.append(Categories.of(score, column, outcomes.event))
    if score.kind == "number" and column.nunique() > 2:
        codings.append(Quantity.of(score, column))
    fitted = [(coding, fit_cox(outcomes, coding.design(column), RIDGE)[0]) for coding in codings]
    coding, model = max(fitted, key=lambda pair: pair[1].log_likelihood - len(pair[0].terms))
    return coding.design(values) @ model.coefficients, model.cumulative_hazard(times)


def _at_level(hazard: Floats, times: Floats, log_relative: Floats, outcomes: Outcomes) -> Floats:
    """A cumulative hazard at these times, scaled to expect as many events as these patients had."""
    expected = np.interp(outcomes.time, times, hazard) @ np.exp(log_relative)
    return hazard * outcomes.event.sum() / expected if expected else hazard


def _share_below(ordered: Floats, values: Floats) -> Floats:
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(ordered))
