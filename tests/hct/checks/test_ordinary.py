"""Ordinary studies pass at the first try: under CIBMTR's names, and with their columns renamed and stated."""

import numpy as np
import pandas as pd
import pytest

from hct.cohort import Outcomes
from hct.cohort.frames import as_cohort
from hct.cohort.parsing import parse_external
from hct.errors import InputError
from hct.options import StudyOptions
from hct.synthetic import competing_table, synthetic_table
from tests.hct.checks.patients import FEATURES, MONTH, checked, in_unit, incidence, patients, survival
from tests.studies import same_outcomes, table_of

T = patients(1_500)
REGISTRY = {"os_time": "intxsurv", "dead": "dead", "rel_time": "intxrel", "relapse": "progrel", "trm": "trm"}
REGISTRY |= {"gvhd_time": "intxagvhd24", "gvhd": "agvhd24", "anc_time": "intxanc", "anc": "anc"}
EVENTS = "--history death={os_time}:{dead} --history relapse={rel_time}:{relapse} "
PLAIN = "--features age,risk,donor --time-unit days --time-column os_time --event-column dead"


@pytest.fixture(params=["registry", "renamed"])
def read(request):
    """`stated` is what only a file without CIBMTR's names needs. The table is given in days, and saved in months."""

    def cohort_of(frame, command, stated=EVENTS):
        frame = in_unit(frame, MONTH, frame.filter(like="_time"))
        names = {name: REGISTRY.get(name, name) for name in frame}
        if request.param == "renamed":
            names = {name: f"v{place}" for place, name in enumerate(frame)}
            command += f" --time-unit months {stated}"
        return checked(frame.rename(columns=names), f"{command} --features {{age}},{{risk}},{{donor}}".format(**names))

    return cohort_of


def test_a_relapse_after_the_last_contact_counts(read):
    is_late = (T.dead == 0) & (T.relapse == 0) & (T.index % 40 == 0)
    frame = T.assign(relapse=T.relapse | is_late, rel_time=T.rel_time + 60 * is_late)
    cohort = read(frame, "--outcome relapse")
    assert is_late.sum() > 10 and cohort.outcomes.cause.tolist() == incidence(frame).cause.tolist()


def test_an_event_that_nearly_everyone_has_early_is_no_late_entry(read):
    day = 12.0 + T.index % 15
    frame = T.assign(anc_time=np.minimum(day, T.os_time), anc=(day < T.os_time).astype(int))
    assert frame.anc.mean() > 0.97
    assert len(read(frame, "--outcome death")) == len(T)


def test_death_without_relapse_goes_with_the_time_of_relapse(read):
    frame = T.assign(trm=T.dead & (1 - T.relapse))
    cohort = read(frame, "--time-column {rel_time} --event-column {trm}", "--competing-column {relapse}")
    assert np.bincount(cohort.outcomes.cause)[1:].tolist() == [frame.trm.sum(), frame.relapse.sum()]


def test_relapses_on_day_0_are_no_code_for_never(read):
    is_active = T.index % 5 == 0
    frame = T.assign(relapse=T.relapse | is_active, rel_time=T.rel_time.mask(is_active, 0))
    frame = frame.assign(trm=frame.dead & (1 - frame.relapse))
    cohort = read(frame, "--time-column {rel_time} --event-column {relapse}", "--competing-column {trm}")
    assert cohort.outcomes.cause.tolist() == incidence(frame).cause.tolist()


def test_a_diagnosis_whose_relapses_are_dated_to_the_first_day_is_no_leak(read):
    is_active = (T.risk == "high") & (T.index % 3 == 0)
    frame = T.assign(relapse=T.relapse | is_active, rel_time=T.rel_time.mask(is_active, 1))
    assert read(frame, "--outcome relapse+death").outcomes.event.sum() == (frame.relapse | frame.dead).sum()


@pytest.mark.parametrize("column", ["rel_time", "os_time"])
@pytest.mark.parametrize(
    "written", [lambda days: (days / MONTH).round(1) * MONTH, lambda days: days * MONTH / 30.4], ids=["0.1", "30.4"]
)
def test_columns_that_are_rounded_or_computed_differently_lose_no_event(read, column, written):
    frame = T.assign(**{column: written(T[column])}, trm=T.dead & (1 - T.relapse))
    as_columns = read(frame, "--time-column {rel_time} --event-column {relapse}", "--competing-column {trm}")
    for cohort in (read(frame, "--outcome relapse"), as_columns):
        assert cohort.outcomes.cause.tolist() == incidence(T).cause.tolist()


