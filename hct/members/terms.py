"""Numbers and categories as the terms of a regression or a network."""

import numpy as np

from hct.arrays import Floats32, Ints
from hct.members.encoding import Encoded


def quantile_edges(numbers: Floats32, bins: int) -> Floats32:
    """[numbers, bins + 1]. Tied values give bins of no width, which encode as 0."""
    ordered = np.sort(numbers, axis=0)
    last = np.maximum((~np.isnan(numbers)).sum(axis=0) - 1, 0)
    shares = np.linspace(0, 1, bins + 1)
    places = np.arange(len(numbers))
    # A column can be all blank in the rows that a target uses; it then counts as constant.
    edges = [
        np.interp(shares * end, places, column) for column, end in zip(np.nan_to_num(ordered).T, last, strict=True)
    ]
    return np.array(edges, dtype=np.float32).reshape(-1, bins + 1)


def piecewise_linear(numbers: Floats32, edges: Floats32) -> Floats32:
    """[rows, numbers, bins]: 1 in the bins below the value, 0 in those above, and the way through its own."""
    widths = np.diff(edges)
    through = (np.nan_to_num(numbers)[:, :, None] - edges[:, :-1]) / np.where(widths > 0, widths, np.inf)
    return np.asarray(np.clip(through, 0, 1), dtype=np.float32)


def trends(inputs: Encoded) -> Floats32:
    """Each number as a straight line, on which two standard deviations count like one flag."""
    return np.asarray(np.clip(np.nan_to_num(inputs.numbers), -3, 3) / 2, dtype=np.float32)


def unit_terms(inputs: Encoded, numbers: Floats32, edges: Floats32) -> Floats32:
    """Within 0 to 1: a term per level, a step per piece of `numbers`, and a missing flag for each continuous number."""
    steps = piecewise_linear(numbers, edges).reshape(len(inputs), -1)
    return np.concatenate([inputs.one_hot(), steps, np.isnan(inputs.continuous)], axis=1, dtype=np.float32)


def term_columns(inputs: Encoded, bins: int) -> Ints:
    """For the `unit_terms` of the continuous numbers: which column each comes from, counted from 0."""
    sizes = np.array(inputs.layout.sizes, dtype=np.int64)
    continuous = len(sizes) + np.arange(inputs.continuous.shape[1])
    return np.concatenate([np.repeat(np.arange(len(sizes)), sizes), np.repeat(continuous, bins), continuous])
