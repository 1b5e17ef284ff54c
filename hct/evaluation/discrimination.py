"""Do the patients at higher predicted risk have their events first? 0.5 is chance, 1 is perfect, a tie counts half."""

import numpy as np

from hct.arrays import Floats, Ints
from hct.cohort import Outcomes
from hct.evaluation.censoring import MIN_INFORMING, FollowUp, Status
from hct.evaluation.intervals import Statistic
from hct.metrics.pairs import PairSums, as_earlier, as_later


def harrell(outcomes: Outcomes, risk: Floats) -> Statistic | None:
    """`hct.metrics.concordance`. It depends on the censoring, which decides what pairs are comparable."""
    earlier = as_earlier(outcomes, risk)
    later = as_later(outcomes, risk, outcomes.event.astype(np.float64))
    return _concordance(earlier, later)


def uno(follow_up: FollowUp, risk: Floats, until: float) -> Statistic | None:
    """Concordance over the events before `until`, weighted to undo the censoring. None if follow-up runs out earlier.

    A pair is weighted by 1 / G twice: for the event, and for the patient who was followed beyond it (Uno and others,
    Statistics in Medicine, 2011). An event is also compared with each patient who had a competing event by then, and
    who brings that event's weight (Wolbers and others, Biostatistics, 2014).
    """
    outcomes = follow_up.outcomes
    ranks = follow_up.time_ranks
    if follow_up.status(np.nextafter(until, -np.inf)) is None:
        return None
    event_weights = follow_up.event_weights * follow_up.has_event * (outcomes.time < until)
    pair_weights = event_weights * follow_up.weights(follow_up.has_event, ranks + 1)
    outlasted = as_earlier(outcomes, risk).times(pair_weights)
    first = outlasted
    second = as_later(outcomes, risk, pair_weights)
    weighted = outlasted
    if follow_up.competing.any():
        rival = follow_up.event_weights * follow_up.competing
        # Both sums count the same pairs: one for the event and, with time reversed, one for the competing event.
        of_event = as_later(Outcomes(ranks, follow_up.competing), -risk, rival).times(event_weights)
        of_rival = as_later(Outcomes(ranks.max() - ranks, follow_up.has_event), risk, event_weights).times(rival)
        first = first + of_event
        second = second + of_rival
        weighted = weighted + of_event + of_rival
    statistic = _concordance(first, second)
    if statistic is None or statistic.influence is None:
        return statistic
    influence = statistic.influence
    for sums, steps in ((weighted, ranks), (outlasted, ranks + 1)):
        by_weight = (sums.concordant - statistic.value * sums.comparable) / first.comparable.sum()
        influence = influence + follow_up.through_weights(by_weight, steps)
    return Statistic(statistic.value, influence)


def auc(follow_up: FollowUp, status: Status, risk: Floats) -> Statistic | None:
    """The cumulative/dynamic AUC: the chance that a case's risk is above a control's.

    Patients with a competing event are controls (Blanche, Dartigues and Jacqmin-Gadda, Statistics in Medicine, 2013).
    The value is scikit-learn's weighted `roc_auc_score`; it is summed here from each patient's own part, which the
    interval needs.
    """
    if not status.has(1):
        return None
    ranks = np.unique(risk, return_inverse=True)[1]
    cases = status.cases * status.weights
    controls = status.controls * status.weights
    cases = cases / cases.sum()
    controls = controls / controls.sum()
    controls_below = _share_below(ranks, controls)
    cases_above = 1 - _share_below(ranks, cases)
    value = float(np.clip(cases @ controls_below, 0, 1))
    if not status.informed:
        return Statistic(value, None)
    direct = cases * (controls_below - value) + controls * (cases_above - value)
    return Statistic(value, direct + follow_up.through_weights(direct, status.steps))


def _concordance(first: PairSums, second: PairSums) -> Statistic | None:
    """From each patient's sums as the one with the event, and as the one it is compared with."""
    total = first.comparable.sum()
    if total == 0:
        return None
    value = float(np.clip(first.concordant.sum() / total, 0, 1))
    both = first + second
    if min(np.count_nonzero(first.comparable), np.count_nonzero(second.comparable)) < MIN_INFORMING:
        return Statistic(value, None)
    return Statistic(value, (both.concordant - value * both.comparable) / total)


def _share_below(ranks: Ints, shares: Floats) -> Floats:
    at_rank = np.bincount(ranks, weights=shares)
    below: Floats = (np.cumsum(at_rank) - at_rank / 2)[ranks]
    return below
