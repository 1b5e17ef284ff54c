"""Course models with one quick member, and patients with a whole history."""

from functools import cache

import numpy as np

from hct.cohort.parsing import Table, parse_cohort, with_measurements
from hct.members import Member
from hct.options import MethodOptions, StudyOptions
from hct.presets import make_spec
from hct.synthetic import TRUE_FEATURES, history_table
from hct.training import train
from job.predicting import Model
from tests.studies import slim

COX = Member(name="cox", learner="cox", target="cox")


def slim_history(rows, seed, first_id=0):
    return slim(history_table(rows, seed, first_id))


def transplants(rows, seed):
    """`slim_history`, in which a third of acute GVHD is severe from its onset, and some have chronic GVHD."""
    table, rng = slim_history(rows, seed, first_id=seed * 10**6), np.random.default_rng(seed)
    is_severe = (table.agvhd24 == 1) & (rng.random(rows) < 0.35)
    chronic = np.where(rng.random(rows) < 0.4, 3 + rng.exponential(5, rows), np.inf)
    return table.assign(
        agvhd34=is_severe.astype(int),
        intxagvhd34=table.intxagvhd24.where(is_severe, table.intxsurv),
        cgvhd=(chronic < table.intxsurv).astype(int),
        intxcgvhd=np.minimum(chronic, table.intxsurv),
    )


def cohort_of(table, outcome="death", measurements=None, **options):
    options = {"features": TRUE_FEATURES, "outcome": outcome, "landmarks": "100d,1y"} | options
    laboratory = None if measurements is None else Table.from_frame(measurements, "the measurements")
    return parse_cohort(with_measurements(Table.from_frame(table), laboratory, "ID"), StudyOptions(**options))


def trained(cohort, folds=2):
    spec = make_spec(MethodOptions(folds=folds)).model_copy(update={"members": (COX,)}).for_cohort(cohort)
    return train(cohort, spec, np.arange(len(cohort)) % folds)


def model_of(table, outcome="death", **options):
    return Model("", trained(cohort_of(table, outcome, **options)).bundle)


@cache
def every_outcome():
    return trained(cohort_of(transplants(2_000, 0), "all,cgvhd"))


def one_result_in_a_row(measurements):
    return measurements.melt(["ID", "time"], var_name="test", value_name="result")
