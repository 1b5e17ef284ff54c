"""The history, and the checks of values. No column's name says anything here."""

import numpy as np
import pandas as pd
import pytest

from hct.cohort import Outcomes
from hct.cohort.parsing import parse_external
from hct.cohort.parsing.cohorts import history_of
from hct.errors import InputError
from hct.metrics import aalen_johansen
from hct.synthetic import history_table, true_incidence
from tests.studies import HISTORY, course, parse, parse_course, same_outcomes, table_of

pytestmark = pytest.mark.usefixtures("flags")

FRAME = course()
CAUSE = np.select([FRAME.f1 == 1, FRAME.f0 == 1], [1, 2], 0)
RELAPSE = Outcomes(FRAME.t1, CAUSE > 0, CAUSE)
DAY_0 = pd.Timestamp("2010-01-01") + pd.to_timedelta(FRAME.index * 2, "D")


def dates(days):
    return (DAY_0 + pd.to_timedelta(days.to_numpy(), "D")).strftime("%d/%m/%Y")


LONE = FRAME.assign(t1=FRAME.t1.where(FRAME.f1 == 1)).drop(columns="f1")
LAYOUTS = {
    "pairs": (FRAME, {"history": HISTORY}),
    "a lone time": (LONE, {"history": HISTORY | {"relapse": "t1"}}),
    "a blank time beside its flag": (LONE.assign(f1=FRAME.f1), {"history": HISTORY}),
    "other codes": (FRAME.assign(f0=FRAME.f0 + 1), {"history": HISTORY | {"death": "t0:f0=2"}}),
    "dates": (
        LONE.assign(s=dates(0 * FRAME.t0), t0=dates(FRAME.t0), t1=dates(LONE.t1)),
        {"history": {"death": "t0:f0", "relapse": "t1"}, "start_column": "s"},
    ),
    "death apart from the last contact": (
        LONE.assign(d=FRAME.t0.where(FRAME.f0 == 1), t0=FRAME.t0.where(FRAME.f0 == 0)),
        {"history": {"death": "d", "relapse": "t1"}, "time_column": "t0"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_outcomes_in_training_and_later(layout):
    frame, options = LAYOUTS[layout]
    cohort = parse_course(frame, outcome="Relapse", **options)
    assert cohort.study.causes == ("relapse", "death") and same_outcomes(cohort.outcomes, RELAPSE)
    assert same_outcomes(parse_external(table_of(frame), cohort.study).outcomes, RELAPSE)
    composite = parse_course(frame, outcome="relapse + death", **options)
    assert composite.study.event_name == "relapse or death"
    assert same_outcomes(composite.outcomes, Outcomes(FRAME.t1, CAUSE > 0))


def test_a_registry_file_brings_its_history_and_gives_the_true_incidence():
    frame = history_table(8_000, seed=0)
    cohort = parse(frame, time_column=None, event_column=None, outcome="relapse", features="age_at_hct")
    assert [one.name for one in cohort.study.intermediate_events] == ["agvhd24", "platelet"]
    observed = [aalen_johansen(cohort.outcomes, cause)([12])[0] for cause in (1, 2)]
    assert observed == pytest.approx(true_incidence(frame, [12]).mean(axis=0)[1:, 0], abs=0.015)


def test_an_unknown_event_is_not_an_absent_one():
    study = parse_course(FRAME, history=HISTORY, missing="f2=99", landmarks="200").study
    later = FRAME[:4].assign(f2=[1, 0, 99, 0], t2=[120, 150, 300, 400], t0=500, f0=0).drop(columns=["t1", "f1"])
    events = history_of(table_of(later), study).events
    np.testing.assert_array_equal(events["gvhd"].status(200, study.clock), [1, np.nan, np.nan, 0])
    assert np.isnan(events["relapse"].status(200, study.clock)).all()


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (
            FRAME.assign(t1=FRAME.t1.mask(FRAME.index < 40, 9_000), f1=FRAME.f1.mask(FRAME.index < 40, 1)),
            {},
            "'t1': relapse comes after death in row",
        ),
        (FRAME.assign(t1=np.where(FRAME.f1, FRAME.t1, FRAME.t1 // 2)), {}, "would count as censored"),
        (FRAME, {"history": {"relapse": "t1:f1"}}, "--history death=TIME:FLAG"),
        (FRAME, {"outcome": "cmv"}, "has death, relapse, gvhd"),
        (FRAME, {"event_column": "f1"}, "takes the place"),
        (FRAME.assign(f0=FRAME.f0 + 1), {}, "death=t0:f0=YES/NO"),
        (FRAME, {"history": HISTORY | {"cmv": "t9"}}, "no column 't9'"),
    ],
)
def test_bad_histories(frame, options, message):
    with pytest.raises(InputError, match=message):
        parse_course(frame, **{"history": HISTORY, "outcome": "relapse"} | options)


@pytest.mark.parametrize(
    ("frame", "time", "flag", "message"),
    [
        (FRAME, "t1", "f1", "outlive this event.*--history"),
        (FRAME.drop(columns=["t0", "t2"]), "t1", "f1", "one value of 'f0' leave early.*--history"),
        (FRAME, "t1", "f0", "another event.*--time-column t0"),
        (FRAME, "t0", "f2", "another event.*--time-column t2"),
        (FRAME.assign(f=(CAUSE > 0) * 1), "t0", "f", "another event.*--time-column t1"),
        (
            FRAME.assign(t0=FRAME.t0.mask((FRAME.f0 == 1) & (FRAME.index % 4 > 0))),
            "t0",
            "f0",
            "'t0': 586 of 785 .* no time",
        ),
    ],
)
def test_a_flag_needs_its_own_time_and_what_competes_with_it(frame, time, flag, message):
    with pytest.raises(InputError, match=message):
        parse_course(frame, time_column=time, event_column=flag)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rows", [80, 1_500])
def test_ordinary_outcomes_pass(rows, seed):
    frame = course(rows, seed).assign(f=lambda own: own.f0 | own.f1, other=lambda own: own.f0 & (1 - own.f1))
    for options in ({}, {"time_column": "t1", "event_column": "f"}):
        assert len(parse_course(frame, **options)) == rows
    assert parse_course(frame, time_column="t1", event_column="f1", competing_column="other").study.cause_count == 2


@pytest.mark.parametrize("has_time", [True, False])
@pytest.mark.parametrize(
    "use",
    [{"features": "a,f2"}, {"group_column": "f2"}, {"subgroups": "f2"}, {"compare_with": "f2"}, {"where": "f2=1"}],
)
def test_a_later_event_is_refused_wherever_it_is_used(use, has_time):
    frame = FRAME if has_time else FRAME.drop(columns="t2")
    message = "--history NAME=t2:f2" if has_time else "must live to get|seem to be survivors"
    with pytest.raises(InputError, match=message):
        parse_course(frame, **use)
    assert len(parse_course(frame, **use, allow_leaky="f2", entry=0)) > 400


def test_a_later_time_is_refused_and_an_event_of_the_history_is_a_time_dependent_term():
    with pytest.raises(InputError, match=r"'t1' is the time of another event.*--history NAME=t1 "):
        parse_course(LONE, features="a,t1")
    study = parse_course(FRAME, features="a,gvhd", history=HISTORY).study
    assert ([one.name for one in study.features], study.time_dependent) == (["a"], ("gvhd",))


def test_the_features_that_are_offered_would_be_accepted():
    with pytest.raises(InputError, match=r"--features a,b$"):
        parse_course(FRAME.assign(number=FRAME.index), features=None)


def test_survivors_are_refused_until_their_entry_is_stated():
    survivors = FRAME[FRAME.t0 > 365]
    for frame, options in ((survivors, {}), (FRAME, {"where": "t0>365"}), (survivors, {"entry": "100d"})):
        with pytest.raises(InputError, match=r"seem to be survivors.*--entry"):
            parse_course(frame, **options)
    cohort = parse_course(FRAME, entry="1y", event_column="f0", outcome_name="Survival")
    assert len(cohort) == len(survivors) and cohort.study.condition.endswith("at 1 year")
    assert [one.name for one in cohort.study.horizons] == ["24m", "36m", "60m"]
    assert len(parse_external(table_of(FRAME), cohort.study)) == len(survivors)
    with pytest.raises(InputError, match="says nothing of time 100"):
        parse_course(survivors, entry="1y", horizons="100d,2y")
    assert parse_course(survivors, entry=0).study.entry is None


def test_delayed_entry_is_refused_and_its_advice_works():
    late = FRAME.assign(e=np.random.default_rng(0).integers(0, 400, len(FRAME))).query("e < t0")
    with pytest.raises(InputError, match=r"'e': every patient lived to reach.*--entry \d+ --where 'e<=\d+'"):
        parse_course(late)
    with pytest.raises(InputError, match="lived to reach"):
        parse_course(late, entry=100)
    assert len(parse_course(late, entry=300, where="e<=300")) == ((late.e <= 300) & (late.t0 > 300)).sum()


def test_several_rows_for_a_patient_are_refused():
    whole = FRAME.assign(p=FRAME.index, s=0.0)[["p", "a", "b", "s", "t0", "f0"]]
    split = FRAME.f2 == 1
    first, second = whole[split].assign(t0=FRAME.t2, f0=0), whole[split].assign(s=FRAME.t2)
    with pytest.raises(InputError, match=r"'p': a patient has several rows.* start in 's'"):
        parse_course(pd.concat([whole[~split], first, second[second.s < second.t0]]), entry=0)
    visits = pd.concat([whole, whole.assign(a=whole.a + 1)])
    with pytest.raises(InputError, match="'p': a patient has several rows"):
        parse_course(visits)
    assert len(parse_course(visits, fold_by="p")) == len(visits)


def test_a_table_of_counts_is_pointed_out(caplog):
    coarse = FRAME.assign(a=FRAME.a // 10, t0=np.ceil(FRAME.t0 / 365))[["a", "b", "t0", "f0"]]
    parse_course(coarse.assign(n=coarse.index % 7), time_unit="years")
    assert "table of counts" not in caplog.text
    parse_course(coarse.value_counts().reset_index(name="n"), time_unit="years")
    assert "If 'n' counts patients" in caplog.text


def test_rows_that_repeat_are_not_taken_for_a_table_of_counts(caplog):
    coarse = FRAME.assign(a=FRAME.index % 50, t0=np.ceil(FRAME.t0 / 20))[["a", "b", "t0", "f0"]].drop_duplicates()
    parse_course(pd.concat([coarse] * 2).assign(n=lambda table: table.index % 7), time_unit="days")
    assert "rows repeat" in caplog.text and "table of counts" not in caplog.text


def test_a_class_that_cannot_have_a_cause_is_no_leak():
    cause = np.where(FRAME.b == 1, CAUSE, 2 * (CAUSE > 0) * (FRAME.index % 3 == 0))
    frame = FRAME[["a", "b", "t1"]].assign(c=cause)
    assert len(parse_course(frame, time_column="t1", event_column="c", events="1=x,2=y")) == len(frame)


@pytest.mark.parametrize(
    ("factor", "history", "words"),
    [
        (1 / 30.4, HISTORY, "'t2': .* another unit"),
        (30.4, {"gvhd": "t2:f2"}, "'t2': gvhd comes after the last contact"),
    ],
)
def test_an_event_in_another_unit_is_refused(factor, history, words):
    with pytest.raises(InputError, match=words):
        parse_course(FRAME.assign(t2=FRAME.t2 * factor), history=history)


def test_cibmtrs_months_are_not_read_as_the_days_of_another_column(caplog):
    frame = FRAME.assign(cgvhd=FRAME.f2, intxcgvhd=FRAME.t2.where(FRAME.f2 == 1) / 30.4).drop(columns=["t2", "f2"])
    assert parse_course(frame).study.intermediate_events == ()
    assert "it is in months, and follow-up in days" in caplog.text


def test_a_third_code_of_a_flag_is_never_taken_for_no_event():
    frame = FRAME.assign(f2=FRAME.f2.map({1: "ja", 0: "nein"}).mask(FRAME.index < 30, "unbekannt"))
    with pytest.raises(InputError, match="YES/NO"):
        parse_course(frame, history={"gvhd": "t2:f2=ja"})
    for options, unknown in (
        ({"history": "gvhd=t2:f2=ja", "missing": "f2=unbekannt"}, 30),
        ({"history": "gvhd=t2:f2=ja/nein,unbekannt"}, 0),
    ):
        assert np.isnan(parse_course(frame, **options).patients.history.events["gvhd"].onset).sum() == unknown


def test_an_event_that_is_settled_by_the_entry_may_be_a_group():
    frame = FRAME.assign(f2=FRAME.f2 * (FRAME.t2 <= 200), t2=FRAME.t2.clip(upper=200))
    assert len(parse_course(frame, history=HISTORY, entry=200, group_column="f2").study.groups) == 2
    with pytest.raises(InputError, match="gives away"):
        parse_course(frame, history=HISTORY, entry=150, group_column="f2")


def test_the_dates_of_a_later_tables_history_are_not_read_in_two_orders():
    start = pd.Timestamp("2010-01-01") + pd.to_timedelta(FRAME.index, unit="D")
    days = {name: start + pd.to_timedelta(FRAME[name].to_numpy(), unit="D") for name in ("t0", "t1", "t2")}
    frame = FRAME.assign(**{name: own.strftime("%d/%m/%Y") for name, own in (days | {"tx": start}).items()})
    study = parse_course(frame, history=HISTORY, outcome="death", start_column="tx", landmarks="100").study
    american = frame[:1].assign(tx="01/02/2020", t1="03/10/2020", f1=1, t2="03/04/2020", t0="12/20/2020")
    with pytest.raises(InputError, match="not a date in the order dmy"):
        history_of(table_of(american), study)
