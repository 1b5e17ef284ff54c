"""A stored model, validated on an external cohort."""

import logging
from dataclasses import replace
from importlib.metadata import version

from hct.bundle import Bundle
from hct.cohort import Cohort, Feature, Study
from hct.cohort.parsing import Table, parse_external
from hct.cohort.parsing.columns import baseline_columns, keys, outcome_columns
from hct.cohort.parsing.endpoints import require_events
from hct.cohort.parsing.selection import Criteria
from hct.errors import InputError, setting
from hct.evaluation import Evaluation
from hct.options import StudyOptions
from hct.report import Provenance, external_report_files
from hct.results import Validation, validate_externally
from job.predicting import Model, Novelty
from job.store.runs import checksum, read_manifest

log = logging.getLogger(__name__)


class ExternalEvaluation(Evaluation):
    """What `hct-job evaluate` writes. With competing events, the inherited keys are about the first cause."""

    synthetic: bool  # the model was trained on synthetic patients
    left_out: int  # rows whose time or event is unknown
    repeated: int  # rows that are copies of another, for which the intervals allow
    unanswered: int  # patients for whom the model cannot speak
    dropped_horizons: tuple[float, ...]  # the model's horizons that this cohort's follow-up cannot support
    causes: dict[str, Evaluation]  # by name, with competing events

    @staticmethod
    def of(validation: Validation, synthetic: bool) -> "ExternalEvaluation":
        cohort = validation.cohort
        return ExternalEvaluation(
            **dict(validation.evaluations[0]),
            synthetic=synthetic,
            left_out=cohort.left_out,
            repeated=cohort.copies,
            unanswered=validation.unanswered,
            dropped_horizons=_dropped_horizons(validation),
            causes=dict(zip(cohort.study.causes, validation.evaluations, strict=False)),  # a lone cause has no name
        )


def evaluate_model(
    bundle: Bundle, table: Table, where: tuple[str, ...] = (), subgroups: tuple[str, ...] = ()
) -> Validation:
    """Validate on the rows that meet `where`, and report by the training run's subgroups and by these."""
    cohort = _cohort(table, bundle.study, where, subgroups)
    if shared := bundle.overlap(cohort):
        which = "these very patients" if shared == len(cohort) else f"about {shared:,} of its {len(cohort):,} patients"
        raise InputError(
            f"{table.name}: the model was trained on {which}, so it would look better than it is. Evaluate on other "
            f"patients only; {setting('where')} can select them. For the training patients, the run's scores.json "
            "and report.html have the cross-validated figures."
        )
    Novelty.report_on(bundle, cohort.patients)
    if (validation := validate_externally(bundle, cohort)) is None:
        raise InputError(
            f"{table.name}: the model cannot speak for any of its {len(cohort):,} patients. The warnings above say why."
        )
    require_events(table, cohort.study, validation.cohort.outcomes)
    if dropped := _dropped_horizons(validation):
        times = ", ".join(map(cohort.study.time_in_words, dropped))
        log.warning("Follow-up in %s is too short for these horizons, which are dropped: %s.", table.name, times)
    return validation


def external_report(model: Model, validation: Validation, command: str, table: bytes) -> bytes:
    """The page that `hct-job evaluate` writes in place of JSON. `table` is the input file."""
    provenance = Provenance(
        run_id=read_manifest(model.run).run_id,
        command=command,
        version=version("hct-job"),
        input_hashes={"input": checksum(table)},
        libraries={name: version(name) for name in ("numpy", "pandas", "scipy", "scikit-learn")},
    )
    return external_report_files(validation, provenance, model.bundle.synthetic)["report.html"]


def _cohort(table: Table, study: Study, where: tuple[str, ...], subgroups: tuple[str, ...]) -> Cohort:
    table.require(outcome_columns(study), "An evaluation needs outcomes, named as in training.")
    described = {feature.name: feature for feature in (*study.features, *study.established, *study.subgroups)}
    names = baseline_columns(table, keys((study.id_column, *outcome_columns(study))), subgroups, "subgroups")
    asked = {name: described.get(name, Feature(name=name, kind="label")) for name in names}
    study = study.model_copy(update={"subgroups": tuple(({one.name: one for one in study.subgroups} | asked).values())})

    stated = Criteria.stated(table, study.id_column, StudyOptions(where=where))
    rows, _ = replace(stated, missing={**stated.missing, **study.missing}, order=Criteria.of(study).order).split(table)
    if (cohort := parse_external(rows.table, study)) is None:
        raise InputError(f"{table.name} has no patient with both a time and an event. Use `hct-job predict` for it.")
    require_events(table, study, cohort.outcomes)
    return replace(cohort, flow=(*rows.flow, *cohort.flow[1:]))


def _dropped_horizons(validation: Validation) -> tuple[float, ...]:
    return tuple(time for time in validation.cohort.study.horizon_times if time not in validation.horizons)
