"""What a run trains: the track of day 0 and, with landmarks, those of the later days. All go through the same steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hct.arrays import Ints
from hct.cohort import Cohort
from hct.cohort.landmarks import DAY, Course, describe_course, later_rows
from hct.ensemble import CrossFitted, Ensemble, OutOfFold
from hct.members import Member
from hct.members.fits import Fits
from hct.members.fitting import Fit, FitKey, FitResult, FoldData, fit_seed, prepare_fold
from hct.presets import Spec
from hct.stages import Predictor, Stage, model_path
from hct.threads import each


@dataclass(frozen=True)
class Track:
    """Rows, their folds, and the members that learn from them."""

    rows: Cohort
    folds: Ints
    members: Sequence[Member]
    spec: Spec
    course: Course | None = None

    @property
    def parts(self) -> int:
        """A refit on all rows counts as one more fold, which holds no patient out."""
        return int(self.folds.max()) + 1 + self.spec.refit

    def repeats(self, member: Member) -> int:
        return self.spec.repeats * member.repeats

    def data(self) -> list[FoldData]:
        return each(lambda fold: prepare_fold(self.rows, self.folds, fold, self.spec.seed), range(self.parts))

    def fits(self, offset: int = 0) -> list[Fit]:
        return [
            Fit(
                key=FitKey(member.name, repeat, fold),
                member=member,
                seed=fit_seed(self.spec.seed, member.name, repeat, fold),
                cost=member.cost(int((self.folds != fold).sum()), len(self.rows.study.features)),
                offset=offset,
            )
            for member in self.members
            for repeat in range(self.repeats(member))
            for fold in range(self.parts)
        ]

    def finish(self, data: Sequence[FoldData], results: Mapping[FitKey, FitResult]) -> "Trained":
        fits, features = Fits(self.members, self.folds, data, results), self.rows.patients.features
        context = (
            {name: features[name].to_numpy() for name in self.course.context if DAY in features} if self.course else {}
        )
        oof = OutOfFold(self.rows, self.folds, fits.out_of_fold() | context, self.spec.seed, tuple(context))
        return Trained(self, fits, oof.cross_fit(self.members, self.spec.combiner))


@dataclass(frozen=True)
class Trained:
    track: Track
    fits: Fits
    cross_fitted: CrossFitted

    def final(self) -> Predictor:
        """For new patients."""
        parts = range(self.track.parts)
        return self._predictor(self.cross_fitted.final, parts[-1:] if self.track.spec.refit else parts)

    def without(self, fold: int) -> Predictor:
        """For the patients of a fold: nothing in it was learned from them."""
        return self._predictor(self.cross_fitted.by_fold[fold], [fold])

    def _predictor(self, ensemble: Ensemble, folds: Sequence[int]) -> Predictor:
        """A Cox member stays even without weight, so that later cohorts can be compared with it."""
        kept = [one for one in self.track.members if one.name in ensemble.members or one.learner == "cox"]
        stage = Stage(
            members=tuple(member.spelled_out() for member in kept),
            repeats={member.name: self.track.repeats(member) for member in kept},
            encoders=tuple(self.fits.data[fold].encoder for fold in folds),
            ensemble=ensemble,
            course=self.track.course,
        )
        models = {
            model_path(member, repeat, place): self.fits.results[FitKey(member.name, repeat, folds[place])].model
            for member, repeat, place in stage.fits()
        }
        return Predictor(stage, models)


def plan_tracks(cohort: Cohort, spec: Spec, folds: Ints) -> list[Track]:
    """Day 0; then the model of all later days; then a landmark Cox model for each landmark."""
    tracks = [Track(cohort, folds, spec.members, spec)]
    if not cohort.study.landmarks:
        return tracks
    course, rng = describe_course(cohort), np.random.default_rng(spec.seed)
    spec = spec.model_copy(update={"repeats": 1, "combiner": "stacker"})

    def add(rows: Cohort, members: Sequence[Member]) -> None:
        learnable = [one for one in members if _is_in_every_part(rows, folds[rows.patient], one.cause)]
        tracks.append(Track(rows, folds[rows.patient], learnable, spec, course))

    every_day, *at_landmarks = later_rows(cohort, course, rng)
    add(every_day, spec.updating)
    for number, rows in enumerate(at_landmarks, 1):
        causes = sorted({member.cause for member in spec.updating})
        cox = [
            Member(name=f"landmark_{number}_cox_{cause}", learner="cox", target="cox", cause=cause) for cause in causes
        ]
        add(rows, cox)
    return tracks


def plan_fits(tracks: Sequence[Track]) -> tuple[Fit, ...]:
    """Every fit of a run. Their data are those of the tracks, one after another."""
    offsets = np.cumsum([0, *(track.parts for track in tracks)]).tolist()
    return tuple(fit for track, offset in zip(tracks, offsets, strict=False) for fit in track.fits(offset))


def _is_in_every_part(rows: Cohort, folds: Ints, cause: int) -> bool:
    """A competing cause that has become too rare gets the cohort's hazard."""
    return cause == 1 or len(np.unique(folds[rows.outcomes.cause == cause])) > min(2, folds.max())
