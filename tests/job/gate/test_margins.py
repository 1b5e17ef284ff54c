"""Each check by itself. The latest model is the truth that the synthetic patients were drawn from."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hct.cohort.horizons import follow_up_limit
from hct.cohort.parsing import Table, parse_cohort
from hct.evaluation.records import Estimate, Evaluation, Performance
from hct.inspection.importance import Importance
from hct.metrics import concordance
from hct.models import Forecast
from hct.options import StudyOptions
from hct.screening.drift import profile
from hct.screening.ledger import ledger
from hct.synthetic import TRUE_FEATURES, synthetic_table, true_event_free
from job.gate.anchor import Anchor
from job.gate.margins import Baseline, Check
from job.gate.patients import Change
from tests.messages import mentions

IMPORTANT = (*TRUE_FEATURES, "year_hct")
TABLE = synthetic_table(4_000, seed=5)[["ID", "efs", "efs_time", "race_group", "cmv_status", *IMPORTANT]]
OLD, NEW = TABLE[:3_000], TABLE[3_000:]


def cohort(table):
    features = [name for name in (*IMPORTANT, "cmv_status") if name in table]
    return parse_cohort(Table.from_frame(table), StudyOptions(features=features, horizons=()))


def true_risk(patients):
    return -true_event_free(patients.features, [12])[:, 0]


def true_forecast(patients, times):
    """Each patient has times of their own. In batches, since the truth is given at all times for all patients."""
    free = np.empty(times.shape)
    for rows in np.array_split(np.arange(len(times)), 1 + len(times) // 300):
        grid = np.unique(times[rows])
        curves = true_event_free(patients.features.iloc[rows], grid)
        free[rows] = np.take_along_axis(curves, grid.searchsorted(times[rows]), axis=1)
    return Forecast(true_risk(patients)[:, None], np.stack([free, 1 - free], axis=1))


def objections(latest, new, scored, **options):
    check = Check(latest, new, **options)
    return (*check.of_whole_cohort(), *check.of_added_patients(), *check.of_score(scored, bool(options)))


def evaluation(of, change=0.0):
    value = 0.7 + change
    estimate = Estimate(value=value, low=value - 0.01, high=value + 0.01)
    overall = Performance.model_construct(patients=len(of), events=int(of.outcomes.event.sum()), concordance=estimate)
    return Evaluation.model_construct(score=estimate, overall=overall, groups=())


def baseline(table=OLD):
    old = cohort(table)
    return Baseline(
        study=old.study,
        evaluation=evaluation(old),
        follow_up_limit=follow_up_limit(old.outcomes),
        profile=profile(old.patients),
        importances=[
            Importance(feature=name, concordance_drop=0, risk_change=1 if name in IMPORTANT else 0.01)
            for name in old.patients.features
        ],
        ids=old.patients.ids,
        forecast=true_forecast,
    )


def totals(old, new):
    return Change(Anchor.of(ledger(old), old.study), ledger(new), new.study, "the latest run").margins()


def reasons(table, latest=None, change=0.0, old=OLD, **options):
    new = cohort(table)
    found = objections(latest or baseline(old), new, evaluation(new, change), **options)
    return "\n".join((*totals(cohort(old), new), *found))


def cut_at(table, time):
    return table.assign(efs=table.efs * (table.efs_time <= time), efs_time=table.efs_time.clip(upper=time))


def with_added(**changes):
    return pd.concat([OLD, NEW[:300].assign(**changes)])


def test_the_truth_has_the_concordance_that_the_baseline_claims():
    old = cohort(OLD)
    assert concordance(old.outcomes, true_risk(old.patients)) == pytest.approx(0.7, abs=0.05)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        OLD[200:],
        OLD.assign(ID=np.arange(len(OLD))[::-1]),
        pd.concat([OLD, NEW.assign(year_hct=2030, age_at_hct=NEW.age_at_hct + 10)]),
        synthetic_table(3_000, seed=6, first_id=9_000)[list(TABLE)].assign(year_hct=2030),
        TABLE.assign(cmv_status=TABLE.cmv_status.where(TABLE.index < 10)),
    ],
    ids=[
        "growth",
        "a few withdrawn",
        "renumbered",
        "a later year",
        "a later year alone",
        "a minor column is nearly blank",
    ],
)
def test_a_sound_night_passes(table):
    assert reasons(table) == ""


def test_longer_follow_up_passes():
    assert reasons(TABLE, old=cut_at(OLD, 8)) == ""


@pytest.mark.parametrize(
    ("table", "facts"),
    [
        (OLD[:2_000], ("33%", "vanished")),
        (cut_at(OLD, 30), ("follow-up", "unit")),
        (OLD.assign(efs=OLD.efs * (np.arange(len(OLD)) % 2)), ("all patients", "efs")),
        (OLD.assign(efs=OLD.efs * (OLD.efs_time < 14)), ("all patients", "efs")),
        (OLD.assign(efs_time=OLD.efs_time * 3.5), ("all patients", "efs")),
        (OLD[~OLD.race_group.str.contains("Hawaii")], ("group", "race_group", "vanished")),
        (with_added(efs=0), ("added patients", "efs", "expects")),
        (
            with_added(efs=np.roll(NEW.efs[:300], 1), efs_time=np.roll(NEW.efs_time[:300], 1)),
            ("added patients", "concordance"),
        ),
        (with_added(karnofsky_score=np.nan), ("karnofsky_score", "blank", "added")),
        (OLD.drop(columns="dri_score"), ("dri_score", "blank", "100%")),
        (TABLE.assign(age_at_hct=TABLE.age_at_hct * 12), ("age_at_hct", "changed", "unit")),
        (TABLE.assign(dri_score=TABLE.dri_score.cat.codes), ("dri_score", "changed", "unit")),
    ],
)
def test_a_fault_is_named(table, facts):
    assert mentions(reasons(table), *facts)


@pytest.mark.parametrize("patients", [200, 600])
def test_shifted_outcomes_show_in_a_small_cohort_with_a_weak_model(patients):
    small = OLD[:patients]
    latest = replace(baseline(small), evaluation=evaluation(cohort(small), change=-0.14))
    shifted = small.assign(efs=np.roll(small.efs, 1), efs_time=np.roll(small.efs_time, 1))
    assert reasons(small, latest, change=-0.14, old=small) == ""
    assert mentions(reasons(shifted, latest, change=-0.14, old=small), "latest model", "concordance")


def test_a_feature_that_the_user_left_out_is_not_missed():
    assert reasons(OLD.drop(columns="dri_score"), same_features=False) == ""


def test_the_same_table_may_be_read_in_another_way():
    labelled = OLD.assign(
        dri_score=OLD.dri_score.cat.rename_categories("Label of {}".format),
        karnofsky_score=OLD.karnofsky_score.where(OLD.index < 10),
    )
    assert mentions(reasons(labelled), "dri_score", "changed")
    assert reasons(labelled, same_table=True) == ""
    halved = OLD.assign(efs=OLD.efs * (np.arange(len(OLD)) % 2))
    assert mentions(reasons(halved, same_table=True), "all patients", "efs")


def test_a_jump_is_as_suspect_as_a_fall_unless_the_table_is_the_same():
    assert reasons(OLD, change=0.025) == reasons(OLD, change=0.05, same_table=True) == ""
    assert mentions(reasons(OLD, change=0.05), "jumped", 0.7, 0.75)
    assert mentions(reasons(OLD, change=-0.05, same_table=True), "fell", 0.7, 0.65)


def test_a_unit_that_is_declared_may_change():
    latest, years = baseline(), cohort(OLD.assign(efs_time=OLD.efs_time / 12))
    latest = replace(latest, study=latest.study.model_copy(update={"time_unit": "months"}))

    def told(unit):
        study = years.study.model_copy(update={"time_unit": unit})
        return objections(latest, replace(years, study=study), evaluation(years))

    assert told("years") == ()
    assert told("months") and told(None)
