"""What an evaluation reports. None always means that the data do not define the value."""

from hct.record import Record


class Estimate(Record):
    """A value and its 95% interval. Both ends are None when too few patients inform one."""

    value: float
    low: float | None
    high: float | None

    @property
    def complement(self) -> "Estimate":
        """Of a risk: the chance of being free of the event."""
        low, high = (None if end is None else 1 - end for end in (self.high, self.low))
        return Estimate(value=1 - self.value, low=low, high=high)


class AtHorizon(Record):
    """The quality of the predicted risk of an event by one horizon."""

    horizon: float
    events: int | None = None  # by the horizon. Formats 1 to 3 lack it
    auc: Estimate | None
    brier: Estimate | None
    observed: Estimate | None  # 1 - Kaplan-Meier, or Aalen-Johansen for one of several causes
    expected: Estimate  # the mean predicted risk
    observed_over_expected: Estimate | None
    calibration_slope: Estimate | None


class Performance(Record):
    """Every metric on one set of patients."""

    patients: int
    events: int
    concordance: Estimate | None  # Harrell's
    uno_concordance: Estimate | None
    integrated_brier: Estimate | None
    horizons: tuple[AtHorizon, ...]


class GroupPerformance(Performance):
    """One group's own metrics, whether or not the headline score pools it with others."""

    name: str
    pooled: bool  # too few events to stand alone in the score, or to be named worst or best
    stratum: int  # groups with the same number count as one in the score
    unknown: bool = False  # these are the patients whose group is not known, and they are never named worst or best


class Gap(Record):
    """One group's concordance minus another's, with that pair's interval, widened for having picked it among all."""

    worst: str
    best: str
    difference: Estimate
    beyond_noise: bool  # the interval excludes 0


class PairedDifference(Record):
    """One risk's figures minus a baseline's, on the same patients. Positive means better than the baseline."""

    baseline_concordance: float | None
    baseline_score: float | None
    concordance: Estimate | None  # pooled
    score: Estimate | None  # stratified


class Comparison(Record):
    """The ensemble against an established score that was turned into a model of the same training patients."""

    concordance: Estimate | None  # the established score's own, pooled
    gain: Estimate | None  # the ensemble's pooled concordance minus that
    unknown: int  # patients without the score, who count as one more category of it
    gain_where_known: Estimate | None  # the gain among the other patients


class Evaluation(Record):
    """All that is measured on one cohort. It holds no patient's row."""

    score: Estimate | None  # stratified
    overall: Performance
    groups: tuple[GroupPerformance, ...]  # in order of name
    gap: Gap | None  # between the best and the worst group; None with fewer than two that can be compared
    clearest_gap: Gap | None = None  # another pair that differs beyond noise, where the best and the worst do not
    subgroups: dict[str, tuple[GroupPerformance, ...]] = {}  # by column
    gain_over_cox: PairedDifference | None
    comparisons: dict[str, Comparison] = {}  # by the established score's column
    brier_span: tuple[float, float] | None  # the times that the integrated Brier score covers
    uno_until: float  # Uno's concordance counts the events before this time

    @property
    def stratum_count(self) -> int:
        """With only one, the score is just the concordance, and says nothing about equity."""
        return len({group.stratum for group in self.groups})


class CalibrationBin(Record):
    """Patients of similar predicted risk, and the risk observed among them."""

    patients: int
    events: int  # by the horizon
    expected: float
    observed: Estimate | None


class NetBenefit(Record):
    """True positives per patient, less false positives weighted by the threshold's odds. Treating nobody gives 0."""

    threshold: float
    treated: int  # patients whose predicted risk reaches the threshold
    model: float | None
    treat_all: float | None
