"""A stored run's model, applied to new patients. Nothing here needs Ray."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd

from hct.bundle import Bundle
from hct.cohort import Patients
from hct.cohort.parsing import Table, parse_patients
from hct.cohort.parsing.columns import study_columns
from hct.errors import InputError
from hct.inspection.drift import DriftCounter
from hct.inspection.explain import MAX_PATIENTS, drivers, explain
from job.store import storage
from job.store.runs import LATEST, MANIFEST, read_manifest, resolve_run
from job.tables import read_chunks

CHUNK_ROWS = 25_000

Source = pd.DataFrame | str | os.PathLike[str]

log = logging.getLogger(__name__)


def load_model(run: str | os.PathLike[str]) -> "Model":
    """The model of a run's folder, or of an output folder's latest run."""
    url = resolve_run(os.fspath(run))
    bundle = Bundle.load(lambda name: storage.read_bytes(storage.join(url, "model", name)))
    if bundle.synthetic:
        log.warning("This model was trained on synthetic patients. Its predictions say nothing about real ones.")
    return Model(url, bundle)


@dataclass(frozen=True)
class Model:
    """Patients are a DataFrame, or the path or URL of a table. Unseen values and drift are logged as warnings."""

    run: str
    bundle: Bundle

    def predict(self, patients: Source, explain: bool = False) -> pd.DataFrame:
        """The columns of `predictions.parquet`, a row for each patient; with `explain`, their main drivers too."""
        return pd.concat(self.predict_chunks(patients, explain), ignore_index=True)

    def predict_chunks(self, patients: Source, explain: bool = False) -> Iterator[pd.DataFrame]:
        """The same a piece at a time, for a table too large to hold."""
        for chunk in self._patients(patients):
            yield self._explained(chunk) if explain else self.bundle.predict(chunk)

    def curves(self, patients: Source, times: Sequence[float]) -> pd.DataFrame:
        """The probability of being event-free: a row for each ID, and a column for each time."""
        grid = np.asarray(times, dtype=np.float64)
        if grid.ndim != 1 or not (np.isfinite(grid) & (grid >= 0)).all():
            raise InputError(f"The times must be a list of numbers, 0 or more, and not {times!r}.")
        curves = pd.concat(
            pd.DataFrame(self.bundle.probabilities(chunk, grid)[:, 0], index=chunk.ids, columns=grid)
            for chunk in self._patients(patients)
        )
        return curves.rename_axis(index=self.bundle.study.id_column, columns="time")

    def _explained(self, patients: Patients) -> pd.DataFrame:
        if len(patients) > MAX_PATIENTS:  # a chunk holds far more, so this is the first one
            raise InputError(
                f"Explanations are limited to {MAX_PATIENTS:,} patients at a time, since each costs about 1,000 "
                "predictions. Explain a smaller table, or predict without --explain."
            )
        effects = explain(self.bundle.risk, patients.features, self.bundle.profile).effects
        return pd.concat([self.bundle.predict(patients), drivers(patients.features, effects)], axis="columns")

    def _patients(self, source: Source) -> Iterator[Patients]:
        study = self.bundle.study
        if isinstance(source, pd.DataFrame):
            tables: Iterable[Table] = Table.from_frame(source).chunks(CHUNK_ROWS)
        else:
            tables = read_chunks(os.fspath(source), study_columns(study), CHUNK_ROWS)
        novelty = Novelty(self.bundle)
        seen = np.empty(0, np.uint64)  # sorted hashes: millions of IDs as text would not fit in the memory allowed
        for table in tables:
            patients = parse_patients(table, study, group_required=self.bundle.uses_groups)
            if table.has(study.id_column):
                hashes = pd.util.hash_array(patients.ids, categorize=False)
                repeated = np.searchsorted(seen, hashes, "right") > np.searchsorted(seen, hashes)
                table.cells(study.id_column).refuse_rows(repeated, "a repeated ID", "Each patient must have one row.")
                seen = np.sort(np.concatenate([seen, np.sort(hashes)]), kind="stable")
            elif not table.start:
                log.warning("%s has no column %r, so its patients are numbered from 1.", table.name, study.id_column)
            novelty.add(patients)
            yield patients
        novelty.report()


class Novelty:
    """Counts the ways in which patients differ from the training cohort, and warns of them."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._unseen: Counter[str] = Counter()
        self._drift = DriftCounter(bundle.profile)

    @classmethod
    def report_on(cls, bundle: Bundle, patients: Patients) -> None:
        novelty = cls(bundle)
        novelty.add(patients)
        novelty.report()

    def add(self, patients: Patients) -> None:
        self._unseen.update(self._bundle.screen(patients).counts)
        self._drift.add(patients)

    def report(self) -> None:
        if unseen := dict((+self._unseen).most_common()):
            log.warning(
                "Categories that training never saw count as missing. Patients with one, by column: %s.",
                ", ".join(f"{column} {count:,}" for column, count in unseen.items()),
                extra={"fields": {"unseen": unseen}},
            )
        if drifted := {drift.column: drift.distance for drift in self._drift.drifted()}:
            log.warning(
                "These columns have drifted far from the training cohort (0 is alike, 1 has nothing in common): %s. "
                "Check their units and codes; the predictions may not hold for these patients.",
                ", ".join(f"{column} {distance:.2f}" for column, distance in drifted.items()),
                extra={"fields": {"drifted": drifted}},
            )


def check_output(output: str, source: str, run: str) -> None:
    """Refuse an output that would replace the input, or a file of the run that `run` names or leads to."""
    folder = resolve_run(run)
    if _place(output) == _place(source):
        raise InputError(f"--output {storage.redact(output)} is the input, which would be lost. Choose another name.")
    protected = [storage.join(folder, name) for name in (MANIFEST, *read_manifest(folder).files)]
    if _place(output) in map(_place, [storage.join(run, LATEST), *protected]):
        raise InputError(f"--output {storage.redact(output)} is one of the run's own files. Choose another name.")


def _place(url: str) -> str:
    """The same text for two spellings of one file."""
    protocol, path = fsspec.core.split_protocol(url)
    if protocol in (None, "file", "local"):
        return str(Path(path).expanduser().resolve())
    return f"{protocol}://{path}"
