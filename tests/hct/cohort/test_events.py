import numpy as np
import pytest

from hct.cohort.parsing import parse_external
from hct.errors import InputError
from tests.studies import coded, parse, registry, same_outcomes, table_of

pytestmark = pytest.mark.usefixtures("flags")

CLEAN = registry()
FLAGGED = CLEAN.assign(rel=(CLEAN.status == 1).astype(int), trm=(CLEAN.status == 2).astype(int))
OPTIONS_NAMED = "(?=.*--competing-column)(?=.*--events).*--no-competing-event"


def status(*codes):
    return CLEAN.drop(columns="dead").assign(status=np.array(codes)[CLEAN.status])


@pytest.mark.parametrize(
    ("codes", "options", "labels"),
    [
        (("Alive", "Dead", "died"), {}, {}),
        (("alive", "DECEASED", "Dead "), {}, {}),
        ((1, 2, 2), {"events": "2", "censored": "1"}, {}),
        ((1, 2, 2), {"events": "2"}, {}),
        ((2, 1, 1), {"censored": 2}, {}),
        ((0, 1, 2), {"events": "1,2"}, {}),
        ((1, 2, 2), {}, {1: "Alive", 2: "Dead"}),
        ((1, 0, 0), {}, {1: "Alive", 0: "Dead"}),
        ((1, 0, 0), {}, {1: "No", 0: "Yes"}),
        ((1, 2, 2), {"events": "Gone", "censored": "here"}, {1: "Here", 2: "Gone"}),
    ],
)
def test_every_coding_gives_the_same_outcomes_in_training_and_later(codes, options, labels):
    cohort = parse(status(*codes), coded("status", "", labels), event_column="status", **options)
    assert same_outcomes(cohort.outcomes, parse(CLEAN).outcomes) and not cohort.study.causes
    assert same_outcomes(parse_external(table_of(status(*codes)), cohort.study).outcomes, cohort.outcomes)


@pytest.mark.parametrize("codes", [(1, 2, 2), (0, 1, 2), ("alive", "relapse", "dead")])
def test_unexplained_codes_are_never_advised_away(codes):
    with pytest.raises(InputError, match=r"--events.*--censored") as error:
        parse(status(*codes), event_column="status")
    assert "--missing" not in str(error.value)


def test_calling_the_survivors_unknown_is_refused():
    with pytest.raises(InputError, match="nobody is known to be free"):
        parse(status(1, 2, 2), event_column="status", missing="status=2")


@pytest.mark.parametrize("name", ["alive", "OS_CNSR", "censor_flag", "cens", "Alive at last contact", "event_free"])
def test_a_column_whose_1_may_mean_no_event_needs_its_codes_stated(name):
    frame = CLEAN.assign(**{name: 1 - CLEAN.dead})
    with pytest.raises(InputError, match="--events and --censored"):
        parse(frame, event_column=name)
    assert same_outcomes(parse(frame, event_column=name, events="0").outcomes, parse(CLEAN).outcomes)


def test_99_in_a_registry_flag_is_unknown_by_convention():
    frame = FLAGGED.assign(intxrel=CLEAN.time)
    frame.loc[:2, ["rel", "trm"]] = 99
    cohort = parse(frame, event_column="rel", time_column=None)
    assert (cohort.left_out, cohort.outcomes.cause.tolist()) == (3, CLEAN.status[3:].tolist())
    assert cohort.study.sources["missing.rel"] == "convention"
    with pytest.raises(InputError, match=r"--missing rel=99 makes the event unknown for those patients \(3\)"):
        parse(frame, event_column="rel", time_column="time")


@pytest.mark.parametrize("label", ["No relapse or death", "Not dead", "Alive without relapse or death"])
def test_a_label_that_denies_death_is_no_code_for_death(label):
    labels = coded("dfs", "", {0: label, 1: "Relapse or death"})
    assert parse(CLEAN.assign(dfs=CLEAN.dead), labels, event_column="dfs").outcomes.event.sum() == CLEAN.dead.sum()


