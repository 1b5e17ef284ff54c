"""Which model it is: the run, its date, the cohort, and how well it predicts."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass

from hct.bundle import Bundle
from hct.cohort import Study
from hct.disclosure import Disclosure
from hct.errors import InputError
from hct.evaluation.records import AtHorizon, Performance
from hct.formats.runs import shows_risk_without_count
from hct.report.patients import is_competition
from hct.report.words import start_in_words
from hct.results.scores import Scores
from job.predicting import Model
from job.serving.form import horizon_in_words, years_of
from job.serving.states import free_in_words
from job.store import runs
from job.store.manifest import Manifest

HORIZONS_SHOWN = 3
EFFECTS = "tables/effects.csv"  # its features are in the order of the report's "What matters most"


@dataclass(frozen=True)
class Trial:
    """How well the model did on patients whom it had not learned from."""

    when: str
    concordance: str
    calibration: str


@dataclass(frozen=True)
class About:
    run_id: str
    edition: str
    date: str
    patients: str
    cohort: str
    is_of_competition: bool
    trials: list[Trial]
    is_no_better_than_chance: bool  # at telling patients apart, on every day that was tried
    ranking: list[str]  # the features, with those that matter most first


def edition_of(manifest: Manifest) -> str:
    """Tells one model from another, also under the same name."""
    return runs.fingerprint({"run": manifest.run_id, "model": manifest.files["model/index.json"]})


def about(model: Model) -> About:
    manifest = runs.read_manifest(model.run)
    bundle = model.bundle
    try:
        scores = Scores.model_validate_json(runs.read_output(model.run, manifest, runs.SCORES))
    except InputError:  # a run that was shared may lack them
        scores = None
    return About(
        run_id=manifest.run_id,
        edition=edition_of(manifest),
        date=f"{manifest.finished_at.day} {manifest.finished_at:%B %Y}",
        patients=f"{Disclosure().in_words(bundle.profile.patients)} {'synthetic ' if bundle.synthetic else ''}patients",
        cohort=" ".join(_cohort(bundle, scores)),
        is_of_competition=is_competition(bundle.study, bundle.profile.patients),
        trials=list(_trials(bundle.study, scores)) if scores else [],
        is_no_better_than_chance=scores is not None and not _beats_chance(scores),
        ranking=_ranking(model, manifest, scores),
    )


def selection_in_words(study: Study) -> str:
    return "; ".join(map(study.in_words, study.where))


def _ranking(model: Model, manifest: Manifest, scores: Scores | None) -> list[str]:
    """That of the report. The features that it does not rank follow by their importance."""
    try:
        effects = runs.read_output(model.run, manifest, EFFECTS).decode("utf-8-sig")
    except InputError:  # a shared run, or one of an earlier format, may lack it
        effects = ""
    reported = [row["feature"] for row in csv.DictReader(io.StringIO(effects))]
    important = [importance.feature for importance in scores.importances] if scores else []
    return list(dict.fromkeys([*reported, *important]))


def _cohort(bundle: Bundle, scores: Scores | None) -> Iterator[str]:
    study = bundle.study
    description = f"{study.description.rstrip('.')}."  # a recalibration's is that of its own patients
    if study.description and not bundle.recipe.parent:
        yield description
    if is_competition(study, bundle.profile.patients):
        yield "They are the competition's rows, which were generated from registry data. None is a real patient."
    for feature, marginal in zip(study.features, bundle.profile.marginals, strict=True):
        if years := years_of(feature, marginal, bundle.profile.patients):
            yield f"Year of the transplant: {years}."
    if study.where:
        yield f"They were selected by: {selection_in_words(study)}."
    if study.start and study.entry:
        when = study.time_in_words(study.entry.time)
        yield f"All were {free_in_words(study.for_cohort)} at {when}, and the model holds only for such patients."
    if bundle.recipe.parent:
        count = f"{Disclosure().in_words(scores.patients)} " if scores else ""
        yield f"It was then adjusted to {count}other patients, starting from the run “{bundle.recipe.parent}”."
        if study.description:
            yield description


def _beats_chance(scores: Scores) -> bool:
    evaluations = (scores.cross_validation, *(landmark.updated for landmark in scores.landmarks))
    return any(
        (found := evaluation.overall.concordance) and found.low and found.low > 0.5 for evaluation in evaluations
    )


def _trials(study: Study, scores: Scores) -> Iterator[Trial]:
    start = start_in_words(study)
    yield _trial(study, f"At {start}", scores.cross_validation.overall)
    for landmark in scores.landmarks:
        yield _trial(study, f"At {study.time_in_words(landmark.landmark.time)}", landmark.updated.overall)
    if scores.outside_validation:
        yield _trial(study, f"At {start}, in a separate cohort", scores.outside_validation.overall)


def _trial(study: Study, when: str, found: Performance) -> Trial:
    rule = Disclosure()
    concordance = "too few patients"
    if (estimate := found.concordance) and estimate.low is not None and rule.shows(found.events):
        concordance = f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"
    compared = [
        f"{at.expected.value:.0%} and {at.observed.value:.0%} by {horizon_in_words(study, at.horizon)}"
        for at in found.horizons
        if at.observed and _shows_observed(at, found.patients)
    ]
    return Trial(when, concordance, "; ".join(compared[:HORIZONS_SHOWN]) or "not known")


def _shows_observed(at: AtHorizon, patients: int) -> bool:
    if at.events is None:
        return shows_risk_without_count(at.observed, patients)
    return Disclosure().shows_risk(at.events, patients)
