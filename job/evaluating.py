"""A stored model, validated on an external cohort."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from hct.arrays import Bools
from hct.checks.accounting import require_events
from hct.checks.origin import Origin
from hct.cohort import Cohort, Feature, Study
from hct.cohort.parsing import Table, parse_external
from hct.cohort.parsing.columns import baseline_columns
from hct.cohort.parsing.selection import Criteria
from hct.cohort.parsing.studies import check_centre
from hct.cohort.spelling import keys
from hct.errors import InputError, setting
from hct.evaluation import Evaluation
from hct.evaluation.centres import CentreComparison
from hct.formats.runs import trained_on_without_ledger
from hct.options import StudyOptions
from hct.report import Provenance, external_report_files
from hct.results import OnDay, Validation
from hct.results.scores import LandmarkScores, OutcomeScores
from hct.results.validation import later_validations, main_validation, outcome_scores, validate_days
from hct.screening.ledger import TRAINED_ON, decode_ledger, ledger, trained_on
from job.config.settings import Evaluating, Selecting
from job.predicting import Model, Novelty
from job.store import storage
from job.store.runs import LEDGER, MANIFEST, OOF, checksum, read_manifest, read_output

log = logging.getLogger(__name__)


class ExternalEvaluation(Evaluation):
    """What `hct-job evaluate` writes. With competing events, the inherited keys are about the first cause."""

    synthetic: bool  # the model was trained on synthetic patients
    left_out: int  # rows whose time or event is unknown
    repeated: int  # rows that are copies of another, for which the intervals allow
    unanswered: int  # patients for whom the model cannot speak
    dropped_horizons: tuple[float, ...]  # the model's horizons that this cohort's follow-up cannot support
    causes: dict[str, Evaluation]  # by name, with competing events
    condition: str  # on which every figure is conditional, if the model has an entry
    trained_on: int  # patients who were left out, because the model was trained on them
    landmarks: tuple[LandmarkScores, ...]  # of the first cause
    cause_landmarks: dict[str, tuple[LandmarkScores, ...]]
    centres: tuple[CentreComparison, ...]  # by horizon
    outcomes: dict[str, OutcomeScores]  # by name, with several outcomes

    @staticmethod
    def of(days: Sequence[OnDay], synthetic: bool) -> "ExternalEvaluation":
        validation = main_validation(days)
        landmarks = later_validations(days)
        cohort = validation.cohort
        return ExternalEvaluation(
            **dict(validation.evaluations[0]),
            synthetic=synthetic,
            centres=validation.centres,
            outcomes=outcome_scores(days),
            condition=cohort.study.condition,
            trained_on=sum(step.removed for step in cohort.flow if step.reason == TRAINED_ON),
            landmarks=tuple(landmark.scores[0] for landmark in landmarks),
            cause_landmarks={
                name: tuple(landmark.scores[place] for landmark in landmarks)
                for place, name in enumerate(cohort.study.causes)
            },
            left_out=cohort.left_out,
            repeated=cohort.copies,
            unanswered=validation.unanswered,
            dropped_horizons=_dropped_horizons(validation),
            causes=dict(zip(cohort.study.causes, validation.evaluations, strict=False)),  # a lone cause has no name
        )


def evaluate_model(model: Model, table: Table, selecting: Evaluating) -> tuple[OnDay, ...]:
    """Validate on day 0 and at the landmarks, or on the one day that was asked for."""
    bundle = model.bundle
    cohort = new_cohort(model, table, selecting)
    Novelty.report_on(bundle, cohort.patients)
    later = bundle.study.landmarks if selecting.at is None else (bundle.day(selecting.at),)
    if not (days := validate_days(bundle, cohort, (None, *later))):
        raise InputError(
            f"{table.name}: the model cannot speak for any of its {len(cohort):,} patients. The warnings above say why."
        )
    validation = main_validation(days)
    _require_events(table, validation.cohort)
    if dropped := _dropped_horizons(validation):
        times = ", ".join(map(cohort.study.time_in_words, dropped))
        log.warning("Follow-up in %s is too short for these horizons, which are dropped: %s.", table.name, times)
    absent = [name for event in cohort.study.intermediate_events for name in event.columns if not table.has(name)]
    if absent and cohort.study.has_course:
        log.warning("%s lacks %s, so on later days that history is unknown.", table.name, ", ".join(absent))
    if cohort.study.measuring and model.measurements is None:
        log.warning("Without %s, this validates the prognosis that does without them.", setting("measurements"))
    if selecting.at is not None and len(days) == 1:
        raise InputError(
            f"{table.name} has no patient with an event after {later[0].name}, for whom the model can speak."
        )
    return days


def new_cohort(model: Model, table: Table, selecting: Selecting) -> Cohort:
    """The table's patients with outcomes, without those that the model, or one that it recalibrates, was trained on."""
    cohort = _cohort(model.measured(table), model.bundle.study, selecting)
    has_ids = table.has(cohort.study.id_column)
    seen = np.zeros(len(cohort), dtype=bool)
    lacks_ledger = False
    for run in _lineage(model):
        if data := storage.read_optional(storage.join(run, LEDGER)):
            training = decode_ledger(read_output(run, read_manifest(run), LEDGER, data))
            seen |= trained_on(ledger(cohort), training, has_ids)
        else:
            seen |= _in_run_without_ledger(model, run, cohort) & has_ids
            lacks_ledger = True
    if seen.any() and not seen.all():
        log.warning(
            "%d of the %d patients of %s were in training, and are left out.", seen.sum(), len(seen), table.name
        )
        cohort = cohort.without(seen, TRAINED_ON)
    shared = len(cohort) if seen.all() else 0
    if lacks_ledger and not shared:
        shared = model.bundle.overlap(cohort)
    if shared:
        which = "these very patients" if shared == len(cohort) else f"about {shared:,} of its {len(cohort):,} patients"
        raise InputError(
            f"{table.name}: the model was trained on {which}, so it would look better than it is. Evaluate on other "
            f"patients only; {setting('where')} can select them. For the training patients, the run's scores.json "
            "and report.html have the cross-validated figures."
        )
    _require_events(table, cohort)
    return cohort