@pytest.mark.parametrize(
    ("frame", "options", "causes"),
    [
        (CLEAN, {"event_column": "status", "events": "1=relapse,2=nrm,3=nrm"}, ("relapse", "nrm")),
        (CLEAN, {"event_column": "status", "events": {"1": "a/b c", "2": "NRM"}}, ("a_b_c", "NRM")),
        (
            status("Alive", "Dead, relapse", "Unknown"),
            {"event_column": "status", "events": ["dead relapse=relapse", "unknown=other"]},
            ("relapse", "other"),
        ),
        (FLAGGED, {"event_column": "rel"}, ("rel", "trm")),
        (FLAGGED.assign(trm=FLAGGED.trm.mask(FLAGGED.rel == 1)), {"event_column": "rel"}, ("rel", "trm")),
        (
            FLAGGED.rename(columns={"trm": "other"}),
            {"event_column": "rel", "competing_column": "other"},
            ("rel", "other"),
        ),
        *(
            (FLAGGED.set_axis([*CLEAN, *names], axis="columns"), {"event_column": names[0]}, names)
            for names in [
                ("trm", "rel"),
                ("rel24", "trm24"),
                ("agvhd24", "dwoagvhd"),
                ("CGVHD", "DWOCGVHD"),
                ("gf", "dwo_gf"),
            ]
        ),
    ],
)
def test_causes(frame, options, causes):
    cohort = parse(frame, **options)
    assert (cohort.study.causes, cohort.outcomes.cause.tolist()) == (causes, CLEAN.status.tolist())
    assert same_outcomes(parse_external(table_of(frame), cohort.study).outcomes, cohort.outcomes)


def test_a_competing_column_keeps_its_labels_and_shares_the_code_for_unknown():
    frame = FLAGGED.assign(trm=1 - FLAGGED.trm)
    frame.loc[:2, ["rel", "trm"]] = 99
    cohort = parse(frame, coded("trm", "", {0: "Yes", 1: "No"}), event_column="rel", missing="rel=99")
    assert cohort.outcomes.cause.tolist() == CLEAN.status[3:].tolist()
    assert same_outcomes(parse_external(table_of(frame), cohort.study).outcomes, cohort.outcomes)
    with pytest.raises(InputError, match="no column 'trm'"):
        parse_external(table_of(frame.drop(columns="trm")), cohort.study)


def test_rows_with_two_causes_are_refused():
    frame = FLAGGED.copy()
    frame.loc[4:6, ["rel", "trm"]] = 1
    for options in ({}, {"competing_column": "trm"}):
        with pytest.raises(InputError, match=r"'rel': it is flagged together with 'trm' in row 5, 6, 7,"):
            parse(frame, event_column="rel", **options)


@pytest.mark.parametrize(
    ("frame", "options", "dictionary"),
    [
        (FLAGGED.drop(columns=["trm", "dead"]), {"event_column": "rel"}, ()),
        (FLAGGED.drop(columns=["rel", "dead"]), {"event_column": "trm"}, ()),
        (status(0, 2, 3).rename(columns={"status": "agvhd"}), {"event_column": "agvhd", "events": "2,3"}, ()),
        (status(0, 1, 0), {"event_column": "status"}, [("status", "Grade 2-4 acute GVHD")]),
        (status(0, 1, 2), {"event_column": "status", "events": "1=relapse", "censored": "0,2"}, ()),
        (status("alive", "x", "dead"), {"event_column": "status", "events": "x", "censored": "alive,dead"}, ()),
        (status(0, 1, 0).assign(dead=CLEAN.dead), {"event_column": "status"}, ()),
    ],
)
def test_an_event_that_death_can_prevent_needs_a_competing_event_or_a_statement(frame, options, dictionary):
    with pytest.raises(InputError, match=OPTIONS_NAMED):
        parse(frame, dictionary, **options)
    assert parse(frame, dictionary, **options, no_competing_event=True).study.causes == ()


