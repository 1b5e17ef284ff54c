"""Patients, their outcomes, and the description of their study."""

from hct.cohort.outcomes import Outcomes
from hct.cohort.patients import Cohort, Patients
from hct.cohort.study import Feature, Horizon, Study

__all__ = ["Cohort", "Feature", "Horizon", "Outcomes", "Patients", "Study"]