@pytest.mark.parametrize(
    "onset", [np.where(T.index % 2, 28, 30 + T.index % 300), 100 + T.index % 140], ids=["day 28", "after day 100"]
)
def test_an_event_that_cannot_come_early_is_no_sign_of_survivors(read, onset):
    has_it = T.index % 5 == 0
    is_dead = T.index % 50 == 1
    frame = T[FEATURES].assign(os_time=np.where(is_dead, 150, 700.0) + T.index, dead=is_dead * 1, relapse=has_it * 1)
    frame = frame.assign(rel_time=frame.os_time.mask(has_it, onset))
    frame = frame.rename(columns={"relapse": "gvhd", "rel_time": "gvhd_time"})
    stated = "--history death={os_time}:{dead} --history agvhd24={gvhd_time}:{gvhd}"
    assert len(read(frame, "--outcome agvhd24", stated)) == len(T)
    if onset.min() == 28:
        assert len(read(frame, "--outcome agvhd24+death", stated)) == len(T)


def test_a_slow_start_in_an_unknown_unit_is_no_sign_of_survivors():
    single = synthetic_table(1_000, seed=0)[500:]
    competing = competing_table(1_000, seed=0)
    for table, event, time in (
        (single, single.efs, "efs_time"),
        (competing, competing.rel + 2 * competing.trm, "intxrel"),
    ):
        y = pd.DataFrame({"event": event, "duration": table[time]})
        assert len(as_cohort(table[["age_at_hct"]], y, None, None, None, StudyOptions(), False)) == len(table)


def test_survivors_are_refused_in_whole_years_too():
    survivors = patients(2_000).query("os_time > 365")[[*FEATURES, "os_time", "dead"]]
    with pytest.raises(InputError, match="survivors"):
        checked(survivors.assign(os_time=np.ceil(survivors.os_time / 365)), PLAIN.replace("days", "years"))


def test_late_entry_is_refused_in_rounded_years_too():
    frame = patients(2_000)[[*FEATURES, "os_time", "dead"]]
    frame = frame.assign(arm=frame.index % 2, entered=frame.index % 2 * (60 + frame.index % 300))
    frame = frame[frame.entered < frame.os_time]
    frame[["os_time", "entered"]] = (frame[["os_time", "entered"]] / 365).round(1)
    with pytest.raises(InputError, match="column 'entered'"):
        checked(frame, PLAIN.replace("days", "years"))


def test_the_losses_of_a_composites_events_add_up():
    frame = in_unit(T, MONTH)
    for time, flag in (("rel_time", "relapse"), ("gvhd_time", "gvhd")):
        frame.loc[T.index[T[flag] == 1][::15], time] = np.nan
    command = "--features age,risk,donor --outcome relapse+agvhd24"
    with pytest.raises(InputError, match=r"have no time.* Fill in their times") as refusal:
        checked(frame.rename(columns=REGISTRY), command)
    assert "'intxagvhd24'" in str(refusal.value)
    # Once that column is filled in, the few relapses without a time are listed.
    cohort = checked(frame.assign(gvhd_time=in_unit(T, MONTH).gvhd_time).rename(columns=REGISTRY), command)
    listed = sum(step.events for step in cohort.flow)
    assert (cohort.outcomes.cause == 1).sum() + listed == (T.relapse | T.gvhd).sum()


def test_a_composite_without_a_name_is_accepted_beside_the_time_of_death():
    frame = T[[*FEATURES, "rel_time"]].assign(status=T.relapse | T.dead, died_on=T.os_time.where(T.dead == 1))
    cohort = checked(frame, "--features age,risk,donor --time-unit days --time-column rel_time --event-column status")
    assert cohort.outcomes.event.sum() == frame.status.sum()


def test_a_named_composite_is_accepted_though_everyone_with_it_has_died():
    frame = T[[*FEATURES, "rel_time"]].assign(status=T.relapse | T.dead)
    frame["died_on"] = (T.os_time + T.relapse).where(frame.status == 1)
    command = "--features age,risk,donor --time-unit days --time-column rel_time --event-column status"
    with pytest.raises(InputError, match="'died_on'"):
        checked(frame, command)
    assert checked(frame, f"{command} --outcome-name DFS").outcomes.event.sum() == frame.status.sum()


def test_a_column_of_relapse_or_death_without_it_is_accepted_beside_survival():
    frame = T[[*FEATURES, "os_time", "dead", "rel_time"]].assign(status=incidence(T).cause)
    history = "--history relapse=rel_time:status=1/0,2 --history nrm=rel_time:status=2/0,1"
    command = f"--features age,risk,donor --time-unit days --history death=os_time:dead {history} --outcome relapse"
    assert same_outcomes(checked(frame, command).outcomes, incidence(T))


