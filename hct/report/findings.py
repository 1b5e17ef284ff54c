"""The first screen: a clinician's questions, answered in plain words that claim no more than the intervals allow."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from scipy.special import ndtri

from hct.cohort.parsing.spelling import means_unknown
from hct.evaluation import AtHorizon, Comparison, Estimate, Gap
from hct.inspection.effects import Effect
from hct.inspection.importance import Importance
from hct.metrics import MIN_EVENTS
from hct.report.characteristics import feature_title
from hct.report.layout import Answer, Finding, sentences
from hct.report.outcomes import observed_in
from hct.report.performance import at_main_horizon, concordance_of, established_title
from hct.report.predictors import feature_named, is_suspect, risk_at
from hct.report.views import View
from hct.report.words import PERCENT, in_a_sentence, listed, number, with_interval

MAX_CAUSES = 3  # on the first screen
NAMED_FEATURES = 3

# The word for a concordance below each bound.
_GRADES = ((0.6, "weakly"), (0.7, "moderately well"), (0.8, "well"), (float("inf"), "very well"))
_CLOSE = 0.1  # how far observed over expected may be from 1 and still be called close
_SLOPES = (0.8, 1.25)  # a calibration slope whose interval lies outside these is called wrong
_COMMON = 0.05  # the share of patients that a level needs to be quoted on the first screen
_TOO_FEW = "There are too few patients to tell."
_UNMEASURED = Answer("That cannot be measured here.", "There are too few patients whose order of events is known.")


def finding(question: str, answer: Callable[[View], Answer], views: Sequence[View]) -> Finding:
    """One answer for each cause. If all are the same, it is given once."""
    found = [answer(view) for view in views[:MAX_CAUSES]]
    if len(set(found)) == 1:
        return Finding(question, found[:1])
    return Finding(question, [replace(one, about=view.about) for one, view in zip(found, views, strict=False)])


def findings(views: Sequence[View]) -> list[Finding]:
    """The questions that cross-validation and external validation share."""
    found = [finding("How good is the model?", ranking, views)]
    for name in views[0].evaluation.comparisons:
        question = f"Does it beat the established score, {established_title(views[0].study, name)}?"
        found.append(finding(question, partial(against_score, name=name), views))
    return [
        *found,
        finding("Can its probabilities be trusted?", probabilities, views),
        finding("For whom is it worst?", worst_group, views),
        finding("Is it better than a penalized Cox model?", against_cox, views),
    ]


def ranking(view: View) -> Answer:
    if (found := concordance_of(view.evaluation.overall)) is None:
        return _UNMEASURED
    detail = sentences(
        f"Of two patients, it picks the one whose event comes first {100 * found.value:.0f} times in 100; a coin would "
        "manage 50."
        if view.cause == 1
        else None,
        f"Concordance {with_interval(found)}.",
        _spread(view),
    )
    if found.low is None:
        return Answer(_TOO_FEW, detail)
    if found.low <= 0.5:
        return Answer("It is not shown to rank patients better than chance.", detail)
    return Answer(f"It ranks patients {next(word for bound, word in _GRADES if found.value < bound)}.", detail)


def against_score(view: View, name: str) -> Answer:
    found = view.evaluation.comparisons[name]
    if found.concordance is None or found.gain is None or concordance_of(view.evaluation.overall) is None:
        return _UNMEASURED
    answer = _against("The score", found.concordance.value, found.gain)
    if _is_chance(found):
        answer = replace(answer, detail=f"{answer.detail} For this outcome the score is no better than chance.")
    known = found.gain_where_known
    if found.unknown and known and _verdict(known) != answer.verdict:
        detail = f"{answer.detail} Among the patients who have the score, it is {with_interval(known, '+.3f')}."
        return Answer("That depends on the patients without a score.", detail)
    return answer


def against_cox(view: View) -> Answer:
    found = view.evaluation.gain_over_cox
    if found is None:
        return Answer("Not compared.", "No Cox member of this model made predictions for these patients.")
    if found.concordance is None or found.baseline_concordance is None or not concordance_of(view.evaluation.overall):
        return _UNMEASURED
    return _against("A Cox model of the same features", found.baseline_concordance, found.concordance)


def worst_group(view: View) -> Answer:
    gap, clearest = view.evaluation.gap, view.evaluation.clearest_gap
    if not view.groups:
        return Answer("No groups were compared.", "There is no group column, or all patients are in one group.")
    if gap is None:
        return Answer(
            "Groups could not be compared.",
            f"That needs two known groups with at least {MIN_EVENTS} events each. "
            "The model may be worse for some groups than the overall figure suggests.",
        )
    if gap.difference.low is None:
        verdict = "There are too few patients to tell the gap from noise."
    else:
        verdict = "The gap is more than noise." if gap.beyond_noise else "But the gap could be noise."
    unjudged = sum(group.pooled and not group.unknown for group in view.evaluation.groups)
    detail = sentences(
        _gap(view, gap),
        clearest is not None and f"Another gap is more than noise. {_gap(view, clearest)}",
        unjudged > 0 and f"{'One group has' if unjudged == 1 else 'Several groups have'} too few events to be judged.",
    )
    return Answer(f"“{view.groups[gap.worst].subset.name}”. {verdict}", detail)


def probabilities(view: View) -> Answer:
    if view.horizon is None:
        return Answer("It gives none.", "Follow-up is too short for any horizon, so the model only ranks patients.")
    at = at_main_horizon(view, view.everyone, view.evaluation.overall)
    if at is None or at.observed is None or (ratio := at.observed_over_expected) is None:
        return Answer(_TOO_FEW, f"The observed risk of {view.by(view.horizon)} rests on too few patients.")
    detail = f"{_predicted_and_observed(view, at, at.observed)} Observed over expected: {with_interval(ratio, '.2f')}."
    if ratio.low is None or ratio.high is None:
        return Answer(_TOO_FEW, detail)
    if _is_off(ratio, 1):
        return Answer(f"No: on average they are too {_direction(ratio)}.", detail)
    if names := _groups_that_are_off(view):
        return Answer("Not in every group.", f"{detail} They are more than a tenth off for {listed(names, 2)}.")
    slope = at.calibration_slope
    if (
        slope
        and slope.low is not None
        and slope.high is not None
        and (slope.high < _SLOPES[0] or slope.low > _SLOPES[1])
    ):
        verdict = f"Not for each patient: they are too {'extreme' if slope.value < 1 else 'alike'}."
        return Answer(verdict, f"{detail} Calibration slope: {with_interval(slope, '.2f')}.")
    if ratio.low >= 1 - _CLOSE and ratio.high <= 1 + _CLOSE:
        return Answer("On average, they are close to what happened.", detail)
    return Answer("No clear error on average, but the data leave room for one.", detail)


def in_new_patients(view: View, internal: View) -> Answer:
    """An external validation in brief, set against the same cause's cross-validation."""
    found, before = (concordance_of(one.evaluation.overall) for one in (view, internal))
    if found is None:
        return _UNMEASURED
    verdict = ranking(view).verdict
    if before is not None and found.low is not None and found.low > 0.5:
        has_fallen = _has_fallen(found, before)
        verdict = "It ranks them less well than in cross-validation." if has_fallen else "No clear loss in ranking."
    gains = [
        f"Gain over {established_title(view.study, name)}{', itself no better than chance' * _is_chance(one)}: "
        f"{with_interval(one.gain, '+.3f')}."
        for name, one in view.evaluation.comparisons.items()
        if one.gain
    ]
    at, risks = at_main_horizon(view, view.everyone, view.evaluation.overall), None
    if at and at.observed:
        risks, ratio = _predicted_and_observed(view, at, at.observed), at.observed_over_expected
        if ratio and _is_off(ratio, 1):
            verdict += f" Its risks are too {_direction(ratio)}."
    against = f", against {before.value:.3f} in cross-validation" if before else ""
    return Answer(verdict, sentences(f"Concordance {with_interval(found)}{against}.", *gains, risks))


