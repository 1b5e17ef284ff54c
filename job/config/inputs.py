"""Everything that a run reads, validated before any training starts."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

from hct.arrays import Ints
from hct.cohort import Cohort, Patients
from hct.cohort.conventions import ID_COLUMN
from hct.cohort.measurements import Measuring
from hct.cohort.parsing import (
    Table,
    parse_cohort,
    parse_external,
    parse_folds,
    parse_held_back,
    parse_patients,
    with_measurements,
)
from hct.cohort.parsing.columns import expected_columns
from hct.cohort.parsing.matching import FOLD_COLUMN
from hct.cohort.spelling import id_key
from hct.errors import InputError
from hct.screening.ledger import TRAINED_ON, ledger, trained_on
from job.config.demo import demo_files
from job.config.settings import InputFiles, Settings
from job.store import storage
from job.store.runs import checksum
from job.tables import decode_dictionary, decode_measurements, decode_table, fetch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Files:
    """A run's inputs as they were read, by the setting that names each."""

    contents: dict[str, bytes]
    names: dict[str, str]  # for messages
    hashes: dict[str, str]  # SHA-256

    def table(self, role: str, expect: Collection[str], encoding: str) -> Table | None:
        return decode_table(self.contents[role], self.names[role], expect, encoding) if role in self.contents else None

    def measured(self, table: Table, role: str, settings: Settings) -> Table:
        """A table of patients with the measurements of this role, if they were given."""
        if role not in self.contents:
            return table
        id_column = settings.id_column or ID_COLUMN
        layout = Measuring().laid_out(settings)
        expect = (id_column, *layout.columns, *settings.measured)
        measurements = decode_measurements(self.contents[role], self.names[role], expect, settings.encoding)
        if measurements is None and role == "measurements":
            raise InputError(f"{self.names[role]} has a header and no measurements.")
        return with_measurements(table, measurements, id_column)


@dataclass(frozen=True)
class Inputs:
    cohort: Cohort
    test: Patients | None
    external: Cohort | None  # the new test patients whose outcomes are known
    folds: Ints | None
    hashes: dict[str, str]  # as in `Files`
    table_ids: list[str] | None = None  # of all rows of the training table, if it has IDs


def fetch_files(settings: Settings) -> Files:
    if not (settings.train or settings.demo):
        raise InputError("There is nothing to train on. Give --train URL, or --demo for synthetic patients.")
    if settings.demo and (settings.train or settings.test):
        raise InputError("--demo takes the place of --train and --test. Give one or the other.")
    if settings.test_measurements and not (settings.test and settings.measurements):
        raise InputError("--test-measurements goes with --test and --measurements. Give those too, or leave it out.")
    contents = demo_files() if settings.demo else {}
    names = {role: f"the synthetic {role} table" for role in contents}
    for role in InputFiles.model_fields:
        if url := getattr(settings, role):
            contents[role] = fetch(url)
            names[role] = storage.redact(url)
    return Files(contents, names, {role: checksum(data) for role, data in contents.items()})


def load_inputs(settings: Settings, files: Files) -> Inputs:
    table = files.table("train", expected_columns(settings), settings.encoding)
    assert table is not None
    table = files.measured(table, "measurements", settings)
    if "dictionary" in files.contents:
        table = _with_dictionary(table, files, settings.encoding)
    cohort = replace(parse_cohort(table, settings), synthetic=settings.demo)
    if (test := files.table("test", cohort.study.columns, settings.encoding)) is not None:
        test = files.measured(test, "test_measurements", settings)
        if cohort.study.measuring and "test_measurements" not in files.contents:
            log.warning("Without --test-measurements, the patients of %s are predicted without any.", test.name)
    patients, external = _test_patients(table, test, cohort)
    folds = files.table("fold_file", (cohort.study.id_column, ID_COLUMN, FOLD_COLUMN), settings.encoding)
    ids = list(map(id_key, table.cells(cohort.study.id_column).texts())) if table.has(cohort.study.id_column) else None
    return Inputs(cohort, patients, external, None if folds is None else parse_folds(folds, cohort), files.hashes, ids)


def _with_dictionary(table: Table, files: Files, encoding: str) -> Table:
    dictionary = decode_dictionary(files.contents["dictionary"], files.names["dictionary"], encoding)
    if not any(map(table.has, dictionary.entries)):
        raise InputError(f"{files.names['dictionary']} describes no column of {table.name}. Is it this study's?")
    return table.described_by(dictionary)


def _test_patients(train: Table, test: Table | None, cohort: Cohort) -> tuple[Patients | None, Cohort | None]:
    """The patients to predict, and the external cohort. Without a test table, both are the rows held back."""
    study = cohort.study
    patients, external = parse_held_back(train, study) if study.test_where else (None, None)
    source = train
    if test is not None:
        patients = parse_patients(test, study)
        with_outcomes = parse_external(test, study)
        if not test.has(study.id_column):
            log.warning("%s has no column %r, so its patients are numbered from 1.", test.name, study.id_column)
        if with_outcomes is not None and study.test_where:
            raise InputError(
                f"{test.name} has outcomes, so both --test and --test-where would give an external cohort. Give one, "
                "and validate on the other with `hct-job evaluate`."
            )
        if not study.test_where:
            source = test
            external = with_outcomes
    if external is not None:
        new = external.without(trained_on(ledger(external), ledger(cohort), source.has(study.id_column)), TRAINED_ON)
        if len(new) < len(external):
            log.warning(
                "%d patients of %s were trained on too. They are left out of external validation, and their "
                "predictions are too good: oof.parquet has honest ones.",
                len(external) - len(new),
                source.name,
            )
        external = new
    has_events = external is not None and (external.outcomes.cause == 1).any()
    if study.test_where and not has_events:
        raise InputError(f"{train.name}: --test-where holds back no new patient with an event to validate on.")
    if external is not None and not has_events:
        log.warning("%s has no new patient with an event, so the model cannot be validated on it.", source.name)
    return patients, external if has_events else None
