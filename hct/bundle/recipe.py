"""What a bundle stores as JSON, and which kind of model that makes."""

from collections import Counter
from collections.abc import Collection

from hct.cohort import Cohort, Study
from hct.ensemble import Ensemble
from hct.ensemble.combiner import Combiner
from hct.ensemble.formula import Formula
from hct.formats.later_days import LaterDaysModel, LaterStage
from hct.members.encoding import FEW_PATIENTS
from hct.models.course import Course
from hct.models.landmark_cox import LandmarkCox
from hct.models.members import MemberFits, Members, model_path
from hct.models.trained import CourseModel, DirectModel, TrainedModel
from hct.screening.cautions import Screen
from hct.screening.drift import Profile
from hct.screening.overlap import Fingerprint
from hct.screening.varying import Gaps


class Recipe(MemberFits):
    """All that a model holds but its members' fitted models."""

    study: Study
    synthetic: bool
    profile: Profile
    ensemble: Ensemble  # the direct model of the main outcome
    course: Course | None = None  # where there is one, it gives every answer
    landmark_cox: tuple[LandmarkCox, ...] = ()  # the course's rival on day 0 and on each landmark
    fingerprint: Fingerprint | None = None  # format 1 has none
    gaps: tuple[Gaps, ...] = ()
    suspect_codes: tuple[tuple[str, str], ...] = ()  # a column, and an undeclared code of it that may mean unknown
    later: tuple[LaterStage, ...] = ()  # only format 3 has these
    parent: str | None = None  # the run that this model is a recalibration of

    @property
    def paths(self) -> list[str]:
        """Of the fitted models."""
        return [model_path(*fit) for stage in self._stages for fit in stage.fits()]

    @property
    def members_with_weight(self) -> set[str]:
        """In the main outcome."""
        return {name for stage in self._stages for name in stage.ensemble.members}

    @property
    def _stages(self) -> "tuple[Recipe | LaterStage, ...]":
        return (self, *self.later)

    def model(self, members: Members, screen: Screen) -> TrainedModel:
        if self.course:
            return CourseModel(members, self.course, self.study, self.landmark_cox)
        direct = DirectModel(members, self.ensemble)
        if self.later:
            return LaterDaysModel.of(direct, self.later, self.study, screen)
        return direct


def recipe_of(
    cohort: Cohort,
    members: MemberFits,
    ensemble: Ensemble,
    course: Course | None,
    rivals: tuple[LandmarkCox, ...],
    profile: Profile,
    fingerprint: Fingerprint,
    gaps: tuple[Gaps, ...],
) -> Recipe:
    """The recipe of a trained model. People share it, so it names no group that only a few patients are in."""
    common = {name for name, count in Counter(cohort.patients.groups).items() if count >= FEW_PATIENTS}
    causes = tuple(
        cause.model_copy(update={"combiner": _naming_only(common, cause.combiner)}) if cause else None
        for cause in ensemble.causes
    )
    if course:
        combiners = tuple(_naming_only(common, combiner) for combiner in course.combiners)
        course = course.model_copy(update={"combiners": combiners})
    return Recipe(
        **dict(members),
        study=cohort.study,
        synthetic=cohort.synthetic,
        profile=profile,
        ensemble=ensemble.model_copy(update={"causes": causes}),
        course=course,
        landmark_cox=rivals,
        fingerprint=fingerprint,
        gaps=gaps,
        suspect_codes=tuple((one.column, one.code) for one in cohort.suspect_codes if one.patients >= FEW_PATIENTS),
    )


def _naming_only(groups: Collection[str], combiner: Combiner) -> Combiner:
    if not isinstance(combiner.join, Formula):
        return combiner
    by_group = {name: share for name, share in combiner.join.by_group.items() if name in groups}
    return combiner.model_copy(update={"join": combiner.join.model_copy(update={"by_group": by_group})})
