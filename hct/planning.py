"""What a run fits: the members of the main outcome and, for the course model, those that feed its other hazards."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from hct.arrays import Ints
from hct.cohort import Cohort
from hct.course.describing import feeding_cohorts
from hct.members import Member
from hct.members.fitting import Fit, FitKey, FoldData, fit_seed, prepare_fold
from hct.presets import Spec


@dataclass(frozen=True)
class Lesson:
    """Some members, and the outcomes that they learn. All of a run's have the same patients and folds."""

    cohort: Cohort
    members: Sequence[Member]


def plan_lessons(cohort: Cohort, spec: Spec) -> list[Lesson]:
    """The main outcome's comes first."""
    others = feeding_cohorts(cohort) if spec.feeding else []
    return [Lesson(cohort, spec.members), *(Lesson(*pair) for pair in zip(others, spec.feeding, strict=True))]


def parts_of(spec: Spec, folds: Ints) -> int:
    """A refit on all rows counts as one more fold, which holds no patient out."""
    return int(folds.max()) + 1 + spec.refit


def plan_fits(cohort: Cohort, spec: Spec, folds: Ints) -> tuple[Fit, ...]:
    """Every fit of a run. Their data are those of `FoldsInPreparation`, one lesson after another."""
    parts = parts_of(spec, folds)
    return tuple(
        Fit(
            key=FitKey(member.name, repeat, fold),
            member=member,
            seed=fit_seed(spec.seed, member.name, repeat, fold),
            cost=member.cost(int((folds != fold).sum()), len(cohort.study.features)),
            offset=lesson * parts,
        )
        for lesson, members in enumerate((spec.members, *spec.feeding))
        for member in members
        for repeat in range(spec.repeats * member.repeats)
        for fold in range(parts)
    )


class FoldsInPreparation(Sequence[FoldData]):
    """Every fit's data, by its `place`. The folds are encoded in `threads`, and asking for one waits for it alone.

    All lessons share the encoded features.
    """

    def __init__(self, lessons: Sequence[Lesson], spec: Spec, folds: Ints, threads: Executor) -> None:
        self._lessons = lessons
        self._folds = folds
        self._parts = parts_of(spec, folds)
        # The longest fits are begun first, and they are those that hold the fewest patients out.
        in_turn = np.argsort(np.bincount(folds, minlength=self._parts), kind="stable").tolist()
        self._encoded = {
            fold: threads.submit(prepare_fold, lessons[0].cohort, folds, fold, spec.seed) for fold in in_turn
        }

    def __len__(self) -> int:
        return len(self._lessons) * self._parts

    def __getitem__(self, place: int) -> FoldData:  # type: ignore[override]
        lesson, fold = divmod(place, self._parts)
        data = self._encoded[fold].result()
        if lesson == 0:
            return data
        return data.with_outcomes(self._lessons[lesson].cohort.outcomes.take(self._folds != fold))

    def by_lesson(self) -> list[list[FoldData]]:
        """And then by fold."""
        data = [self[place] for place in range(len(self))]
        return [data[first : first + self._parts] for first in range(0, len(data), self._parts)]
