"""All that stands between the members' predictions and the answer for a patient."""

from collections.abc import Sequence

import numpy as np

from hct.arrays import Floats, Texts
from hct.cohort import Outcomes
from hct.cohort.horizons import check_times, follow_up_limit
from hct.ensemble.blend import Predictions
from hct.ensemble.calibration import Calibration, Hazards, fit_calibration
from hct.ensemble.combiner import Combiner
from hct.ensemble.incidence import Baseline, fit_baseline
from hct.record import Record


class CauseModel(Record):
    """One cause's risk score and hazard."""

    combiner: Combiner
    calibration: Calibration
    context: tuple[str, ...] = ()  # more signals for the calibration. Only the later days of format 3 have them

    def hazards(self, predictions: Predictions, groups: Texts) -> Hazards:
        return self.calibration.hazards(_signals(self.combiner, predictions, groups, self.context))


class Ensemble(Record):
    """A model for each cause, and with competing events the cohort's hazards that join them."""

    causes: tuple[CauseModel | None, ...]  # None for a cause too rare to learn: all patients have the cohort's hazard
    baseline: Baseline | None = None  # None with a single cause
    limit: float  # the training rows' `follow_up_limit`

    @property
    def combiners(self) -> dict[int, Combiner]:
        return {cause: model.combiner for cause, model in enumerate(self.causes, start=1) if model}

    @property
    def members(self) -> set[str]:
        """Those with weight."""
        return {name for combiner in self.combiners.values() for name in combiner.members}

    def risk(self, predictions: Predictions, groups: Texts, cause: int = 1) -> Floats:
        """Higher means that this cause comes sooner or more surely. It is 0 for all where the cause has no model."""
        combiner = self.combiners.get(cause)
        return combiner.risk(predictions, groups) if combiner else np.zeros(len(groups))

    def probabilities(
        self, predictions: Predictions, groups: Texts, times: Sequence[float] | Floats, *, extrapolate: bool = False
    ) -> Floats:
        """[patients, 1 + causes, times]: the event-free probability, then each cause's cumulative incidence.

        `times` are the same for all patients, or [patients, times].

        Times that the training rows' follow-up does not support are refused. Cross-fitting passes `extrapolate`,
        because its times were checked against the whole cohort; curves are level after the last training event.
        """
        at = np.asarray(times, dtype=np.float64)
        check_times(at, 0, np.inf if extrapolate else self.limit)
        hazards = [model.hazards(predictions, groups) if model else None for model in self.causes]
        if self.baseline:
            return self.baseline.probabilities(hazards, len(groups), at)
        assert hazards[0]  # the first cause always has a model
        event_free = hazards[0].event_free(at)
        return np.stack([event_free, 1 - event_free], axis=1)


def fit_ensemble(
    combiners: dict[int, Combiner],
    predictions: Predictions,
    outcomes: Outcomes,
    groups: Texts,
    causes: int,
    start: Ensemble | None = None,
) -> Ensemble:
    """Calibrate the causes' combiners on out-of-fold predictions.

    `start`, an ensemble of similar rows, saves iterations and does not change the result.
    """
    models: list[CauseModel | None] = [None] * causes
    for cause, combiner in combiners.items():
        nearby = start.causes[cause - 1] if start else None
        signals = _signals(combiner, predictions, groups)
        calibration = fit_calibration(signals, outcomes.cause_specific(cause), nearby.calibration if nearby else None)
        models[cause - 1] = CauseModel(combiner=combiner, calibration=calibration)
    baseline = fit_baseline(outcomes, causes) if causes > 1 else None
    return Ensemble(causes=tuple(models), baseline=baseline, limit=follow_up_limit(outcomes))


def _signals(combiner: Combiner, predictions: Predictions, groups: Texts, context: tuple[str, ...] = ()) -> Floats:
    signals = combiner.signals(predictions, combiner.risk(predictions, groups))
    return np.column_stack([signals, *(predictions[name] for name in context)])
