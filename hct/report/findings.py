"""The first screen: a clinician's questions, answered in plain words that claim no more than the intervals allow.

Where there is external validation, it leads.
"""

import math
from collections.abc import Sequence

from scipy.special import ndtri

from hct.evaluation import AtHorizon, Estimate
from hct.inspection.effects import Effect
from hct.metrics import MIN_EVENTS
from hct.report.layout import Finding, sentences
from hct.report.measurements import values_in_words
from hct.report.performance import listed_groups
from hct.report.predictors import largest_contrasts
from hct.report.views import View
from hct.report.words import feature_title, listed, number, start_in_words, with_interval
from hct.results import Validation

MAX_CAUSES = 3  # on the first screen

# The word for a concordance below each bound.
_GRADES = ((0.6, "weakly"), (0.7, "moderately well"), (0.8, "well"), (float("inf"), "very well"))
_CLOSE = 0.1  # how far observed over expected may be from 1 and still be called close
_SLOPES = (0.8, 1.25)  # a calibration slope whose interval lies outside these is called wrong
_LEVEL = 0.0025  # a gain in concordance that would show as 0.002 or less
_TOO_FEW = "There are too few patients to tell."

Answer = tuple[str, str]  # a verdict, and its detail


def ranking(views: Sequence[View], internal: Sequence[View] = (), landmarks: Sequence[Validation] = ()) -> Finding:
    """`internal` is the cross-validation, if `views` are of an external validation."""
    question = f"How well does it rank {_who(internal)}?"
    view = views[0]
    if (found := view.concordance(view.evaluation.overall)) is None or found.low is None:
        return Finding(question, _TOO_FEW)
    grade = next(word for bound, word in _GRADES if found.value < bound).capitalize()
    verdict = "Not clearly better than chance" if found.low <= 0.5 else grade
    before = internal[0].concordance(internal[0].evaluation.overall) if internal else None
    others = [
        f"{concordance.value:.2f} for {other.event}"
        for other in views[1:MAX_CAUSES]
        if (concordance := other.concordance(other.evaluation.overall))
    ]
    subject = f"At {start_in_words(view.study)} it" if landmarks or view.study.start else "It"
    detail = sentences(
        f"Concordance {with_interval(found, '.2f')}, where 0.5 is chance.",
        before and f"Cross-validation gave {before.value:.2f}.",
        _against_cox(view),
        bool(landmarks) and _at_landmark(view, landmarks[0]),
        bool(others) and f"{subject} gets {listed(others)}.",
    )
    if view.about:
        verdict += f", for {view.event}"
    return Finding(question, f"{verdict}.", detail)


def worst_group(view: View, internal: View | None = None) -> Finding:
    """A cross-validation speaks where the new patients are too few to compare groups, or miss a gap that it shows."""
    question = "For which group is it worst?"
    gap = view.evaluation.gap
    if internal and internal.evaluation.gap and (gap is None or _is_real(internal) > _is_real(view)):
        found = worst_group(internal)
        return Finding(question, found.verdict, f"This is from cross-validation. {found.detail}")
    if not view.groups:
        return Finding(question, "No groups were compared.", "There is no group column, or only one group.")
    if gap is None:
        return Finding(question, "The groups could not be compared.", f"That takes two with {MIN_EVENTS} events each.")
    gap = view.evaluation.clearest_gap or gap
    values = {group.name: group.concordance.value for group in view.evaluation.groups if group.concordance}
    worst, best = (f"“{view.groups[name].name}”" for name in (gap.worst, gap.best))
    detail = sentences(
        f"Concordance is {values[gap.worst]:.2f} for {worst} and {values[gap.best]:.2f} for {best}.",
        any(group.pooled and not group.unknown for group in view.evaluation.groups)
        and "Some groups are too small to judge.",
    )
    return Finding(
        question,
        f"{worst}, by more than noise." if gap.beyond_noise else "The gaps between groups could be noise.",
        detail,
    )


def probabilities(views: Sequence[View], is_external: bool = False, others: Sequence[View] = ()) -> Finding:
    """A clear error speaks, wherever it is. `others` are the further outcomes of a study with several."""
    question = "Are its probabilities right for new patients?" if is_external else "Are its probabilities right?"
    errors = [*(_error(view) for view in views[:MAX_CAUSES]), _error_elsewhere([*views, *others])]
    first_error = next(filter(None, errors), None)
    verdict, detail = first_error or _without_error(views[0], has_others=bool(views[1:] or others))
    return Finding(question, verdict, detail)


def raises_risk(view: View, effects: Sequence[Effect], landmarks: Sequence[Validation] = ()) -> Finding:
    question = "What matters most?"
    contrasts = largest_contrasts(view, effects)
    values = values_in_words(view, landmarks)
    if view.horizon is None or not contrasts or contrasts[0].beyond_noise <= 0:
        return Finding(question, "No single feature stands out from noise.", values)
    first = contrasts[0]
    high, low = (number(risk, view.percent) for risk in first.risks)
    names = [feature_title(contrast.feature) for contrast in contrasts[:3] if contrast.beyond_noise > 0]
    detail = sentences(
        f"Predicted risk of {view.by(view.horizon)}: {high} {first.levels[0]}, against {low} {first.levels[1]}.",
        len(names) > 1 and f"Next: {'; '.join(names[1:])}.",
        values,
    )
    return Finding(question, f"{names[0]}.", detail)


