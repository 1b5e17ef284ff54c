"""Everything that a run reads, validated before any training starts."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

from hct.arrays import Ints
from hct.cohort import Cohort, Patients
from hct.cohort.competition import EVENT_COLUMN, ID_COLUMN, TIME_COLUMN
from hct.cohort.parsing import Table, parse_cohort, parse_external, parse_folds, parse_patients
from hct.cohort.parsing.columns import expected_columns, study_columns
from hct.cohort.parsing.matching import FOLD_COLUMN
from hct.errors import InputError
from hct.inspection.leaks import refuse_leaks
from hct.synthetic import synthetic_table
from job.config.settings import InputFiles, Settings
from job.store import storage
from job.store.runs import checksum
from job.tables import decode_table, fetch, table_bytes

DEMO_TRAIN_ROWS = 6_000
DEMO_TEST_ROWS = 1_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Files:
    """A run's inputs as they were read, by the setting that names each."""

    contents: dict[str, bytes]
    names: dict[str, str]  # for messages
    hashes: dict[str, str]  # SHA-256

    def table(self, role: str, expect: Collection[str]) -> Table | None:
        return decode_table(self.contents[role], self.names[role], expect) if role in self.contents else None


@dataclass(frozen=True)
class Inputs:
    cohort: Cohort
    test: Patients | None
    external: Cohort | None  # the new test patients whose outcomes are known
    folds: Ints | None
    hashes: dict[str, str]  # as in `Files`


def fetch_files(settings: Settings) -> Files:
    if not (settings.train or settings.demo):
        raise InputError("There is nothing to train on. Give --train URL, or --demo for synthetic patients.")
    if settings.demo and (settings.train or settings.test):
        raise InputError("--demo takes the place of --train and --test. Give one or the other.")
    contents = _demo_files() if settings.demo else {}
    names = {role: f"the synthetic {role} table" for role in contents}
    for role in InputFiles.model_fields:
        if url := getattr(settings, role):
            contents[role], names[role] = fetch(url), storage.redact(url)
    return Files(contents, names, {role: checksum(data) for role, data in contents.items()})


def load_inputs(settings: Settings, files: Files) -> Inputs:
    table = files.table("train", expected_columns(settings))
    assert table is not None
    cohort = replace(parse_cohort(table, settings), synthetic=settings.demo)
    refuse_leaks(table.name, cohort.patients.features, cohort.outcomes, allowed=settings.allow_leaky)
    test = files.table("test", study_columns(cohort.study))
    patients, external = (None, None) if test is None else _parse_test(test, cohort)
    folds = files.table("fold_file", (cohort.study.id_column, ID_COLUMN, FOLD_COLUMN))
    return Inputs(cohort, patients, external, None if folds is None else parse_folds(folds, cohort), files.hashes)


def _parse_test(table: Table, cohort: Cohort) -> tuple[Patients, Cohort | None]:
    study = cohort.study
    patients, external = parse_patients(table, study), parse_external(table, study)
    if not table.has(study.id_column):
        log.warning("%s has no column %r, so its patients are numbered from 1.", table.name, study.id_column)
    if external is not None and (trained_on := cohort.holds(external, by_id=table.has(study.id_column))).any():
        log.warning(
            "%d patients of %s are in the training table too. They are left out of external validation, and their "
            "predictions are too good: oof.parquet has honest ones.",
            trained_on.sum(),
            table.name,
        )
        external = external.take(~trained_on)
    if external is not None and not external.outcomes.event.any():
        log.warning("%s has no new patient with an event, so the model cannot be validated on it.", table.name)
        external = None
    return patients, external


def _demo_files() -> dict[str, bytes]:
    """The patients are always the same, so that --seed means what it does for a file."""
    train = synthetic_table(DEMO_TRAIN_ROWS, seed=1)
    test = synthetic_table(DEMO_TEST_ROWS, seed=2, first_id=DEMO_TRAIN_ROWS).drop(columns=[EVENT_COLUMN, TIME_COLUMN])
    return {"train": table_bytes(train, ".parquet"), "test": table_bytes(test, ".parquet")}
