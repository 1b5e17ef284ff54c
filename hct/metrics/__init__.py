"""Concordance, and estimates of what happened to a cohort. A higher risk always means an earlier event."""

from hct.metrics.aalen_johansen import aalen_johansen
from hct.metrics.kaplan_meier import kaplan_meier
from hct.metrics.pairs import concordance
from hct.metrics.stratified import MIN_EVENTS, strata, stratified_score

__all__ = ["MIN_EVENTS", "aalen_johansen", "concordance", "kaplan_meier", "strata", "stratified_score"]