def _who(internal: Sequence[View]) -> str:
    return "new patients" if internal else "patients"


def _is_real(view: View) -> bool:
    return any(gap and gap.beyond_noise for gap in (view.evaluation.gap, view.evaluation.clearest_gap))


def _at_landmark(view: View, validation: Validation) -> str | None:
    scores = validation.scores[0]
    updated = view.concordance(scores.updated.overall)
    day_0 = view.concordance(scores.day_0.evaluation.overall)
    if updated is None or day_0 is None:
        return None
    when = view.when(validation.landmark.time)
    return (
        f"At {when} it gets {updated.value:.2f} from all that is known then, and {day_0.value:.2f} without that news."
    )


def _against_cox(view: View) -> str | None:
    found = view.evaluation.gain_over_cox
    if found is None or found.baseline_concordance is None or (gain := found.concordance) is None:
        return None
    if abs(gain.value) < _LEVEL:
        return "The model is level with Cox regression."
    if gain.low is not None and gain.low > 0:
        return f"The model beats Cox regression by {gain.value:.3f}."
    if gain.high is not None and gain.high < 0:
        return f"Cox regression beats the model by {-gain.value:.3f}."
    return f"The model is not clearly better or worse than Cox regression, with {found.baseline_concordance:.2f}."


def _risks(view: View, at: AtHorizon) -> str:
    assert at.observed is not None
    predicted, observed = (number(risk.value, view.percent) for risk in (at.expected, at.observed))
    return f"Risk of {view.by(at.horizon)}: {predicted} predicted, {observed} observed."


def _direction(at: AtHorizon) -> str:
    assert at.observed_over_expected is not None
    return "too low" if at.observed_over_expected.value > 1 else "too high"


def _error(view: View) -> Answer | None:
    """At the main horizon: in the whole cohort, in a group, or in the spread between patients."""
    if (at := view.calibration(view.evaluation.overall, view.horizon)) is None:
        return None
    if _is_off(at.observed_over_expected, 1):
        return f"No: the risks are {_direction(at)}.", _risks(view, at)
    groups = [(name, view.calibration(performance, view.horizon)) for name, performance in listed_groups(view)[1:]]
    if names := [f"“{name}”" for name, found in groups if found and _is_off(found.observed_over_expected, len(groups))]:
        return "Not in every group.", f"{_risks(view, at)} They are over a tenth off for {listed(names, 2)}."
    slope = at.calibration_slope
    if slope and ((slope.high or math.inf) < _SLOPES[0] or (slope.low or 0) > _SLOPES[1]):
        evidence = f"The calibration slope is {with_interval(slope, '.2f')}, where 1 is right. {_risks(view, at)}"
        return f"Not for each patient: they are too {'extreme' if slope.value < 1 else 'alike'}.", evidence
    return None


def _error_elsewhere(views: Sequence[View]) -> Answer | None:
    """In the whole cohort, for any of the outcomes at any horizon."""
    looks = [(view, view.calibration(view.evaluation.overall, time)) for view in views for time in view.horizons]
    for view, at in looks:
        if at and _is_off(at.observed_over_expected, len(looks)):
            where = "at every horizon" if view is views[0] else "for every outcome"
            return f"Not {where}: some risks are {_direction(at)}.", _risks(view, at)
    return None


def _without_error(view: View, has_others: bool) -> Answer:
    if view.horizon is None:
        return "It gives none.", "Follow-up is too short for any horizon, so the model only ranks patients."
    at = view.calibration(view.evaluation.overall, view.horizon)
    if at is None or (ratio := at.observed_over_expected) is None:
        return _TOO_FEW, ""
    if ratio.low is None or ratio.high is None:
        return _TOO_FEW, _risks(view, at)
    others = []
    if len(view.horizons) > 1:
        others.append("horizon")
    if has_others:
        others.append("outcome")
    detail = sentences(_risks(view, at), bool(others) and f"No other {' or '.join(others)} is clearly off.")
    if ratio.low >= 1 - _CLOSE and ratio.high <= 1 + _CLOSE:
        return "On average, they are close.", detail
    return "No clear error, but room for one.", detail


def _is_off(ratio: Estimate | None, looks: int) -> bool:
    """Whether observed over expected is far from 1, and by more than noise would give in so many looks (Bonferroni)."""
    if ratio is None or ratio.low is None or ratio.high is None:
        return False
    noise = math.log(ratio.high / ratio.low) / 2 * float(ndtri(0.025 / looks) / ndtri(0.025))
    return abs(ratio.value - 1) > _CLOSE and abs(math.log(ratio.value)) > noise
