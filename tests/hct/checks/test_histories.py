"""Damage to a history that only its values show, however the columns are named and coded."""

import numpy as np
import pandas as pd
import pytest

from hct.cohort.frames import as_main_outcome
from hct.cohort.parsing import Table, parse_external
from hct.errors import InputError
from hct.synthetic import TRUE_FEATURES, history_table
from tests.courses import cohort_of

SOUND = history_table(800, seed=0)
OWN = SOUND[["ID", *TRUE_FEATURES]].assign(
    last=SOUND.intxsurv, vital=SOUND.dead.map({1: "D", 0: "A"}), when=SOUND.intxrel, recur=SOUND.rel + 1
)
STATED = {"history": {"death": "last:vital=D/A", "relapse": "when:recur=2/1"}, "time_unit": "months"}


@pytest.mark.parametrize("swapped", [{"vital": OWN.vital.map({"D": "A", "A": "D"})}, {"recur": 3 - OWN.recur}])
def test_a_flag_with_stated_codes_may_point_the_other_way_too(swapped):
    study = cohort_of(OWN, **STATED).study
    with pytest.raises(InputError, match="points the other way"):
        cohort_of(OWN.assign(**swapped), **STATED)
    with pytest.raises(InputError, match="points the other way"):
        parse_external(Table.from_frame(OWN.assign(**swapped)), study)


def test_an_event_that_is_unknown_for_those_who_died_without_it_is_not_learned_from():
    with pytest.raises(InputError, match="'recur': relapse is unknown for"):
        cohort_of(OWN.assign(recur=OWN.recur.mask(SOUND.trm == 1)), **STATED)


def test_a_flag_that_is_blank_for_all_without_the_event_is_named():
    with pytest.raises(InputError, match="'recur': nobody is known to be free"):
        cohort_of(OWN.assign(recur=OWN.recur.where(SOUND.rel == 1)), "relapse", landmarks=(), **STATED)


def test_the_advice_on_negative_times_does_not_drop_those_with_the_event():
    damaged = OWN.assign(when=OWN.when.mask((SOUND.rel == 1) & (SOUND.ID % 4 == 0), -9))
    with pytest.raises(InputError, match="missing='when=-9'"):
        cohort_of(damaged, "relapse", **STATED)
    with pytest.raises(InputError, match="have no time for it"):
        cohort_of(damaged, "relapse", missing="when=-9", **STATED)


def test_a_score_is_not_given_for_events_after_death():
    X, y = OWN[list(TRUE_FEATURES)], pd.DataFrame({"event": SOUND.dead, "duration": SOUND.intxsurv})
    onsets = np.where(SOUND.rel == 1, SOUND.intxrel, np.inf)
    study = cohort_of(OWN, **STATED).study
    as_main_outcome(y, X, pd.DataFrame({"relapse": onsets}), study)
    with pytest.raises(InputError, match="after death"):
        as_main_outcome(y, X, pd.DataFrame({"relapse": onsets + 3}), study)
