"""Concordance, and estimates of what happened to a cohort. A higher risk always means an earlier event."""

from hct.metrics.aalen_johansen import aalen_johansen
from hct.metrics.group_tests import GroupTest, gray, log_rank
from hct.metrics.kaplan_meier import kaplan_meier
from hct.metrics.pairs import concordance
from hct.metrics.stratified import MIN_EVENTS, strata, stratified_score

__all__ = [
    "MIN_EVENTS",
    "GroupTest",
    "aalen_johansen",
    "concordance",
    "gray",
    "kaplan_meier",
    "log_rank",
    "strata",
    "stratified_score",
]
