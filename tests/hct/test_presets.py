from dataclasses import replace

import numpy as np
import pytest

from hct.cohort import Outcomes
from hct.options import MethodOptions
from hct.presets import make_spec
from hct.synthetic import synthetic_table
from tests.messages import mentions
from tests.training import cohort_of

SMALL = {"cox", "additive", "forest", "xgboost_cox"}
COHORT = cohort_of(synthetic_table(100, seed=0))


def chosen(*events, causes=(), **options):
    """The spec for a cohort with these numbers of events. Only the outcomes may decide, so only they are changed."""
    cause = np.repeat(np.arange(1 + len(events)), (50, *events))
    outcomes, study = (
        Outcomes(np.ones(len(cause)), cause > 0, cause),
        COHORT.study.model_copy(update={"causes": causes}),
    )
    return make_spec(MethodOptions(**options)).for_cohort(replace(COHORT, outcomes=outcomes, study=study))


def names(spec):
    return {member.name for member in spec.members}


def test_more_events_bring_richer_members_and_the_choice_is_explained():
    small, medium, large = chosen(499), chosen(500), chosen(10_000)
    assert names(small) == SMALL
    assert names(medium) - SMALL == {"pairwise_event", "catboost_event", "lightgbm_timing", "xgboost_deep_cox"}
    assert SMALL - names(medium) == {"xgboost_cox"}
    assert "denoiser_event" in names(large) and "forest" not in names(large)
    assert mentions(small.choice[0], "small", 499) and "denoiser_event" in small.choice[1]


@pytest.mark.parametrize("name", ["denoiser_event", "catboost_event", "tabm_event", "catboost_timing"])
def test_a_member_that_the_configuration_names_is_trained_on_any_cohort(name):
    assert names(chosen(30, members={name: {"enabled": True}})) == SMALL | {name}
    spec = chosen(30, members={name: {"params": {"bins": 7}}})
    assert next(one for one in spec.members if one.name == name).params["bins"] == 7


def test_with_every_suited_member_switched_off_the_others_are_trained():
    assert "pairwise_event" in names(chosen(30, members={name: {"enabled": False} for name in SMALL}))


def test_the_formula_gets_its_members_on_a_small_cohort():
    assert {member.role for member in chosen(30, combiner="formula").members} == {"event", "timing", "direct"}


@pytest.mark.parametrize("preset", ["fast", "standard", "best"])
@pytest.mark.parametrize("events", [30, 3000, 30_000])
def test_there_is_always_one_cox_baseline(preset, events):
    assert [member.learner for member in chosen(events, preset=preset).members].count("cox") == 1


def test_each_cause_gets_members_for_its_own_events():
    spec = chosen(600, 100, 5, causes=("relapse", "nrm", "other"))
    assert {one.name for one in spec.members if one.cause == 2} == {f"{name}_nrm" for name in SMALL}
    assert "pairwise_event_relapse" in names(spec) and all(one.cause < 3 for one in spec.members)
    assert mentions(spec.choice[2], "other", "too few", 5)
