"""Do the patients at higher predicted risk have their events first? 0.5 is chance, 1 is perfect, a tie counts half."""

import numpy as np

from hct.arrays import Floats, Ints
from hct.cohort import Outcomes
from hct.evaluation.bootstrap import Statistic
from hct.evaluation.censoring import MIN_INFORMING, FollowUp, Status
from hct.metrics.pairs import PairSums, as_earlier, as_later


def harrell(outcomes: Outcomes, risk: Floats) -> Statistic | None:
    """`hct.metrics.concordance`. It depends on the censoring, which decides what pairs are comparable."""
    earlier, later = as_earlier(outcomes, risk), as_later(outcomes, risk, outcomes.event.astype(np.float64))
    return _concordance(earlier, later)


def uno(follow_up: FollowUp, risk: Floats, until: float) -> Statistic | None:
    """Concordance over the events before `until`, weighted to undo the censoring. None if follow-up runs out earlier.

    An event and a patient who outlasts it have the weight 1 / G(event time)^2 (Uno and others, Statistics in Medicine,
    2011). An event is also compared with each patient who had a competing event by then, and that pair has the
    product of their two weights (Wolbers and others, Biostatistics, 2014).
    """
    outcomes, ranks = follow_up.outcomes, follow_up.time_ranks
    if follow_up.status(np.nextafter(until, -np.inf)) is None:
        return None
    own = follow_up.event_weights * follow_up.own * (outcomes.time < until)
    earlier, later = as_earlier(outcomes, risk).times(own**2), as_later(outcomes, risk, own**2)
    weighted = earlier.times(2)  # each pair, once for each power of a patient's weight in it
    if follow_up.competing.any():
        rival = follow_up.event_weights * follow_up.competing
        # Both sums count the same pairs, one for the event and one for the competing event, with time reversed.
        of_event = as_later(Outcomes(ranks, follow_up.competing), -risk, rival).times(own)
        of_rival = as_later(Outcomes(ranks.max() - ranks, follow_up.own), risk, own).times(rival)
        earlier, later, weighted = earlier + of_event, later + of_rival, weighted + of_event + of_rival
    statistic = _concordance(earlier, later)
    if statistic is None or statistic.influence is None:
        return statistic
    by_weight = (weighted.concordant - statistic.value * weighted.comparable) / earlier.comparable.sum()
    return Statistic(statistic.value, statistic.influence + follow_up.through_weights(by_weight, follow_up.event_steps))


def auc(follow_up: FollowUp, status: Status, risk: Floats) -> Statistic | None:
    """The cumulative/dynamic AUC: the chance that a case's risk is above a control's.

    Patients with a competing event are controls (Blanche, Dartigues and Jacqmin-Gadda, Statistics in Medicine, 2013).
    The value is scikit-learn's weighted `roc_auc_score`; it is summed here from each patient's own part, which the
    interval needs.
    """
    if not status.has(1):
        return None
    ranks = np.unique(risk, return_inverse=True)[1]
    cases, controls = status.cases * status.weights, status.controls * status.weights
    cases, controls = cases / cases.sum(), controls / controls.sum()
    controls_below, cases_above = _share_below(ranks, controls), 1 - _share_below(ranks, cases)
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
    value, both = float(np.clip(first.concordant.sum() / total, 0, 1)), first + second
    if min(np.count_nonzero(first.comparable), np.count_nonzero(second.comparable)) < MIN_INFORMING:
        return Statistic(value, None)
    return Statistic(value, (both.concordant - value * both.comparable) / total)


def _share_below(ranks: Ints, shares: Floats) -> Floats:
    at_rank = np.bincount(ranks, weights=shares)
    below: Floats = (np.cumsum(at_rank) - at_rank / 2)[ranks]
    return below
