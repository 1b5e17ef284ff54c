"""Which patients a model can speak for, and why a prediction is doubtful or absent.

Each patient is judged alone, against what the bundle knows of the training cohort. A reason never quotes a patient's
value, so that it can go into a log.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Ints, Texts
from hct.cohort import Cohort, Feature, Patients, Study
from hct.cohort.features import Columns
from hct.cohort.spelling import name_key, quoted
from hct.errors import InputError, setting
from hct.members.averaging import Unknown
from hct.members.encoding import FEW_PATIENTS, Encoder, nearest
from hct.options import KindOptions
from hct.screening.drift import Marginal, Profile
from hct.screening.ranges import Limits, limits_of

Kind = Literal["quantity", "category", "undeclared"]


class Concern(Enum):
    """What a finding is about, for a reader who is told in other words than a table's owner."""

    BLANK = auto()
    RARE = auto()
    UNLEARNED = auto()
    IMPOSSIBLE = auto()
    FAR = auto()
    BEYOND = auto()
    BETWEEN = auto()
    OUTSIDE_COHORT = auto()
    RARE_PAIR = auto()
    UNCHECKED_PAIRS = auto()


@dataclass(frozen=True)
class Finding:
    """One reason for caution, and the patients to whom it applies."""

    rows: Bools
    reason: str  # a whole sentence
    refuses: bool = False  # whether these patients get no prediction
    concern: Concern | None = None  # None only if the reason names no column and no option
    columns: tuple[str, ...] = ()  # the features that it is about


@dataclass(frozen=True)
class Screening:
    """Some patients' features as the models are to see them, and what is doubtful about them."""

    features: pd.DataFrame  # an unseen point of a scale has become the nearest that was seen
    unknown: tuple[Unknown, ...]  # the values to average over
    findings: tuple[Finding, ...]

    def applied_to(self, patients: Patients) -> Patients:
        """The patients who were screened, as the models are to see them."""
        return patients if self.features is patients.features else replace(patients, features=self.features)

    @cached_property
    def answered(self) -> Bools:
        answered = np.ones(len(self.features), dtype=bool)
        for finding in self.findings:
            if finding.refuses:
                answered &= ~finding.rows
        return answered

    @cached_property
    def reasons(self) -> tuple[Finding, ...]:
        """The findings worth telling. A patient without a prediction is told only why there is none."""
        reasons = []
        for finding in self.findings:
            rows = finding.rows if finding.refuses else finding.rows & self.answered
            if rows.any():
                reasons.append(replace(finding, rows=rows))
        return tuple(reasons)

    @cached_property
    def cautions(self) -> Texts:
        """Each patient's reasons in words, or None."""
        cautions = np.where(self.answered, "", " No prediction.").astype(object)
        for finding in self.reasons:
            cautions[finding.rows] += f" {finding.reason}"
        return np.array([text[1:] or None for text in cautions], dtype=object)


@dataclass(frozen=True)
class _Column:
    """What training saw of one feature."""

    marginal: Marginal
    kind: Kind
    labels: frozenset[str]  # those that the models have learned
    knows_blanks: bool
    limits: Limits | None


@dataclass(frozen=True)
class _Judged:
    """Some patients' values of one feature, as the model sees them."""

    is_blank: Bools
    is_new: Bools  # a category that the models have not learned
    findings: tuple[Finding, ...] = ()
    moved: Floats | None = None  # the values, if some have become the nearest that training saw