def _lineage(model: Model) -> list[str]:
    """The run, and those that it is a recalibration of, as far as they still exist."""
    runs = [model.run]
    while model.bundle.recipe.parent and storage.read_optional(storage.join(runs[-1], MANIFEST)):
        if (parent := read_manifest(runs[-1]).parent) is None or parent in runs:
            break
        runs.append(parent)
    return runs


def _in_run_without_ledger(model: Model, run: str, cohort: Cohort) -> Bools:
    data = storage.read_optional(storage.join(run, OOF))
    if data is None:
        log.warning("%s lists no patients, so only a large overlap with them can be found.", storage.redact(run))
        return np.zeros(len(cohort), dtype=bool)
    return trained_on_without_ledger(cohort, data, lambda patients: model.bundle.answer(patients, ()).risk())


def _require_events(table: Table, cohort: Cohort) -> None:
    require_events(Origin(table.name, table.rows, is_training=False), cohort.study, cohort.outcomes)


def external_report(model: Model, days: Sequence[OnDay], command: str, table: bytes) -> dict[str, bytes]:
    """The page that `hct-job evaluate` writes in place of JSON, and its tables. `table` is the input file."""
    provenance = provenance_of(read_manifest(model.run).run_id, command, {"input": checksum(table), **model.hashes})
    return external_report_files(days, provenance, model.bundle.synthetic)


def provenance_of(run_id: str, command: str, hashes: dict[str, str]) -> Provenance:
    libraries = {name: version(name) for name in ("numpy", "pandas", "scipy", "scikit-learn")}
    return Provenance(
        run_id=run_id, command=command, version=version("hct-job"), input_hashes=hashes, libraries=libraries
    )


def _cohort(table: Table, study: Study, selecting: Selecting) -> Cohort:
    where = selecting.where
    subgroups = selecting.subgroups
    if isinstance(selecting, Evaluating) and (centre := selecting.centre_column):
        study = study.model_copy(
            update={
                "centre_column": centre,
                "cluster_column": check_centre(table, centre, [feature.name for feature in study.features]),
            }
        )
    table.require(study.outcome_columns, "An evaluation needs outcomes, named as in training.")
    study = study.model_copy(update={"exact_counts": selecting.exact_counts})
    described = {feature.name: feature for feature in (*study.features, *study.established, *study.subgroups)}
    names = baseline_columns(table, keys((study.id_column, *study.outcome_columns)), subgroups, "subgroups")
    asked = {name: described.get(name, Feature(name=name, kind="label")) for name in names}
    trained_with = {feature.name: feature for feature in study.subgroups}
    study = study.model_copy(update={"subgroups": tuple((trained_with | asked).values())})

    stated = Criteria.stated(table, study.id_column, StudyOptions(where=where))
    rows, _ = replace(stated, missing={**stated.missing, **study.missing}, order=Criteria.of(study).order).split(table)
    if (cohort := parse_external(rows.table, study)) is None:
        raise InputError(f"{table.name} has no patient with both a time and an event. Use `hct-job predict` for it.")
    # From here on the study describes these patients, and not those whom the model was trained on.
    of_these = {
        "description": selecting.description or "",
        "where": stated.where,
        "test_where": (),
        "words": study.words | {condition.text: condition.in_words(table) for condition in stated.conditions},
    }
    return replace(cohort, study=cohort.study.model_copy(update=of_these), flow=(*rows.flow, *cohort.flow[1:]))


def _dropped_horizons(validation: Validation) -> tuple[float, ...]:
    return tuple(time for time in validation.cohort.study.horizon_times if time not in validation.horizons)
