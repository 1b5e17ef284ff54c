"""A file's bytes, read as training reads them."""

from hct.cohort.parsing import parse_cohort, parse_patients
from hct.cohort.parsing.columns import expected_columns
from hct.options import StudyOptions
from job.tables import decode_dictionary, decode_table
from tests.studies import COLUMNS


def cohort_in(data, dictionary=None, **options):
    options = StudyOptions(**COLUMNS | options)
    table = decode_table(data, "t", expected_columns(options))
    if dictionary:
        table = table.described_by(decode_dictionary(dictionary, "d"))
    return parse_cohort(table, options)


def features_in(data, study):
    """Those of a later table."""
    return parse_patients(decode_table(data, "t", study.columns), study).features
