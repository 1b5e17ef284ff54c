"""How good a cohort's predictions are, overall and for each group, with intervals."""

from hct.evaluation.accuracy import integrated_brier
from hct.evaluation.comparing import paired_difference
from hct.evaluation.curves import calibration_bins, decision_curve
from hct.evaluation.observed import group_test, observed_risk
from hct.evaluation.records import (
    AtHorizon,
    CalibrationBin,
    Comparison,
    Estimate,
    Evaluation,
    Gap,
    GroupPerformance,
    NetBenefit,
    PairedDifference,
    Performance,
)
from hct.evaluation.summary import evaluate, evaluation_times
from hct.metrics import GroupTest

__all__ = [
    "AtHorizon",
    "CalibrationBin",
    "Comparison",
    "Estimate",
    "Evaluation",
    "Gap",
    "GroupPerformance",
    "GroupTest",
    "NetBenefit",
    "PairedDifference",
    "Performance",
    "calibration_bins",
    "decision_curve",
    "evaluate",
    "evaluation_times",
    "group_test",
    "integrated_brier",
    "observed_risk",
    "paired_difference",
]
