"""Held-out rows with one column shuffled. Each fit predicts them, so that importance needs no model loaded twice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hct.arrays import Ints
from hct.cohort.encoding import Encoded, Encoder, stack

PATIENTS = 2000  # over all folds
MOST_CELLS = 120_000  # patients times features, which bounds the cost for wide tables


@dataclass(frozen=True)
class Probes:
    """Held-out rows with one column shuffled. A row that the shuffle left as it was is not among them."""

    sample: Ints  # the held-out rows that were drawn
    inputs: Encoded
    position: Ints  # per probe: its place in `sample`
    feature: Ints  # per probe: the column shuffled


def draw_probes(
    encoder: Encoder, features: Sequence[str], held_out: Encoded, cohort_rows: int, rng: np.random.Generator
) -> Probes:
    share = min(PATIENTS, MOST_CELLS / len(features)) / cohort_rows
    sample = rng.permutation(len(held_out))[: int(np.ceil(share * len(held_out)))]
    rows, parts, positions = held_out.take(sample), [], []
    for feature in features:
        swapped = encoder.swap(feature, rows, rows.take(rng.permutation(len(rows))))
        same_numbers = (swapped.numbers == rows.numbers) | (np.isnan(swapped.numbers) & np.isnan(rows.numbers))
        changed = np.flatnonzero(~same_numbers.all(axis=1) | (swapped.codes != rows.codes).any(axis=1))
        parts.append(swapped.take(changed))
        positions.append(changed)
    shuffled = np.repeat(np.arange(len(features)), [len(changed) for changed in positions])
    return Probes(sample, stack(parts), np.concatenate(positions), shuffled)
