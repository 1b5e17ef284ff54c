"""Each patient under each category of one feature, with a caution where training has no such patients.

A model can be asked about a cord blood transplant for a disease that was never treated with one, and will answer. To
tell such questions, the bundle lists the pairs of values that training lacked although both are common. It lists only
what is absent, so it describes no patient.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hct.arrays import Floats, Ints
from hct.cohort import Feature, Patients, Study
from hct.cohort.features import FEW_VALUES, Columns
from hct.cohort.spelling import name_key, quoted
from hct.disclosure import FEWEST_SHOWN
from hct.errors import InputError, setting
from hct.members.averaging import replaced
from hct.record import Record
from hct.screening.cautions import Concern, Finding
from hct.screening.drift import Marginal, Profile

ASSOCIATION = "Association, not cause: what the model expects of similar patients, and not what a change would do."
EXPECTED = 5  # a pair is missed if independent columns would give it to this many patients,
HARDLY_ANY = 0.05  # and at most this share of that number have it
MOST_COLUMNS = 100  # whose pairs are listed, which bounds the cost for wide tables
BLOCK_CELLS = 4_000_000


class Gaps(Record):
    """For the levels of one column, the other columns' values that training hardly ever had with them."""

    name: str
    # By other column: pairs of this column's cell and that column's, as `Marginal.cells` numbers them.
    missed: dict[str, tuple[tuple[int, int], ...]]


@dataclass(frozen=True)
class Variants:
    """Copies of some patients: the first under each category, then the second, and so on."""

    patients: Patients
    column: str
    categories: list[str]  # each copy's, in words
    is_actual: list[bool]  # whether it is the patient's own
    findings: tuple[Finding, ...]


def find_gaps(patients: Patients, profile: Profile) -> tuple[Gaps, ...]:
    marginals = profile.marginals
    varied = [column for column, marginal in enumerate(marginals) if _has_categories(marginal)][:MOST_COLUMNS]
    if not varied:
        return ()
    # The cells of all columns are numbered in one row. The last two of each column are for other values and blanks.
    sizes = [len(marginal.shares) for marginal in marginals]
    starts = np.cumsum([0, *sizes])
    column_of = np.repeat(np.arange(len(sizes)), sizes)
    levels = np.concatenate([np.arange(starts[column], starts[column + 1] - 2) for column in varied])

    observed = _together(patients, profile, starts, levels)
    shares = np.concatenate([marginal.shares for marginal in marginals])
    expected = np.outer(shares[levels], shares) * len(patients)
    is_of_other_column = column_of[levels, None] != column_of
    is_missed = (expected >= EXPECTED) & (observed <= HARDLY_ANY * expected) & is_of_other_column
    missed: dict[int, dict[str, list[tuple[int, int]]]] = {column: {} for column in varied}
    for row, cell in np.argwhere(is_missed).tolist():
        column = column_of[levels[row]]
        other = column_of[cell]
        pair = (levels[row] - starts[column], cell - starts[other])
        missed[column].setdefault(marginals[other].name, []).append(pair)
    return tuple(Gaps.model_validate({"name": marginals[column].name, "missed": missed[column]}) for column in varied)


def _together(patients: Patients, profile: Profile, starts: Ints, levels: Ints) -> Floats:
    """[levels, cells]: how many patients are in both. `starts` has each column's first cell, and then their number."""
    columns = Columns.of(patients.features)
    cells = np.column_stack([marginal.cells(columns).astype(np.int8) for marginal in profile.marginals])
    counts = np.zeros((len(levels), starts[-1]))
    block = max(1, BLOCK_CELLS // starts[-1])
    for first in range(0, len(cells), block):
        part = cells[first : first + block] + starts[:-1]
        one_hot = np.zeros((len(part), starts[-1]), dtype=np.float32)
        np.put_along_axis(one_hot, part, 1, axis=1)
        counts += one_hot[:, levels].T @ one_hot
    return counts


def categories_of(name: str, study: Study, profile: Profile) -> tuple[Feature, Sequence[str] | Sequence[float]]:
    """A feature and its commonest categories. Raises InputError if it has none to vary."""
    pairs = zip(study.features, profile.marginals, strict=True)
    usable = {name_key(feature.name): (feature, marginal) for feature, marginal in pairs if _has_categories(marginal)}
    if name_key(name) not in usable:
        names = ", ".join(feature.name for feature, _ in usable.values())
        raise InputError(
            f"{setting('vary')} needs a feature with two or more categories, or with at most {FEW_VALUES} values, and "
            f"{quoted(name)} is not one. This model has: {names or 'none'}."
        )
    feature, marginal = usable[name_key(name)]
    return feature, marginal.labels or marginal.numbers


def variants(patients: Patients, name: str, study: Study, profile: Profile, gaps: Sequence[Gaps]) -> Variants:
    feature, levels = categories_of(name, study, profile)
    copies = patients.take(np.repeat(np.arange(len(patients)), len(levels)))
    choice = np.tile(np.arange(len(levels)), len(patients))
    actual = copies.features[feature.name]
    copies = replace(copies, features=copies.features.assign(**{feature.name: replaced(actual, levels, choice)}))
    is_actual = actual.to_numpy(dtype=object) == np.array(levels, dtype=object)[choice]
    words = [feature.in_words(level) for level in levels] * len(patients)
    findings = unsupported(Columns.of(copies.features), feature.name, profile, gaps)
    found = tuple(finding for finding in findings if finding.rows.any())
    return Variants(copies, feature.name, words, is_actual.tolist(), found)


def _has_categories(marginal: Marginal) -> bool:
    return not marginal.binned and len(marginal.labels or marginal.numbers) > 1


def unsupported(columns: Columns, name: str, profile: Profile, gaps: Sequence[Gaps]) -> Iterator[Finding]:
    """Where training had few patients with this value of one feature, or hardly any with it and the other values."""
    marginals = {marginal.name: marginal for marginal in profile.marginals}
    cells = marginals[name].cells(columns)
    counts = np.append(np.rint(np.array(marginals[name].shares[:-2]) * profile.patients), [0, 0])
    is_rare = counts[cells] < FEWEST_SHOWN
    yield Finding(is_rare, f"Few training patients had this {name}.", concern=Concern.RARE, columns=(name,))
    listed = next((of_column for of_column in gaps if of_column.name == name), None)
    if listed is None:
        reason = f"The model does not record whether training had such patients with this {name}."
        yield Finding(~is_rare, reason, concern=Concern.UNCHECKED_PAIRS, columns=(name,))
        return
    for other, pairs in listed.missed.items():
        is_missed = np.zeros((len(counts), len(marginals[other].shares)), dtype=bool)
        is_missed[tuple(np.transpose(pairs))] = True
        yield Finding(
            is_missed[cells, marginals[other].cells(columns)],
            f"Training had no patients, or hardly any, with this {name} and this patient's {other}.",
            concern=Concern.RARE_PAIR,
            columns=(name, other),
        )
