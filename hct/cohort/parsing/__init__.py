"""From a table of cells, as someone saved it, to validated patients."""

from hct.cohort.parsing.cohorts import parse_cohort, parse_external, parse_held_back, parse_patients
from hct.cohort.parsing.laboratory import with_measurements
from hct.cohort.parsing.matching import parse_folds, parse_scored
from hct.cohort.parsing.table import Table

__all__ = [
    "Table",
    "parse_cohort",
    "parse_external",
    "parse_folds",
    "parse_held_back",
    "parse_patients",
    "parse_scored",
    "with_measurements",
]
