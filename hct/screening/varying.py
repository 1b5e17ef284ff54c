"""Each patient under each category of one feature, with a caution where training has no such patients.

A model can be asked about a cord blood transplant for a disease that was never treated with one, and will answer. To
tell such questions, the bundle lists the pairs of values that training lacked although both are common. It lists only
what is absent, so it describes no patient.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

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
    varied = [j for j, one in enumerate(marginals) if _has_categories(one)][:MOST_COLUMNS]
    if not varied:
        return ()
    sizes = [len(one.shares) for one in marginals]
    starts, owner = np.cumsum([0, *sizes]), np.repeat(np.arange(len(sizes)), sizes)
    columns = Columns.of(patients.features)
    cells = np.column_stack([one.cells(columns).astype(np.int8) for one in marginals])
    levels = np.concatenate([np.arange(starts[j], starts[j + 1] - 2) for j in varied])
    together, block = np.zeros((len(levels), starts[-1])), max(1, BLOCK_CELLS // starts[-1])
    for first in range(0, len(cells), block):
        part = cells[first : first + block] + starts[:-1]
        one_hot = np.zeros((len(part), starts[-1]), dtype=np.float32)
        np.put_along_axis(one_hot, part, 1, axis=1)
        together += one_hot[:, levels].T @ one_hot

    shares = np.concatenate([one.shares for one in marginals])
    expected = np.outer(shares[levels], shares) * len(patients)
    is_missed = (expected >= EXPECTED) & (together <= HARDLY_ANY * expected) & (owner[levels, None] != owner)
    missed: dict[int, dict[str, list[tuple[int, int]]]] = {j: {} for j in varied}
    for row, cell in np.argwhere(is_missed).tolist():
        j, other = owner[levels[row]], owner[cell]
        missed[j].setdefault(marginals[other].name, []).append((levels[row] - starts[j], cell - starts[other]))
    return tuple(Gaps.model_validate({"name": marginals[j].name, "missed": missed[j]}) for j in varied)


def categories_of(name: str, study: Study, profile: Profile) -> tuple[Feature, Sequence[str] | Sequence[float]]:
    """A feature and its commonest categories. Raises InputError if it has none to vary."""
    pairs = zip(study.features, profile.marginals, strict=True)
    usable = {name_key(one.name): (one, marginal) for one, marginal in pairs if _has_categories(marginal)}
    if name_key(name) not in usable:
        raise InputError(
            f"{setting('vary')} needs a feature with two or more categories, or with at most {FEW_VALUES} values, and "
            f"{quoted(name)} is not one. This model has: {', '.join(one.name for one, _ in usable.values()) or 'none'}."
        )
    feature, marginal = usable[name_key(name)]
    return feature, marginal.labels or marginal.numbers


def variants(patients: Patients, name: str, study: Study, profile: Profile, gaps: Sequence[Gaps]) -> Variants:
    feature, levels = categories_of(name, study, profile)
    copies = patients.take(np.repeat(np.arange(len(patients)), len(levels)))
    choice, own = np.tile(np.arange(len(levels)), len(patients)), copies.features[feature.name]
    copies = replace(copies, features=copies.features.assign(**{feature.name: replaced(own, levels, choice)}))
    is_actual = own.to_numpy(dtype=object) == np.array(levels, dtype=object)[choice]
    words = [feature.in_words(level) for level in levels] * len(patients)
    findings = unsupported(Columns.of(copies.features), feature.name, profile, gaps)
    return Variants(copies, feature.name, words, is_actual.tolist(), tuple(one for one in findings if one.rows.any()))


def _has_categories(marginal: Marginal) -> bool:
    return not marginal.binned and len(marginal.labels or marginal.numbers) > 1


def unsupported(columns: Columns, name: str, profile: Profile, gaps: Sequence[Gaps]) -> Iterator[Finding]:
    """Where training had few patients with this value of one feature, or hardly any with it and the other values."""
    marginals = {marginal.name: marginal for marginal in profile.marginals}
    cells = marginals[name].cells(columns)
    counts = np.append(np.rint(np.array(marginals[name].shares[:-2]) * profile.patients), [0, 0])
    is_rare = counts[cells] < FEWEST_SHOWN
    yield Finding(is_rare, f"Few training patients had this {name}.", concern=Concern.RARE, columns=(name,))
    listed = next((one for one in gaps if one.name == name), None)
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