class Screen:
    """Judges patients by a training cohort. Raises InputError if `kinds` contradicts how the model was trained."""

    def __init__(self, study: Study, profile: Profile, encoders: Sequence[Encoder], kinds: KindOptions) -> None:
        labels: dict[str, frozenset[str]] = {feature.name: frozenset() for feature in study.features}
        for encoder in encoders:
            for column in encoder.labels:
                labels[column.name] |= set(column.levels)
        told = _told(study, kinds)
        self._columns = []
        for feature, marginal in zip(study.features, profile.marginals, strict=True):
            limits = limits_of(marginal)
            blanks = round(marginal.shares[-1] * profile.patients)
            kind = _kind(feature, told.get(feature.name))
            self._columns.append(_Column(marginal, kind, labels[feature.name], blanks >= FEW_PATIENTS, limits))
        conditions = " and ".join(study.where)
        self._outside_cohort = f"The model was trained only on patients with {conditions}, and this is not one."
        self._usually_known = sum(1 - marginal.shares[-1] for marginal in profile.marginals)

    def __call__(self, patients: Patients) -> Screening:
        features = patients.features
        findings: list[Finding] = []
        unknown = []
        moved = {}
        blanks = np.zeros(len(features))  # each patient's number
        lacking = np.zeros(len(features))  # the same, with the new categories
        for column in self._columns:
            marginal = column.marginal
            judged = _judge(column, patients.columns)
            findings += judged.findings
            if judged.moved is not None:
                moved[marginal.name] = judged.moved
            is_unlearned_blank = judged.is_blank & (not column.knows_blanks)
            is_averaged = judged.is_new | is_unlearned_blank
            if is_averaged.any():
                findings += _of_averaging(column, judged.is_new, is_unlearned_blank)
                if levels := marginal.labels or marginal.numbers:
                    shares = np.array(marginal.shares[:-2])
                    unknown.append(Unknown(marginal.name, is_averaged, levels, shares / shares.sum()))
            blanks += judged.is_blank
            lacking += judged.is_blank | judged.is_new
        findings += self._of_whole_row(blanks, lacking)
        if patients.outside_cohort is not None:
            findings.append(Finding(patients.outside_cohort, self._outside_cohort, concern=Concern.OUTSIDE_COHORT))
        found = tuple(finding for finding in findings if finding.rows.any())
        return Screening(features.assign(**moved) if moved else features, tuple(unknown), found)

    def _of_whole_row(self, blanks: Floats, lacking: Floats) -> Iterator[Finding]:
        """Where training patients lack many values too, a row is measured against what they usually have."""
        width = len(self._columns)
        too_few = (width - lacking < self._usually_known / 2) & ((lacking > 1) | (blanks == width))
        reason = "Most features are blank, or hold categories that training did not have."
        yield Finding(too_few, reason, refuses=True, concern=Concern.BLANK)
        yield Finding(blanks > width / 2, "More than half of the features are blank.", concern=Concern.BLANK)


def held_out_cautions(cohort: Cohort, folds: Ints, encoders: Sequence[Encoder]) -> Texts:
    """The `caution` of `oof.parquet`: where a patient has a category or code that the other folds lack."""
    features = cohort.patients.features
    columns = Columns.of(features)
    quantities = {feature.name for feature in cohort.study.features if feature.is_quantity}
    unseen = {name: np.zeros(len(cohort), dtype=bool) for name in features}
    for fold in range(folds.max() + 1):
        for column in encoders[fold].coded:
            if column.name not in quantities:
                unseen[column.name] |= (folds == fold) & column.unseen(columns)
    reason = "has a value that few or no patients of the other folds have."
    return Screening(features, (), tuple(Finding(rows, f"{name} {reason}") for name, rows in unseen.items())).cautions


def _judge(column: _Column, columns: Columns) -> _Judged:
    marginal = column.marginal
    if labels := columns.labels.get(marginal.name):
        is_new = labels.lookup([label not in column.labels for label in labels.categories], False)
        return _Judged(labels.codes < 0, is_new)
    values = columns.numbers[marginal.name]
    is_blank = np.isnan(values)
    seen = nearest(values, marginal.seen) if marginal.seen else values
    is_new = ~is_blank & ~np.isclose(seen, values, rtol=1e-6, atol=0)  # single precision is the same value
    findings = []
    if column.kind != "quantity" and not marginal.binned:
        is_rare = ~is_blank & ~is_new & ~np.isin(values, marginal.numbers)
        findings.append(_of(marginal.name, Concern.RARE, is_rare, "has a value that only a few training patients had."))
    if column.kind == "category":
        return _Judged(is_blank, is_new, tuple(findings))
    findings += _of_number(column, values, is_new)
    return _Judged(is_blank, np.zeros_like(is_new), tuple(findings), moved=seen if is_new.any() else None)


