"""Held-out rows with one column shuffled. Each fit predicts them, so that importance needs no model loaded twice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hct.arrays import Ints, Rows
from hct.members.encoding import Encoded, Encoder

PATIENTS = 2000  # over all folds
MOST_PROBES = 60_000  # patients times features, which bounds the cost for wide tables
BATCH_CELLS = 1_000_000


@dataclass(frozen=True)
class Probes:
    """Each probe is a drawn patient with one feature taken from another patient, whose value differs.

    Their rows are built a batch at a time, because all of them together grow with the square of the table's width.
    """

    sample: Ints  # the held-out rows that were drawn
    rows: Encoded  # of `sample`
    places: Ints  # [features, 2]: each feature's column in the numbers and in the codes; -1 if it has none
    position: Ints  # per probe: its place in `sample`
    donor: Ints  # per probe: the place in `sample` that gives the value
    feature: Ints  # per probe: the column shuffled

    def take(self, probes: Rows) -> "Probes":
        return replace(self, position=self.position[probes], donor=self.donor[probes], feature=self.feature[probes])

    @property
    def inputs(self) -> Encoded:
        """A row for each probe."""
        rows = self.rows.take(self.position)
        in_numbers, in_codes = self.places[self.feature].T
        self._copy_from_donors(self.rows.numbers, rows.numbers, in_numbers)
        self._copy_from_donors(self.rows.codes, rows.codes, in_codes)
        return rows

    def _copy_from_donors(self, source: NDArray[Any], values: NDArray[Any], column: Ints) -> None:
        (probes,) = np.nonzero(column >= 0)
        values[probes, column[probes]] = source[self.donor[probes], column[probes]]

    def batches(self) -> Iterator[Encoded]:
        size = max(1, BATCH_CELLS // len(self.places))
        return (self.take(slice(start, start + size)).inputs for start in range(0, len(self.position) or 1, size))


def draw_probes(
    encoder: Encoder, features: Sequence[str], held_out: Encoded, cohort_rows: int, rng: np.random.Generator
) -> Probes:
    share = min(PATIENTS, MOST_PROBES / len(features)) / cohort_rows
    sample = rng.permutation(len(held_out))[: int(np.ceil(share * len(held_out)))]
    rows = held_out.take(sample)
    positions = []
    donors = []
    by_name = [{column.name: j for j, column in enumerate(part)} for part in (encoder.numbers, encoder.coded)]
    places = np.array([[part.get(name, -1) for part in by_name] for name in features])
    for number, code in places:
        values = rows.codes[:, code] if code >= 0 else np.nan_to_num(rows.numbers[:, number], nan=np.inf)
        shuffled = rng.permutation(len(rows))
        positions.append(np.flatnonzero(values[shuffled] != values))
        donors.append(shuffled[positions[-1]])
    feature = np.repeat(np.arange(len(features)), [len(changed) for changed in positions])
    return Probes(sample, rows, places, np.concatenate(positions), np.concatenate(donors), feature)