@pytest.mark.parametrize(("name", "earlier_flag"), [("progression", np.nan), ("maintenance", 0)])
def test_an_event_of_only_the_latest_patients_does_not_turn_the_flag_of_death(name, earlier_flag):
    is_recent = T.index % 4 == 0
    contact = np.where(is_recent, T.index // 4 + 100, np.inf)
    frame = T[FEATURES].assign(os_time=T.os_time.clip(upper=contact), dead=T.dead * (T.os_time <= contact))
    frame["flag"] = T.gvhd.where(is_recent, earlier_flag)
    frame["onset"] = T.gvhd_time.clip(upper=contact).where(is_recent, T.os_time).mask(frame.flag.isna())
    # As many of the earlier patients have died, and as early.
    frame = frame[is_recent | (T.dead == 0) | (T.os_time < 300)]
    history = f"--history death=os_time:dead --history {name}=onset:flag"
    cohort = checked(frame, f"--features age,risk,donor --time-unit days {history} --outcome os")
    assert cohort.outcomes.event.sum() == frame.dead.sum()


def test_a_negative_code_for_never_is_not_said_to_be_unknown(caplog):
    frame = T[[*FEATURES, "os_time", "dead"]].assign(onset=T.rel_time.where(T.relapse == 1, -1))
    history = "--history death=os_time:dead --history relapse=onset --never onset=-1"
    cohort = checked(frame, f"--features age,risk,donor --time-unit days {history} --outcome relapse")
    assert same_outcomes(cohort.outcomes, incidence(T)) and "'onset'" not in caplog.text


def test_progression_beside_relapse_lends_it_no_column():
    frame = in_unit(T, MONTH).rename(columns=REGISTRY | {"relapse": "rel", "rel_time": "intxdfs"})
    frame = frame.rename(columns={"agvhd24": "prog", "intxagvhd24": "intxprog"})
    cohort = checked(frame, "--features age,risk,donor --outcome relapse")
    assert cohort.study.event("relapse").columns == ("intxdfs", "rel")


def test_survivors_are_refused_where_the_outcome_is_no_death(read):
    with pytest.raises(InputError, match="survivors"):
        read(patients(4_000).query("rel_time > 100"), "--outcome relapse")


def test_an_early_relapse_that_most_die_of_is_not_taken_for_the_time_of_gvhd():
    is_active = T.index % 4 == 0
    frame = T.assign(relapse=T.relapse | is_active, rel_time=T.rel_time.mask(is_active, 1))
    frame = frame[(frame.relapse == 0) | (frame.dead == 1) | (frame.gvhd == 1)]
    frame = frame.assign(died_first=frame.dead & (1 - frame.gvhd))
    options = "--time-column gvhd_time --event-column gvhd --competing-column died_first"
    cohort = checked(frame, f"--features age,risk,donor --time-unit days {options}")
    assert same_outcomes(cohort.outcomes, incidence(frame, "gvhd_time", "gvhd"))


@pytest.mark.parametrize(
    ("outcome", "names"),
    [
        ("rel", {"dead": "death"}),
        ("relapse", {"dead": "os", "relapse": "rel", "rel_time": "intxdfs"}),
        ("relapse", {"relapse": "prog", "rel_time": "intxprog"}),
        ("gf", {"relapse": "gf", "rel_time": "intxgf"}),
    ],
)
def test_other_usual_names_need_no_history(outcome, names):
    frame = in_unit(T, MONTH).rename(columns=REGISTRY | names)
    cohort = checked(frame, f"--features age,risk,donor --outcome {outcome}")
    assert cohort.outcomes.cause.tolist() == incidence(T).cause.tolist()


def test_an_outcomes_other_names():
    frame = in_unit(T, MONTH).rename(columns=REGISTRY)
    study = checked(frame, "--features age,risk,donor --outcome dfs --outcome trm").study
    assert [(one.name, one.outcome) for one in study.outcomes] == [("dfs", ("relapse", "death")), ("nrm", ("death",))]


def test_a_few_undated_events_are_listed_in_the_flow(read):
    undated = T.index[T.relapse == 1][:6]
    cohort = read(T.assign(rel_time=T.rel_time.mask(T.index.isin(undated))), "--outcome relapse")
    assert [(step.removed, step.events) for step in cohort.flow[1:]] == [(6, 6)]
    assert (cohort.outcomes.cause == 1).sum() == T.relapse.sum() - 6


def test_no_name_excuses_the_loss_of_a_twentieth_of_the_outcomes_events(read):
    undated = T.index[T.gvhd == 1][::14]
    frame = T.assign(gvhd_time=T.gvhd_time.mask(T.index.isin(undated)))
    with pytest.raises(InputError, match=rf"column '(intxagvhd24|v7)': {len(undated)} of {T.gvhd.sum()} "):
        read(frame, "--outcome agvhd24", EVENTS + "--history agvhd24={gvhd_time}:{gvhd}")


def test_many_undated_events_are_blamed_on_their_own_column(read):
    frame = T.assign(gvhd_time=T.gvhd_time.mask(T.index % 2 == 0))
    with pytest.raises(InputError, match=r"column '(intxagvhd24|v7)': .* no time for it.* Fill in"):
        read(frame, "--outcome agvhd24", EVENTS + "--history agvhd24={gvhd_time}:{gvhd}")


def test_an_event_that_the_history_lacks_is_named(read, caplog):
    frame = T.rename(columns={"gvhd_time": "cmv_time", "gvhd": "cmv"})
    cohort = read(frame, "--outcome death --landmarks 100d")
    assert [one.name for one in cohort.study.intermediate_events] == ["relapse"]
    assert cohort.unlisted_events in (("cmv_time:cmv",), ("v7:v8",))
    assert cohort.unlisted_events[0] in caplog.text


def test_a_composite_is_not_offered_as_an_event():
    frame = T.assign(first_time=np.minimum(T.rel_time, T.gvhd_time), first=T.relapse | T.gvhd | T.dead)
    frame = frame.drop(columns=["gvhd_time", "gvhd"]).rename(columns={"first_time": "grfs_time", "first": "grfs"})
    frame = in_unit(frame, MONTH, frame.filter(like="_time")).rename(columns=REGISTRY | {"grfs_time": "intxgrfs"})
    assert checked(frame, "--features age,risk,donor --outcome death --landmarks 100d").unlisted_events == ()


def test_copies_of_a_patient_count_once_in_the_checks(read):
    # The early deaths of one class are few by chance. Four times as many would be far too few.
    frame = T[:500]
    frame = frame[~((frame.donor == "haplo") & (frame.os_time < 40))]
    assert len(read(pd.concat([frame] * 4), "--outcome death")) == 4 * len(frame)


@pytest.mark.parametrize("rows", [100, 200, 400])
def test_small_studies_pass(read, rows):
    for seed in range(3):
        frame = patients(rows, seed)
        assert read(frame, "--outcome relapse").outcomes.cause.tolist() == incidence(frame).cause.tolist()


def later_tables():
    later = patients(400, seed=1)
    cut = np.random.default_rng(0).integers(30, 300, len(later))
    has_early_death = (later.os_time < 100) | (later.index % 3 == 0)
    return {
        "small": later[:25],
        "high risk": later[(later.risk == "high") & (later.age > 55)],
        "low risk": later[(later.risk != "high") & (later.age < 40)],
        "three times the early deaths": later[has_early_death],
        "short follow-up": later.assign(
            os_time=np.minimum(later.os_time, cut), dead=later.dead & (later.os_time <= cut)
        ),
    }


@pytest.mark.parametrize("kind", later_tables())
def test_other_patients_on_the_same_clock_pass_as_a_later_table(kind):
    later = later_tables()[kind]
    assert same_outcomes(parse_external(table_of(later), checked(T, PLAIN).study).outcomes, survival(later))


@pytest.mark.parametrize("rows", [25, 400])
@pytest.mark.parametrize("days", [MONTH, 1 / MONTH, 12, 1 / 12])
def test_a_later_table_on_another_clock_is_refused(rows, days):
    with pytest.raises(InputError, match=r"'os_time': its times are not on the clock"):
        parse_external(table_of(in_unit(patients(rows, seed=1), days)), checked(T, PLAIN).study)


def test_ten_patients_in_days_are_enough_to_refuse_for_a_model_in_months():
    study = checked(in_unit(T, MONTH), PLAIN.replace("days", "months")).study
    with pytest.raises(InputError, match="not on the clock"):
        parse_external(table_of(patients(10, seed=1)), study)


def test_many_events_at_one_early_time_are_no_other_clock():
    later = patients(300, seed=1)
    later = later.assign(os_time=later.os_time.mask((later.dead == 1) & (later.index % 3 > 0), 1))
    cohort = parse_external(table_of(later[[*FEATURES, "os_time", "dead"]]), checked(T, PLAIN).study)
    assert same_outcomes(cohort.outcomes, Outcomes(later.os_time, later.dead))
