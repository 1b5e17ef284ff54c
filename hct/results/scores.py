"""The contents of `scores.json`. It holds no ID and no patient's row."""

from hct.cohort import Horizon
from hct.evaluation.centres import CentreComparison
from hct.evaluation.records import Comparison, Estimate, Evaluation, GroupPerformance
from hct.inspection.importance import Importance
from hct.inspection.values import ValueImportance
from hct.members.targets import Role
from hct.options import Method
from hct.record import Record


class GroupScore(Record):
    patients: int
    events: int
    concordance: float | None
    pooled: bool  # too few events to stand alone in the score

    @staticmethod
    def of(group: GroupPerformance) -> "GroupScore":
        concordance = group.concordance.value if group.concordance else None
        return GroupScore(patients=group.patients, events=group.events, concordance=concordance, pooled=group.pooled)


class MemberScore(Record):
    learner: str
    target: str
    role: Role
    score: float | None  # of this member's out-of-fold predictions alone, used as the risk
    weight: float  # within its blend; for a direct risk, its standard deviation as a share of the final risk's
    seconds: float  # of all its fits
    fits: int
    size: str  # what the training rows of its first fit led to


class Rival(Record):
    """Another model on the same patients. Each gain has a paired interval; above 0, the updated prognosis is better."""

    evaluation: Evaluation
    concordance_gain: Estimate | None
    brier_gain: Estimate | None  # the fall in the integrated Brier score


class LandmarkScores(Record):
    """One cause at one landmark, among the patients who were still followed and free of the outcome then.

    All times are counted from the transplant, and only the horizons after the landmark are judged.
    """

    landmark: Horizon
    updated: Evaluation  # of the prognosis that knows the history up to the landmark
    day_0: Rival  # the day-0 model, given only that the patient has reached the landmark
    cox: Rival | None  # a Cox model of the patients at a landmark, with each event so far and each last result
    histories: tuple[GroupPerformance, ...]  # named in words: all with each event so far, and then the others
    after_event: dict[str, GroupPerformance]  # by an event's name: all who have had it, whatever else they have had
    unmeasured: Rival | None = None  # with measurements: the same model without them
    values: tuple[ValueImportance, ...] = ()  # what is lost without each measured value, the most first


class OutcomeScores(Record):
    """One of several outcomes in one cohort, on each day."""

    definition: str  # by the events of the history, as in "relapse or death", or "death, before relapse"
    evaluation: Evaluation  # at the transplant
    landmarks: tuple[LandmarkScores, ...]
    centres: tuple[CentreComparison, ...]  # by horizon


class CauseScores(Record):
    """The results for one of several competing causes. The keys mean what they do in `Scores`."""

    events: int
    score: float | None
    concordance: float | None
    comparisons: dict[str, Comparison]
    importances: tuple[Importance, ...]
    cross_validation: Evaluation
    outside_validation: Evaluation | None
    landmarks: tuple[LandmarkScores, ...] = ()
    outside_landmarks: tuple[LandmarkScores, ...] = ()


class Scores(Record):
    """The results of cross-validation, and of external validation on a test file with outcomes.

    With competing events all but `causes` and `members` are about the first cause.
    """

    synthetic: bool
    score: float | None  # the mean of the groups' concordances minus their standard deviation
    concordance: float | None  # pooled
    patients: int
    events: int
    left_out: int  # rows whose time or event is unknown
    unused_columns: tuple[str, ...]
    folds: int
    horizons: tuple[float, ...]
    groups: dict[str, GroupScore]
    members: dict[str, MemberScore]
    combiner: Method
    formula_score: float | None  # of the same blends through the risk formula
    libraries: dict[str, float | None]  # each learner's solo score: the formula on its event and timing members
    importances: tuple[Importance, ...]
    cross_validation: Evaluation
    outside_validation: Evaluation | None
    condition: str = ""  # on which every figure is conditional, as in "among those alive at 12 months"
    outside_unanswered: int = 0  # patients left out of the external validation: the model cannot speak for them
    comparisons: dict[str, Comparison] = {}  # with established scores, in cross-validation
    landmarks: tuple[LandmarkScores, ...] = ()  # cross-fitted
    outside_landmarks: tuple[LandmarkScores, ...] = ()
    causes: dict[str, CauseScores] = {}  # by name, with competing events
    outcomes: dict[str, OutcomeScores] = {}  # by name, with several outcomes; cross-fitted
    outside_outcomes: dict[str, OutcomeScores] = {}
