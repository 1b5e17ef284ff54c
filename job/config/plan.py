"""The plan of a run: its validated inputs, its splits, its fits and its name."""

import gc
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from pydantic import JsonValue

from hct.arrays import Ints
from hct.cohort import Study
from hct.cohort.splits import check_folds, stratified_folds
from hct.errors import InputError
from hct.members.fitting import Fit
from hct.planning import plan_fits
from hct.presets import Spec, make_spec
from job.config.identity import identify
from job.config.inputs import Files, Inputs, load_inputs
from job.config.settings import Settings
from job.store import storage
from job.store.runs import SYNTHETIC, fingerprint


@dataclass(frozen=True)
class Plan:
    settings: Settings
    inputs: Inputs
    spec: Spec
    folds: Ints
    identity: dict[str, JsonValue]  # all that bears on the results
    run_id: str

    @property
    def url(self) -> str:
        return storage.join(self.settings.output, self.run_id)

    @cached_property
    def fits(self) -> tuple[Fit, ...]:
        return plan_fits(self.inputs.cohort, self.spec, self.folds)


def make_plan(settings: Settings, files: Files) -> Plan:
    """Describe the study, and split its patients. Writes nothing."""
    inputs = load_inputs(settings, files)
    if settings.measurements:  # their cells can take gigabytes, which the fits need
        gc.collect()
        pa.default_memory_pool().release_unused()
    cohort = inputs.cohort
    spec = make_spec(settings).for_cohort(cohort)
    try:
        folds = stratified_folds(cohort, spec.folds, spec.seed) if inputs.folds is None else inputs.folds
        check_folds(cohort, folds)
    except InputError as error:
        raise InputError(f"{settings.fold_file or settings.train or '--demo'}: {error}") from error
    spec = spec.model_copy(update={"folds": int(folds.max()) + 1})
    _check_column_names(cohort.study, spec)
    identity = identify(settings, spec, files.hashes)
    label = SYNTHETIC if cohort.synthetic else ""
    run_id = settings.run_id or f"{label}{settings.preset}-{fingerprint(identity)[:12]}"
    return Plan(settings, inputs, spec, folds, identity, run_id)


def _check_column_names(study: Study, spec: Spec) -> None:
    probabilities = (
        name
        for horizon in study.horizons
        for name in (
            *study.probability_columns(horizon),
            *(study.outcome_column(one.name, horizon) for one in study.outcomes),
        )
    )
    taken = {"fold", "prediction", "caution", *probabilities}
    if study.landmarks:
        taken.add("landmark")
    for name in (study.id_column, *(member.name for member in spec.members)):
        if name in taken:
            raise InputError(f"The results would have two columns named {name!r}. Rename that member or ID column.")
        taken.add(name)
