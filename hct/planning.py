"""What a run fits: the members of the main outcome and, for the course model, those that feed its other hazards."""

from collections.abc import Sequence
from dataclasses import dataclass

from hct.arrays import Ints
from hct.cohort import Cohort
from hct.course.describing import feeding_cohorts
from hct.members import Member
from hct.members.fitting import Fit, FitKey, FoldData, fit_seed, prepare_fold
from hct.presets import Spec
from hct.threads import each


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
    """Every fit of a run. Their data are those of `lesson_data`, one lesson after another."""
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


def lesson_data(lessons: Sequence[Lesson], spec: Spec, folds: Ints) -> list[list[FoldData]]:
    """By lesson and fold. The features are encoded once."""
    main = each(lambda fold: prepare_fold(lessons[0].cohort, folds, fold, spec.seed), range(parts_of(spec, folds)))
    others = (
        [data.with_outcomes(lesson.cohort.outcomes.take(folds != fold)) for fold, data in enumerate(main)]
        for lesson in lessons[1:]
    )
    return [main, *others]
