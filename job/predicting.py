"""A stored run's model, applied to new patients. Nothing here needs Ray."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from hct.arrays import Floats
from hct.bundle import Answers, Bundle
from hct.cohort import Patients, Study
from hct.cohort.parsing import Table, parse_patients, with_measurements
from hct.cohort.parsing.cohorts import history_of
from hct.cohort.parsing.measurements import measuring_of
from hct.cohort.parsing.times import read_times
from hct.errors import InputError, setting
from hct.inspection.explain import MAX_PATIENTS
from hct.options import MAX_HORIZONS, KindOptions, MeasurementLayout, parse_time
from hct.screening.cautions import Screening
from hct.screening.drift import DriftCounter
from hct.screening.varying import ASSOCIATION, categories_of
from job.store import storage
from job.store.runs import checksum, resolve_run
from job.tables import decode_measurements, fetch, frame_chunks, read_chunks, read_table

CHUNK_ROWS = 25_000
REASONS_LOGGED = 12

Source = pd.DataFrame | str | os.PathLike[str]
Names = str | Sequence[str]  # a list, or one text with commas

log = logging.getLogger(__name__)


class Asked(TypedDict, total=False):
    """The keywords of `Model.told`."""

    as_number: Names
    as_label: Names
    horizons: Sequence[float | str] | str | None
    at: float | str | None
    at_column: str | None
    measurements: Source | None
    measurement_time: str | None
    measurement_name: str | None
    measurement_value: str | None


def load_model(run: str | os.PathLike[str], *, as_number: Names = (), as_label: Names = ()) -> "Model":
    """Load a trained model. Its checksums are verified, and nothing in it is executed.

    Parameters
    ----------
    run : path or URL
        A run's folder, or an output folder, which means its latest run.
    as_number, as_label : names of features
        As for `Model.told`.
    """
    url = resolve_run(os.fspath(run))
    bundle = Bundle.load(lambda name: storage.read_bytes(storage.join(url, "model", name)))
    if bundle.synthetic:
        log.warning("This model was trained on synthetic patients. Its predictions say nothing about real ones.")
    if bundle.study.entry:
        log.info("Every figure of this model holds %s.", bundle.study.condition)
    return Model(url, bundle).told(as_number=as_number, as_label=as_label)


@dataclass(frozen=True)
class Model:
    """A stored run's model.

    Every call takes `patients` as a DataFrame, or as the path or URL of a table, and the keywords of `told`.
    Patients for whom the model cannot speak get NaN. Cautions and drift are logged as warnings, and bad
    input raises `hct.errors.InputError`.
    """

    run: str
    bundle: Bundle
    encoding: str = "utf-8"  # of text tables
    day: float | None = None
    day_column: str | None = None
    measurements: Table | None = None
    hashes: dict[str, str] = field(default_factory=dict)  # SHA-256 of the file of measurements

    def told(
        self,
        *,
        as_number: Names = (),
        as_label: Names = (),
        encoding: str | None = None,
        horizons: Sequence[float | str] | str | None = None,
        at: float | str | None = None,
        at_column: str | None = None,
        measurements: Source | None = None,
        measurement_time: str | None = None,
        measurement_name: str | None = None,
        measurement_value: str | None = None,
    ) -> "Model":
        """The same model, told more about its numeric features, the tables that it is to read, or what to answer.

        Parameters
        ----------
        as_number : names of features
            Quantities. A value that training never saw counts as the nearest that it did.
        as_label : names of features
            Codes. A code that training never saw gets the average over the others.
        encoding : str, optional
            Of text tables, if not UTF-8.
        horizons : times, optional
            In place of the run's own, such as `["1y", "3y"]`. They count from the transplant.
        at : float or str, optional
            A later day, such as "150d". The prognosis is for patients who are alive then, or free of a lone outcome,
            given their history up to then. The model must have been trained with landmarks or several outcomes.
        at_column : str, optional
            The column that holds each patient's own day.
        measurements : DataFrame, path or URL, optional
            The patients' repeated measurements, with their ID column. Those after the day are ignored.
        measurement_time, measurement_name, measurement_value : str, optional
            The columns of that table, where they are not those of training.
        """
        model = replace(self, encoding=encoding or self.encoding)
        if as_number or as_label:
            kinds = KindOptions.model_validate({"as_number": as_number, "as_label": as_label})
            model = replace(model, bundle=model.bundle.told(kinds))
        if horizons is not None:
            asked = horizons.split(",") if isinstance(horizons, str) else horizons
            if not 0 < len(asked) <= MAX_HORIZONS:
                raise InputError(f"{setting('horizons')} takes 1 to {MAX_HORIZONS} times.")
            model = replace(model, bundle=model.bundle.with_horizons(list(map(parse_time, asked))))
        if measurement_time or measurement_name or measurement_value:
            layout = MeasurementLayout(
                measurement_time=measurement_time,
                measurement_name=measurement_name,
                measurement_value=measurement_value,
            )
            model = replace(model, bundle=model.bundle.with_study(model.bundle.study.with_layout(layout)))
        if measurements is not None:
            model = model._with_measurements(measurements)
        if at is not None and at_column is not None:
            raise InputError(f"{setting('at')} and {setting('at_column')} exclude each other. Give one.")
        if at is not None:
            return replace(model, day=model.bundle.day(parse_time(at)).time, day_column=None)
        return model if at_column is None else replace(model, day=None, day_column=at_column)

    def predict(
        self, patients: Source, explain: bool = False, *, vary: str | None = None, **asked: Unpack[Asked]
    ) -> pd.DataFrame:
        """The columns of `predictions.parquet`, with a row for each patient.

        `explain` adds each patient's main drivers. `vary` names a feature, and gives a row for each patient under each
        of its categories; those rows show associations, and not what a change of treatment would do.
        """
        return pd.concat(self.predict_chunks(patients, explain, vary=vary, **asked), ignore_index=True)

    def predict_chunks(
        self, patients: Source, explain: bool = False, *, vary: str | None = None, **asked: Unpack[Asked]
    ) -> Iterator[pd.DataFrame]:
        """The same as `predict` a piece at a time, for a table too large to hold."""
        model = self.told(**asked)
        if vary is None:
            for chunk, answers in model._answers(patients):
                table = answers.table()
                yield pd.concat([table, model._drivers(chunk, answers)], axis="columns") if explain else table
        elif explain:
            raise InputError(f"{setting('explain')} and {setting('vary')} exclude each other. Give one at a time.")
        else:
            yield from model._varied(patients, vary)

    def curves(self, patients: Source, times: Sequence[float], **asked: Unpack[Asked]) -> pd.DataFrame:
        """The probability of being free of every event: a row for each ID, and a column for each time."""
        ids, grid, probabilities = self.told(**asked)._curves(patients, times)
        return pd.DataFrame(probabilities[:, 0], index=ids, columns=grid)

    def incidences(self, patients: Source, times: Sequence[float], **asked: Unpack[Asked]) -> pd.DataFrame:
        """Each cause's cumulative incidence: a row for each ID, and a column for each cause and time.

        `incidences(...)["relapse"]` has the shape of `curves`. Without competing events the one cause is "event".
        """
        ids, grid, probabilities = self.told(**asked)._curves(patients, times)
        columns = pd.MultiIndex.from_product([self.bundle.study.causes or ["event"], grid], names=["cause", "time"])
        return pd.DataFrame(probabilities[:, 1:].reshape(len(ids), len(columns)), index=ids, columns=columns)

    def measured(self, table: Table) -> Table:
        """A whole table of patients, with the measurements that this model was told of."""
        return with_measurements(table, self.measurements, self.bundle.study.id_column)

    def read(self, table: Table) -> Patients:
        """A table's patients, on the day that was asked for."""
        study = self.bundle.study
        is_later = self.day is not None or self.day_column is not None
        patients = parse_patients(table, study, self.bundle.uses_groups, history_of(table, study) if is_later else None)
        if self.day_column is not None:
            table.require([self.day_column], f"Correct the name given to {setting('at_column')}.")
            return patients.on(read_times(table, study, self.day_column))
        return patients if self.day is None else patients.on(self.day)

    def _with_measurements(self, source: Source) -> "Model":
        study = self.bundle.study
        columns = (study.id_column, *measuring_of(study).columns)
        if isinstance(source, pd.DataFrame):
            return replace(self, measurements=Table.from_frame(source, "the measurements"), hashes={})
        url = os.fspath(source)
        data = fetch(url)
        table = decode_measurements(data, storage.redact(url), columns, self.encoding)
        return replace(self, measurements=table, hashes={"measurements": checksum(data)})

    def _curves(self, source: Source, times: Sequence[float]) -> tuple[pd.Index, pd.Index, Floats]:
        grid = np.asarray(times, dtype=np.float64)
        if grid.ndim != 1 or not (np.isfinite(grid) & (grid >= 0)).all():
            raise InputError(f"The times must be a list of numbers, 0 or more, and not {times!r}.")
        parts = [(chunk.ids, answers.shown_probabilities) for chunk, answers in self._answers(source, grid)]
        ids, probabilities = (np.concatenate(part) for part in zip(*parts, strict=True))
        return pd.Index(ids, name=self.bundle.study.id_column), pd.Index(grid, name="time"), probabilities

    def _drivers(self, patients: Patients, answers: Answers) -> pd.DataFrame:
        if len(patients) > MAX_PATIENTS:  # a chunk holds far more, so this is the first one
            raise InputError(
                f"Explanations are limited to {MAX_PATIENTS:,} patients at a time, since each costs about 1,000 "
                f"predictions. Explain a smaller table, or predict without {setting('explain')}."
            )
        return self.bundle.drivers(answers, patients)

    def _answers(self, source: Source, times: Floats | None = None) -> Iterator[tuple[Patients, Answers]]:
        novelty = Novelty(self.bundle)
        for patients in self._patients(source):
            answers = self.bundle.answer(patients, times)
            novelty.add(patients, answers.screening)
            yield patients, answers
        novelty.report()

    def _varied(self, source: Source, column: str) -> Iterator[pd.DataFrame]:
        feature, categories = categories_of(column, self.bundle.study, self.bundle.profile)
        log.warning("Each patient is predicted under each category of %s. %s", feature.name, ASSOCIATION)
        novelty = Novelty(self.bundle, "rows")
        step = max(1, CHUNK_ROWS // len(categories))
        for patients in self._patients(source):
            for start in range(0, len(patients), step):
                some = patients.take(slice(start, start + step))
                answers, table = self.bundle.vary(some, column)
                novelty.add(some, answers.screening)
                yield table
        novelty.report()

    def _patients(self, source: Source) -> Iterator[Patients]:
        if self.measurements is None:
            yield from self._streamed(source)
            return
        # Only the whole table shows whether the measurements are its patients'.
        columns = self.bundle.study.columns
        if isinstance(source, pd.DataFrame):
            [table] = frame_chunks(source, columns, max(len(source), 1))
        else:
            table = read_table(os.fspath(source), columns, self.encoding)
        patients = self.read(self.measured(table))
        if has_later_measurements(patients, self.bundle.study):
            log.warning(
                "The prognosis is that at the start, so later measurements are ignored. Give a day with %s or %s.",
                setting("at"),
                setting("at_column"),
            )
        for start in range(0, len(patients), CHUNK_ROWS):
            yield patients.take(slice(start, start + CHUNK_ROWS))

    def _streamed(self, source: Source) -> Iterator[Patients]:
        study = self.bundle.study
        if isinstance(source, pd.DataFrame):
            tables: Iterable[Table] = frame_chunks(source, study.columns, CHUNK_ROWS)
        else:
            tables = read_chunks(os.fspath(source), study.columns, CHUNK_ROWS, self.encoding)
        seen = np.empty(0, np.uint64)  # sorted hashes: millions of IDs as text would not fit in the memory allowed
        for table in tables:
            patients = self.read(table)
            if table.has(study.id_column):
                hashes = pd.util.hash_array(patients.ids, categorize=False)
                repeated = np.searchsorted(seen, hashes, "right") > np.searchsorted(seen, hashes)
                table.cells(study.id_column).refuse_rows(repeated, "a repeated ID", "Each patient must have one row.")
                seen = np.sort(np.concatenate([seen, np.sort(hashes)]), kind="stable")
            elif not table.start:
                log.warning("%s has no column %r, so its patients are numbered from 1.", table.name, study.id_column)
            yield patients


def has_later_measurements(patients: Patients, study: Study) -> bool:
    """Whether some would be ignored, only because no day was given."""
    if patients.day is not None or patients.measurements is None:
        return False
    return bool(study.clock.is_after(patients.measurements.last_time, study.start).any())


class Novelty:
    """Counts the cautions and the drift of patients who arrive in chunks, and warns of them."""

    def __init__(self, bundle: Bundle, noun: str = "patients") -> None:
        self._noun = noun
        self._rows = 0
        self._rows_told: Counter[bool] = Counter()  # by whether they get no prediction
        self._reasons: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
        self._drift = DriftCounter(bundle.profile)

    @classmethod
    def report_on(cls, bundle: Bundle, patients: Patients) -> None:
        novelty = cls(bundle)
        novelty.add(patients, bundle.screen(patients))
        novelty.report()

    def add(self, patients: Patients, screening: Screening) -> None:
        self._rows += len(screening.answered)
        self._rows_told.update((~screening.answered[pd.notna(screening.cautions)]).tolist())
        for finding in screening.reasons:
            self._reasons[finding.refuses][finding.reason] += int(finding.rows.sum())
        self._drift.add(patients)

    def report(self) -> None:
        for refused, result, key in ((True, "no prediction", "unanswered"), (False, "a caution", "doubtful")):
            if count := self._rows_told[refused]:
                reasons = self._reasons[refused].most_common()
                listed = [f"\n  {rows:,}: {reason}" for reason, rows in reasons[:REASONS_LOGGED]]
                more = (
                    f"\n  There are {len(reasons) - len(listed):,} more reasons." if len(reasons) > len(listed) else ""
                )
                log.warning(
                    "%s of %s %s get %s. By reason:%s%s",
                    f"{count:,}", f"{self._rows:,}", self._noun, result, "".join(listed), more,
                    extra={"fields": {key: count, "reasons": dict(reasons)}},
                )  # fmt: skip
        if drifted := {drift.column: drift.distance for drift in self._drift.drifted()}:
            log.warning(
                "These columns have drifted far from the training cohort (0 is alike, 1 has nothing in common): %s. "
                "Check their units and codes; the predictions may not hold for these patients.",
                ", ".join(f"{column} {distance:.2f}" for column, distance in drifted.items()),
                extra={"fields": {"drifted": drifted}},
            )