def raises_risk(view: View, effects: Sequence[Effect], importances: Sequence[Importance]) -> Answer:
    """The effects of the features on which the model's ranking of held-out patients depends most."""
    found = concordance_of(view.evaluation.overall)
    if found is None or found.low is None or found.low <= 0.5:
        return Answer("That is not clear here.", "The model is not shown to rank patients better than chance.")
    by_feature = {effect.feature: effect for effect in effects}
    helpful = [one.feature for one in importances if (one.concordance_drop or 0) > 0]
    titles = {name: feature_title(feature_named(view, name)) for name in helpful[: len(effects) + 1]}
    if not helpful:
        return Answer("No single feature stands out.", "Shuffling any one of them costs the model nothing.")
    verdict = f"{titles[helpful[0]]} matters most."
    spans = ((title, _span(view, by_feature[name])) for name, title in titles.items() if name in by_feature)
    points = tuple(f"{title}: {span}." for title, span in spans if span)[:NAMED_FEATURES]
    if view.horizon is None or not points:
        return Answer(verdict, "The hazard ratios below give each feature's direction.")
    return Answer(verdict, f"Predicted risk by {view.study.time_in_words(view.horizon)}, other things equal:", points)


def _span(view: View, effect: Effect) -> str | None:
    """The highest and the lowest predicted risk, among known values that many patients have."""
    common = [one for one in effect.points if one.patients is None or one.patients >= _COMMON * len(view.cohort)]
    known = [one for one in common if not (is_suspect(view, effect.feature, one.label) or means_unknown(one.label))]
    ordered = sorted(known, key=lambda one: risk_at(view, one))
    risks = [number(risk_at(view, one), PERCENT) for one in ordered]
    if len(set(risks)) < 2:
        return None
    feature = feature_named(view, effect.feature)
    is_quantity = effect.kind == "range" or (feature.kind == "number" and feature.declared)
    levels = [f"at {one.label}" if is_quantity else f"with {in_a_sentence(one.label)}" for one in ordered]
    return f"{risks[-1]} {levels[-1]}, against {risks[0]} {levels[0]}"


