"""The course learns from the very events that the outcomes count."""

import numpy as np
import pytest

from hct.course.describing import describe_states
from hct.course.paths import Paths
from hct.synthetic import history_table
from tests.courses import cohort_of

TABLE = history_table(1_000, seed=0).drop(columns="trm")
IS_CHOSEN = (TABLE.rel == 1) & (TABLE.index % 3 == 0)


def found_at_death():
    table = TABLE.assign(intxrel=TABLE.intxrel.mask(IS_CHOSEN & (TABLE.dead == 1), TABLE.intxsurv))
    return table.assign(intxrel=table.intxrel.round(1))


def after_the_last_contact():
    is_late = (TABLE.rel == 0) & (TABLE.dead == 0) & (TABLE.index % 20 == 0)
    return TABLE.assign(rel=TABLE.rel | is_late, intxrel=TABLE.intxrel + 2 * is_late)


@pytest.mark.parametrize("table", [found_at_death(), after_the_last_contact()], ids=["rounded", "late"])
def test_each_recorded_relapse_is_a_transition(table):
    cohort = cohort_of(table, "os,relapse", landmarks=())
    states = describe_states(cohort, limit=1_000)
    paths = Paths.of(cohort, states)
    learned = [paths.at_risk(one).is_event for one in states.transitions if one.event == "relapse"]
    assert np.concatenate(learned).sum() == table.rel.sum()


def test_an_event_that_two_others_imply_comes_by_the_earlier_of_them():
    """The two come within half a day of each other, in either order."""
    onset = np.where(TABLE.index % 3 == 0, TABLE.intxsurv / 3, np.nan)
    apart = np.where(TABLE.index % 2, 0.01, -0.01)
    has_one = TABLE.index % 4 > 0
    has_other = TABLE.index % 5 > 0
    table = TABLE.assign(either=onset - 0.01, one=np.where(has_one, onset, np.nan))
    table = table.assign(other=np.where(has_other, onset + apart, np.nan))
    table = table[table.intxsurv > 0.5]
    history = {name: name for name in ("either", "one", "other")}
    cohort = cohort_of(table, "os,any=either+one+other+death", landmarks=(), history=history)
    paths = Paths.of(cohort, describe_states(cohort, limit=1_000))
    assert (paths.onsets["either"] <= np.minimum(paths.onsets["one"], paths.onsets["other"])).all()
