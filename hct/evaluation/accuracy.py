"""Are the predicted probabilities right?"""

import numpy as np
from scipy.special import logit

from hct.arrays import Floats
from hct.cohort import Outcomes
from hct.evaluation.censoring import MIN_INFORMING, FollowUp, Status, banded_status
from hct.evaluation.intervals import Statistic
from hct.metrics.logistic import fit_logistic

_SMALLEST_RISK = 1e-6  # keeps the logit of a predicted 0 or 1 finite
_LEAST_SPREAD = 1e-9  # predictions that differ by less differ only by rounding
MIN_FOR_SLOPE = 11  # cases, and as many controls: a logistic regression needs more than ten for each coefficient


def brier(follow_up: FollowUp, status: Status, event_free: Floats) -> Statistic:
    """The censoring-weighted mean of (free of the event - predicted probability of that)^2. Lower is better."""
    value, influence = _brier(follow_up, status, event_free)
    return Statistic(value, influence if status.informed else None)


def mean_brier(follow_up: FollowUp, times: Floats, event_free: Floats) -> Statistic | None:
    """The Brier score's mean from the first time to the last, by the trapezoid rule."""
    if len(set(times)) < 2:
        return None
    widths = np.diff(times) / (times[-1] - times[0])
    shares = (np.append(widths, 0) + np.append(0, widths)) / 2
    value = 0.0
    influence = np.zeros(len(event_free))
    informed = False
    for time, share, column in zip(times, shares, event_free.T, strict=True):
        if (status := follow_up.status(time)) is None:
            return None
        value_then, influence_then = _brier(follow_up, status, column)
        value += share * value_then
        influence += share * influence_then
        informed |= status.informed
    return Statistic(value, influence if informed else None)


def integrated_brier(
    outcomes: Outcomes, times: Floats, event_free: Floats, *, cause: int | None = None
) -> float | None:
    """Compute the mean Brier score from the first time to the last, weighted for censoring.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up.
    times : array of float
        Two or more, ascending. The mean is taken by the trapezoid rule.
    event_free : array of float, [patients, times]
        The predicted probability of not having had the event. With a `cause`, 1 minus its cumulative incidence.
    cause : int, optional
        With competing events, the cause that was predicted. By default it is an event of any cause.

    Returns
    -------
    float or None
        Lower is better. None when follow-up ends before the last time.

    References
    ----------
    Graf, Schmoor, Sauerbrei and Schumacher, Statistics in Medicine, 1999. For competing events, Schoop, Beyersmann,
    Schumacher and Binder, Biometrical Journal, 2011.
    """
    statistic = mean_brier(FollowUp(outcomes, cause), times, event_free)
    return None if statistic is None else float(statistic.value)


def expected_risk(event_free: Floats) -> Statistic:
    """The mean predicted risk."""
    influence = (event_free.mean() - event_free) / len(event_free)
    return Statistic(float(1 - event_free.mean()), influence if len(event_free) >= MIN_INFORMING else None)


def ratio(observed: Statistic | None, expected: Statistic) -> Statistic | None:
    """Observed over expected risk: above 1, the predicted risk is too low."""
    if observed is None or expected.value == 0:
        return None
    value = observed.value / expected.value
    if observed.influence is None or expected.influence is None:
        return Statistic(value, None)
    return Statistic(value, (observed.influence - value * expected.influence) / expected.value)


def calibration_slope(follow_up: FollowUp, event_free: Floats, time: float) -> Statistic | None:
    """The slope of a censoring-weighted logistic regression of the event on the logit of its predicted risk.

    1 is right; below 1 the predictions are too extreme. None with too few cases or controls, and unless their
    predictions overlap, since the slope is then infinite or arbitrary.
    """
    banded = banded_status(follow_up, event_free, time)
    if banded is None or not banded.status.has(MIN_FOR_SLOPE):
        return None
    status = banded.status
    log_odds = logit(np.clip(1 - event_free, _SMALLEST_RISK, 1 - _SMALLEST_RISK))
    cases = log_odds[status.cases]
    controls = log_odds[status.controls]
    spread = log_odds.std()
    if not (cases.min() < controls.max() and controls.min() < cases.max()) or spread < _LEAST_SPREAD:
        return None
    design = np.stack([np.ones(len(log_odds)), (log_odds - log_odds.mean()) / spread])
    if (fit := fit_logistic(design, status.cases, status.weights)) is None:
        return None
    direct = fit.covariance[1] @ design * status.weights * (status.cases - fit.probabilities) / spread
    return Statistic(float(fit.coefficients[1] / spread), direct + banded.through_weights(direct))


def _brier(follow_up: FollowUp, status: Status, event_free: Floats) -> tuple[float, Floats]:
    losses = status.weights * (status.controls - event_free) ** 2 / len(event_free)
    return float(losses.sum()), losses - losses.mean() + follow_up.through_weights(losses, status.steps)
