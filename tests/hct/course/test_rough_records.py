"""The course of patients whose records are rounded, or lag behind their follow-up."""

import numpy as np
import pytest

from hct.cohort.parsing import Table
from hct.cohort.parsing.cohorts import parse_held_back
from hct.errors import InputError
from hct.metrics import aalen_johansen
from tests.courses import cohort_of, slim_history, trained, transplants
from tests.messages import naming

TABLE = slim_history(2_000, seed=0).drop(columns="trm")
HORIZONS = [6, 24, 60]


def rounded(rounding):
    return TABLE.assign(**{name: rounding(TABLE[name]) for name in TABLE if name.startswith("intx")})


def last_assessed_earlier(months):
    is_well = (TABLE.rel == 0) & (TABLE.dead == 0)
    return TABLE.assign(intxrel=TABLE.intxrel.mask(is_well, np.maximum(TABLE.intxrel - months, TABLE.intxrel / 2)))


@pytest.mark.parametrize("table", [rounded(np.floor), last_assessed_earlier(6)], ids=["completed months", "lag"])
def test_the_mean_curves_are_the_observed_ones(table):
    cohort = cohort_of(table, "os,relapse,nrm", horizons="6,24,60", landmarks=())
    oof = trained(cohort).oof
    for outcome in cohort.study.outcomes:
        observed = aalen_johansen(cohort.for_outcome(outcome)[0].outcomes, 1)(HORIZONS)
        predicted = oof[[f"{outcome.name}_{time}" for time in HORIZONS]].mean().to_numpy()
        assert (1 - predicted if outcome.is_survival else predicted) == pytest.approx(observed, abs=0.02)


def test_whole_years_are_too_coarse_for_a_course():
    with pytest.raises(InputError, match=r"rounded to 12 .* without"):
        trained(cohort_of(rounded(lambda months: 12 * np.ceil(months / 12)), horizons="24", landmarks="1y"))


def test_a_relapse_that_is_unknown_mostly_for_the_dead_is_refused():
    table = TABLE.assign(rel=TABLE.rel.mask((TABLE.dead == 1) & (TABLE.index % 3 == 0), 99))
    share = (table.rel[table.dead == 1] == 99).mean()
    with pytest.raises(InputError, match=naming("relapse", "unknown", f"{share:.0%}")):
        cohort_of(table, "dfs", landmarks=())


def test_a_small_part_of_the_same_cohort_is_not_taken_for_survivors():
    table = transplants(500, 0).assign(yr=lambda rows: 2010 + rows.index % 5)
    study = cohort_of(table, "dfs,all", test_where="yr>=2014").study
    assert len(parse_held_back(Table.from_frame(table), study)[1]) == 100


ONLY_ONSETS = TABLE.assign(intxrel=TABLE.intxrel.where(TABLE.rel == 1))


@pytest.mark.parametrize(
    ("table", "flag", "outcome"),
    [(TABLE, "dead", "death"), (TABLE, "rel", "relapse"), (ONLY_ONSETS, "rel", "relapse")],
    ids=["lost to follow-up", "blank for no", "blank for no, among onsets"],
)
def test_a_flag_may_be_unknown_at_random_but_not_for_those_without_the_event(table, flag, outcome):
    some = table.index % 2 == 0
    assert len(cohort_of(table.assign(**{flag: table[flag].mask(some)}), outcome, landmarks=())) == 1_000
    with pytest.raises(InputError, match=naming(f"'{flag}'", "unknown", "too high")):
        cohort_of(table.assign(**{flag: table[flag].mask(some & (table[flag] == 0))}), outcome, landmarks=())


def test_onsets_in_a_larger_unit_are_refused_beside_a_flag_too():
    with pytest.raises(InputError, match=r"'intxrel'.* another unit"):
        cohort_of(ONLY_ONSETS.assign(intxrel=ONLY_ONSETS.intxrel / 12), "relapse", landmarks=())