def test_nothing_competes_with_an_outcome_that_includes_death():
    for name in ("dead", "dfs", "efs", "agvhd24dead", "relapse_or_death"):
        assert parse(FLAGGED.assign(**{name: CLEAN.dead}), event_column=name).study.causes == ()
    died_later = CLEAN.assign(event=CLEAN.dead, dead=1, os_time=CLEAN.time + 5)
    assert parse(died_later, event_column="event").study.causes == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": "1=relapse,2"}, "every code or of none"),
        ({"events": "1=a,1=b"}, "two meanings"),
        ({"events": "1,2", "censored": "0,2"}, "two meanings"),
        ({"events": "1,2", "missing": "status=2"}, "in --missing too"),
        ({"events": "1=a,2=b,3=c"}, "no patient has the cause 'c'"),
        ({"events": "1=a/b,2=a+b"}, "different names"),
        ({"events": "1=a,2=b", "no_competing_event": True}, "contradicts"),
        ({"events": "1=relapse"}, "not known to be an event or censoring"),
    ],
)
def test_bad_codes(options, message):
    with pytest.raises(InputError, match=message):
        parse(CLEAN, event_column="status", **options)


def test_an_event_goes_with_its_own_time():
    frame = FLAGGED.assign(intxrel=CLEAN.time, intxsurv=CLEAN.time + 3 * FLAGGED.rel)
    assert parse(frame, event_column="rel", time_column=None).study.time_column == "intxrel"
    with pytest.raises(InputError, match="--time-column intxrel"):
        parse(frame, event_column="rel", time_column="intxsurv")
    with pytest.raises(InputError, match="--time-column intxrel"):
        parse(frame.assign(intxcgvhd=CLEAN.time / 2), event_column="rel", time_column="intxcgvhd")
    in_days = parse(frame.assign(intxrel_days=CLEAN.time * 30), event_column="rel", time_column="intxrel_days")
    assert in_days.study.time_unit == "days"


def test_the_outcome_is_named_only_where_something_says_what_it_is():
    def names(frame, *dictionary, **options):
        study = parse(frame, dictionary, **options).study
        return study.outcome_name, study.cause_in_words(1)

    assert names(CLEAN) == ("Overall survival", "death")
    assert names(CLEAN, outcome_name="Survival") == ("Survival", "death")
    assert names(status(0, 1, 1), event_column="status") == (None, "the event")
    assert names(status("alive", "dead", "dead"), event_column="status") == ("Overall survival", "death")
    assert names(status(0, 1, 1), ("status", "Treatment failure"), event_column="status")[0] == "Treatment failure"
    assert names(FLAGGED, event_column="rel") == ("Relapse and death without relapse", "relapse")


def test_several_codes_for_censoring_get_a_warning_unless_nothing_competes(caplog):
    options = {"event_column": "status", "events": "1", "censored": "0,2"}
    parse(status(0, 1, 2), **options, no_competing_event=True)
    parse(status(0, 1, 0), **options)
    assert "count as censoring" not in caplog.text
    parse(status(0, 1, 2), **options)
    assert "Several codes of 'status' count as censoring" in caplog.text


@pytest.mark.parametrize("labels", [("Expired", "Surviving"), ("Verstorben", "Lebt"), ("Died of any cause", "Well")])
def test_labels_that_are_not_understood_are_shown_and_asked_about(labels):
    frame, dictionary = status(1, 0, 0), coded("status", "", dict(enumerate(labels)))
    with pytest.raises(InputError, match=f"not understood.*--events.*0={labels[0]}") as error:
        parse(frame, dictionary, event_column="status")
    assert ("--events 0 --censored 1" in str(error.value)) == (labels[0] != "Verstorben")
    assert same_outcomes(parse(frame, dictionary, event_column="status", events="0").outcomes, parse(CLEAN).outcomes)


def test_a_competing_event_that_patients_survive_is_not_called_a_death():
    frame = FLAGGED.rename(columns={"rel": "gf", "trm": "dwogf"})
    assert parse(frame, event_column="gf").study.cause_in_words(2) == "death without graft failure"
    survived = frame.assign(dead=frame.dead * (frame.index % 2))
    assert parse(survived, event_column="gf").study.cause_in_words(2) == "another event before graft failure"


@pytest.mark.parametrize("name", ["cgvhd", "pfs", "lfs", "dfs24"])
def test_the_survival_time_is_not_that_of_another_registry_flag(name):
    with pytest.raises(InputError, match="'intxsurv' is the time of another event"):
        parse(CLEAN.assign(intxsurv=CLEAN.time, **{name: CLEAN.dead}), time_column="intxsurv", event_column=name)