def _of(name: str, concern: Concern, rows: Bools, predicate: str, refuses: bool = False) -> Finding:
    return Finding(rows, f"{name} {predicate}", refuses, concern, (name,))


def _of_number(column: _Column, values: Floats, is_new: Bools) -> Iterator[Finding]:
    name = column.marginal.name
    limits = column.limits
    if limits is None:
        predicate = "is ignored, because hardly any training patient had a value."
        yield _of(name, Concern.UNLEARNED, ~np.isnan(values), predicate)
        return
    is_beyond = _outside(values, limits.usual)
    is_impossible = _outside(values, limits.possible)
    if not (is_new | is_beyond | is_impossible).any():
        return
    if column.kind == "undeclared":
        predicate = (
            "has a value that the model has not learned, and nobody said what kind of column it is. Give "
            f"{setting('as_number', name)} if it is a quantity, or {setting('as_label', name)} if it holds codes."
        )
        yield _of(name, Concern.UNLEARNED, is_new, predicate, refuses=True)
        return
    is_far = _outside(values, limits.plausible) & ~is_impossible
    advice = "Check its unit, and whether it is a code for unknown."
    yield _of(name, Concern.IMPOSSIBLE, is_impossible, f"has an impossible value. {advice}", refuses=True)
    yield _of(name, Concern.FAR, is_far, f"is far outside the training patients' range. {advice}", refuses=True)
    predicate = "is outside the training patients' range, and counts as the nearest value seen."
    yield _of(name, Concern.BEYOND, is_beyond, predicate)
    if not limits.is_year:
        predicate = "has a value that training did not, and counts as the nearest one seen."
        yield _of(name, Concern.BETWEEN, is_new & ~is_beyond, predicate)


def _of_averaging(column: _Column, new: Bools, blank: Bools) -> Iterator[Finding]:
    name = column.marginal.name
    over = "categories" if column.kind == "category" else "values"
    result = f"The prediction is the average over its {over}."
    yield _of(name, Concern.UNLEARNED, new, f"has a category that few or no training patients had. {result}")
    yield _of(name, Concern.BLANK, blank, f"is blank, as it was for few or no training patients. {result}")


def _outside(values: Floats, bounds: tuple[float, float]) -> Bools:
    low, high = bounds
    return (values < low) | (values > high)


def _told(study: Study, kinds: KindOptions) -> dict[str, Kind]:
    names = {name_key(feature.name): feature.name for feature in study.features}
    told: dict[str, Kind] = {}
    options: tuple[tuple[str, Kind], ...] = (("as_number", "quantity"), ("as_label", "category"))
    for option, kind in options:
        for name in getattr(kinds, option):
            if name_key(name) not in names:
                raise InputError(
                    f"{setting(option)} names {quoted(name)}, which is not one of the model's features: "
                    f"{', '.join(names.values())}."
                )
            if told.setdefault(names[name_key(name)], kind) != kind:
                raise InputError(f"{quoted(name)} is in both {setting('as_number')} and {setting('as_label')}.")
    return told


def _kind(feature: Feature, told: Kind | None) -> Kind:
    name = quoted(feature.name)
    if feature.kind == "label":
        if told == "quantity":
            raise InputError(f"The model learned {name} as a category. Leave it out of {setting('as_number')}.")
        return "category"
    if told == "category" and feature.is_quantity:
        raise InputError(
            f"The model learned {name} as a quantity. If it holds codes, train again with "
            f"{setting('as_label', feature.name)}."
        )
    return told or ("quantity" if feature.is_quantity else "undeclared")