def _spread(view: View) -> str | None:
    if view.horizon is None or not view.risk_groups:
        return None
    shares = [
        f"{number(risk.value, PERCENT)} in the {course.subset.name.lower()}"
        for course in (view.risk_groups[0], view.risk_groups[-1])
        if (risk := observed_in(view, course, view.horizon))
    ]
    return f"The risk of {view.by(view.horizon)} was {listed(shares)}." if len(shares) == 2 else None


def _predicted_and_observed(view: View, at: AtHorizon, observed: Estimate) -> str:
    predicted, seen = number(at.expected.value, PERCENT), number(observed.value, PERCENT)
    return f"Risk of {view.by(at.horizon)}: {predicted} predicted, {seen} observed."


def _against(other: str, concordance: float, gain: Estimate) -> Answer:
    detail = f"{other} reaches a concordance of {concordance:.3f}. This model's gain is {with_interval(gain, '+.3f')}."
    return Answer(_verdict(gain), detail)


def _verdict(gain: Estimate) -> str:
    if gain.low is None or gain.high is None:
        return _TOO_FEW
    if gain.low > 0:
        return "Yes, by more than noise."
    return "No, it is worse." if gain.high < 0 else "Not clearly: the difference could be noise."


def _is_chance(comparison: Comparison) -> bool:
    """Whether an established score is not shown to beat chance, so that a gain over it proves little."""
    own = comparison.concordance
    return own is not None and (own.value if own.low is None else own.low) <= 0.5


def _has_fallen(later: Estimate, before: Estimate) -> bool:
    """By more than noise. The two cohorts are independent, so their errors add as squares (Newcombe, 1998)."""
    noise = math.hypot((later.high or 1) - later.value, before.value - (before.low or 0))
    return before.value - later.value > noise


def _direction(observed_over_expected: Estimate) -> str:
    return "hopeful" if observed_over_expected.value > 1 else "gloomy"


def _gap(view: View, gap: Gap) -> str:
    values = {group.name: group.concordance.value for group in view.evaluation.groups if group.concordance}
    worst, best = (f"{values[name]:.3f} for “{view.groups[name].subset.name}”" for name in (gap.worst, gap.best))
    return f"Concordance is {worst} and {best}: a gap of {with_interval(gap.difference)}."


def _groups_that_are_off(view: View) -> list[str]:
    known = [group for group in view.evaluation.groups if group.name in view.groups and not group.unknown]
    found = ((view.groups[group.name], group) for group in known)
    return [
        f"“{course.subset.name}”"
        for course, group in found
        if (at := at_main_horizon(view, course, group)) and _is_off(at.observed_over_expected, len(known))
    ]


def _is_off(ratio: Estimate | None, looks: int) -> bool:
    """Whether observed over expected is far from 1, and by more than noise would give in so many looks (Bonferroni)."""
    if ratio is None or ratio.low is None or ratio.high is None:
        return False
    noise = math.log(ratio.high / ratio.low) / 2 * float(ndtri(0.025 / looks) / ndtri(0.025))
    return abs(ratio.value - 1) > _CLOSE and abs(math.log(ratio.value)) > noise
