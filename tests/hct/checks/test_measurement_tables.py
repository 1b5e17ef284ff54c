"""Tables of measurements as laboratories export them: what each cell means, and what is refused."""

import numpy as np
import pandas as pd
import pytest

from hct.cohort.parsing import Table, limits, parse_external, parse_patients, with_measurements
from hct.errors import InputError
from hct.synthetic import history_table, measurement_table
from job.tables import decode_measurements
from tests.courses import cohort_of, one_result_in_a_row

PATIENTS, WIDE = history_table(500, seed=0), measurement_table(500, seed=0)
LONG = {"measurement_name": "test", "measurement_value": "result"}
END = PATIENTS.intxsurv[WIDE.ID].to_numpy()
IS_LAST = (WIDE.ID.shift(-1) != WIDE.ID).to_numpy()
DAYS = 365.25 / 12


def read(measurements, patients=PATIENTS, **options):
    return cohort_of(patients, "death", measurements, **options)


def contents(cohort):
    series = cohort.patients.measurements.series()
    columns = [pd.Series(one.results, index=[one.patient, one.time]) for one in series]
    return pd.concat(columns, axis="columns").sort_index().reset_index().to_numpy()


CLEAN = read(WIDE)


def test_limits_repeats_blanks_and_strangers_each_have_a_meaning_and_are_counted():
    first = WIDE.astype({"ldh": object})
    first.loc[0, "ldh"], first.loc[1, "ldh"], first.loc[2, "ldh"], first.loc[3, "ldh"] = (
        "<100",
        ">= 500",
        "",
        "Not done",
    )
    repeat, stranger, untimed = (
        WIDE[4:5].assign(ldh=WIDE.ldh[4] + 50),
        WIDE[:7].assign(ID=-1),
        WIDE[:2].assign(time=None),
    )
    cohort = read(pd.concat([first, repeat, stranger, untimed]))
    ldh = contents(cohort)[:5, 3]
    assert ldh == pytest.approx([100, 500, np.nan, np.nan, WIDE.ldh[4] + 25], nan_ok=True)
    counts = cohort.tally.values["ldh"]
    assert (counts.limits, counts.repeats, counts.blanks) == (2, CLEAN.tally.values["ldh"].repeats + 1, 2)
    assert (cohort.tally.strangers, cohort.tally.untimed) == (7, 2)
    assert (contents(cohort)[:, 1] < 0).any()


def test_a_word_among_results_is_refused_until_it_is_explained():
    for table, options in ((WIDE, {}), (one_result_in_a_row(WIDE[["ID", "time", "ldh"]]), LONG)):
        table = table.astype(object)
        table.iloc[5, table.columns.get_loc("result" if options else "ldh")] = "Haemolysed"
        with pytest.raises(InputError, match="missing='ldh=haemolysed'"):
            read(table, **options)
        assert read(table, missing="ldh=haemolysed", **options).tally.values["ldh"].blanks == 1


def test_only_what_changes_is_a_value_and_the_rest_is_listed():
    others = {
        "sex": np.where(WIDE.ID % 2, "F", "M"),
        "status": PATIENTS.dead[WIDE.ID].to_numpy(),
        "intxsurv": END,
        "sample": np.arange(len(WIDE)) + 7_000,
        "reported": pd.Timestamp("2020-01-01") + pd.to_timedelta(WIDE.time * 30, "D"),
        "note": [f"see {row}" for row in range(len(WIDE))],
        "visit": WIDE.groupby("ID").cumcount(),
        "rare": WIDE.ldh.where(WIDE.ID < 5),
    }
    cohort = read(WIDE.assign(**others, chimerism=np.where(WIDE.ldh > 250, "Mixed", "Full")))
    assert cohort.tally.left_out.keys() == others.keys()
    assert cohort.study.measuring.names == ("albumin", "chimerism", "ldh", "sodium")
    assert cohort.study.measuring.values[1].labels == ("full", "mixed")
    assert read(WIDE, measured="LDH").study.measuring.names == ("ldh",)
    with pytest.raises(InputError, match="never changes"):
        read(WIDE.assign(**others), measured="ldh,status")


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y %H:%M", "%m/%d/%Y", "%d %b %Y"])
def test_dates_give_what_times_give(spelling):
    start = pd.Timestamp("2012-01-01") + pd.to_timedelta(PATIENTS.ID, "D")
    days = (PATIENTS.intxsurv * DAYS).round()
    dated = PATIENTS.assign(start=start, end=start + pd.to_timedelta(days, "D")).filter(regex="^(?!intx|rel$|trm$)")
    taken = start[WIDE.ID].to_numpy() + pd.to_timedelta((WIDE.time * DAYS).round() + 0.4, "D")
    options = {
        "outcome": (),
        "start_column": "start",
        "end_column": "end",
        "event_column": "dead",
        "time_unit": "months",
    }
    cohort = cohort_of(dated, measurements=WIDE.assign(time=taken.dt.strftime(spelling)), **options)
    assert contents(cohort) == pytest.approx(contents(CLEAN))
    if spelling.startswith("%d/"):
        row = WIDE[:1].assign(time="01/02/2012")
        first = later(dated[:1], pd.concat([row, row.assign(ID=-1, time="02/13/2012")]), cohort.study).measurements
        assert first.time * DAYS == pytest.approx([31])
        with pytest.raises(InputError, match="in the order dmy"):
            later(dated[:1], row.assign(time="02/13/2012"), cohort.study)
    with pytest.raises(InputError, match="no date of the transplant"):
        read(WIDE.assign(time=taken))


SECOND_UNIT = {"by patient": WIDE.ID % 3 == 0, "by row": np.arange(len(WIDE)) % 5 == 0, "by time": WIDE.time > 5}
WIDE_SPREAD = WIDE.ldh * np.exp(np.random.default_rng(0).normal(0, 1.2, 500))[WIDE.ID]
REFUSED = {
    "other IDs": (WIDE.assign(ID=WIDE.ID + 400), "mostly do not match"),
    "padded IDs": (WIDE.assign(ID=WIDE.ID.map("{:02}".format)), "leading zeros"),
    "a stray character in one row's ID": (WIDE.assign(ID=WIDE.ID.astype(str).mask(WIDE.index == 9, "0*")), r"'0\*'"),
    "shuffled IDs": (WIDE.assign(ID=np.random.default_rng(0).permutation(500)[WIDE.ID]), "after death"),
    "days": (WIDE.assign(time=WIDE.time * DAYS), "another clock"),
    "weeks": (WIDE.assign(time=WIDE.time * DAYS / 7), "another clock"),
    "years": (WIDE.assign(time=WIDE.time / 12), "another clock"),
    "from the diagnosis": (WIDE.assign(time=WIDE.time + 6), "after death"),
    **{f"two units {how}": (WIDE.assign(albumin=WIDE.albumin / np.where(rows, 10, 1)), "two units")
       for how, rows in SECOND_UNIT.items()},
    "two units of a wide range": (WIDE.assign(ldh=WIDE_SPREAD * np.where(SECOND_UNIT["by row"], 17.1, 1)), "two units"),
    "two stated units": (
        WIDE.assign(ldh=WIDE.ldh / (1 + WIDE.ID % 2), ldh_unit=np.where(WIDE.ID % 2, "a", "b")), "two units"
    ),
    "units beside the numbers": (WIDE.assign(ldh=WIDE.ldh.astype(str) + " U/L"), "a number with other text"),
    "words for times": (WIDE.assign(time="D" + (WIDE.time * 30).round().astype(str)), "neither a number nor a date"),
    "one result in a row, unsaid": (one_result_in_a_row(WIDE), "measurement_name='test'"),
    "too many values": (
        WIDE.join(pd.DataFrame({f"v{n}": WIDE.ldh for n in range(limits.MAX_MEASURED_VALUES)})), "which is the limit"
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", REFUSED)
def test_it_is_refused_with_its_cause(case):
    table, cause = REFUSED[case]
    with pytest.raises(InputError, match=cause):
        read(table)


@pytest.mark.parametrize("case", ["other IDs", "days", "years", "from the diagnosis", "two units by patient"])
def test_a_later_table_gets_the_same_verdict(case):
    table, cause = REFUSED[case]
    with pytest.raises(InputError, match=cause):
        parse_external(with_measurements(Table.from_frame(PATIENTS), Table.from_frame(table), "ID"), CLEAN.study)


@pytest.mark.parametrize(
    ("table", "cause"),
    [(WIDE.assign(albumin=WIDE.albumin / 10), "unit of training"), (REFUSED["days"][0], "another clock"),
     (WIDE.drop(columns="ldh"), "no column 'ldh'")],
)  # fmt: skip
def test_patients_without_outcomes_are_held_against_training(table, cause):
    with pytest.raises(InputError, match=cause):
        parse_patients(with_measurements(Table.from_frame(PATIENTS), Table.from_frame(table), "ID"), CLEAN.study)


RNG = np.random.default_rng(1)
APLASIA = np.where(WIDE.time.between(0.2, 0.7), RNG.choice([0.01, 0.02, 0.05, 0.1, 0.2], len(WIDE)), WIDE.ldh / 70)
ORDINARY = {
    "only the first weeks": WIDE[WIDE.time < 1.5],
    "only before the transplant": WIDE[WIDE.time < 0],
    "a tenth of the patients": WIDE[WIDE.ID % 10 == 0],
    "the whole hospital": pd.concat([WIDE.assign(ID=WIDE.ID + 500 * copy) for copy in range(4)]),
    "a viral load": WIDE.assign(cmv=np.where(RNG.random(len(WIDE)) < 0.8, 137, 10 ** RNG.uniform(3, 6, len(WIDE)))),
    "neutrophils": WIDE.assign(anc=APLASIA),
    "a wide range": WIDE.assign(ldh=WIDE_SPREAD),
    "two spellings of a unit": WIDE.assign(ldh_unit=np.where(WIDE.ID % 2, "U/L", "IU/L")),
    "results that are reported late": WIDE.assign(time=np.where(IS_LAST, END + 2 / DAYS, WIDE.time)),
    "platelets": WIDE.assign(plt=np.where(WIDE.time.between(0.2, 1.3), 18, 180) * RNG.lognormal(0, 0.35, len(WIDE))),
    "the age at each visit": WIDE.assign(age=PATIENTS.age_at_hct[WIDE.ID].to_numpy() + WIDE.time / 12),
}


@pytest.mark.parametrize("case", ORDINARY)
def test_an_ordinary_table_passes(case):
    assert "ldh" in read(ORDINARY[case]).study.measuring.names


def test_results_may_follow_an_outcome_that_is_not_death():
    options = {"outcome": (), "time_column": "t", "event_column": "e", "time_unit": "months"}
    table = PATIENTS.filter(regex="^(?!intx|rel$|trm$|dead$)").assign(t=PATIENTS.intxrel, e=PATIENTS.rel + PATIENTS.trm)
    with pytest.raises(InputError, match="may be death"):
        cohort_of(table, measurements=WIDE, **options)
    assert cohort_of(table, measurements=WIDE, outcome_name="Disease-free survival", **options).study.measuring


def test_the_user_can_state_that_a_value_has_one_unit():
    assert read(REFUSED["two units by time"][0], one_unit="albumin").study.measuring.values[0].is_one_unit


DEAD, RELAPSE = PATIENTS.dead[WIDE.ID].to_numpy(), PATIENTS.intxrel.where(PATIENTS.rel == 1)[WIDE.ID].to_numpy()
NEXT = np.where(IS_LAST, END, WIDE.time.shift(-1))
FORESIGHT = {
    "the end of each interval, in days": NEXT * DAYS,
    "the length of each interval": NEXT - WIDE.time,
    "the time that is left": (END - WIDE.time) * DAYS,
    "the time to relapse": RELAPSE - WIDE.time,
    "death in each interval": IS_LAST * DEAD,
    "relapse in each interval": 1 * ((WIDE.time < RELAPSE) & (RELAPSE <= NEXT)),
    "death within six months": DEAD * (END - WIDE.time < 6),
    "a value that only the dead have": WIDE.ldh.where(DEAD == 1),
    "the status, once for each patient": np.where(IS_LAST, DEAD, np.nan),
}


@pytest.mark.parametrize("case", FORESIGHT)
def test_a_column_from_the_future_is_never_learned_from(case):
    with pytest.raises(InputError, match="was not known on the day"):
        read(WIDE.assign(x=FORESIGHT[case]), measured="ldh,x")


def test_the_user_can_state_that_it_was_known():
    assert "x" in read(WIDE.assign(x=IS_LAST * DEAD), allow_leaky="x").study.measuring.names


def later(patients, measurements, study):
    return parse_patients(with_measurements(Table.from_frame(patients), Table.from_frame(measurements), "ID"), study)


def test_patients_in_aplasia_are_not_taken_for_another_unit():
    table = ORDINARY["platelets"]
    study = read(table).study
    assert later(PATIENTS[:40], table[table.time.between(0.3, 0.7)], study).measurements.counts.any()
    daily = np.where(np.arange(60) < 25, 18, 180) * RNG.lognormal(0, 0.1, 60)
    assert later(PATIENTS[:1], table[:60].assign(ID=0, time=np.arange(60) / DAYS, plt=daily), study).measurements


def test_a_stated_unit_is_held_against_that_of_training():
    study = read(ORDINARY["two spellings of a unit"]).study
    assert later(PATIENTS[:2], WIDE.assign(ldh=200 + 130 * WIDE.ID, ldh_unit=np.where(WIDE.ID, "U/L", "iu/l")), study)
    with pytest.raises(InputError, match="given in 'ukat/l'"):
        later(PATIENTS[:2], WIDE.assign(ldh_unit="ukat/L"), study)


def test_not_detected_is_the_lowest_result_among_numbers_and_a_label_among_labels():
    is_positive = RNG.random(len(WIDE)) < 0.1
    copies = RNG.integers(200, 10**6, len(WIDE)).astype(str)
    table = WIDE.assign(cmv=np.where(is_positive, copies, "Not detected"), mrd=np.where(is_positive, "pos", "neg"))
    cohort = read(table.assign(ebv=np.where(is_positive, copies, "")))
    values = {value.name: value for value in cohort.study.measuring.values}
    assert values["cmv"].span[0] == 0 and values["mrd"].labels == ("neg", "pos") and "ebv" in values
    assert cohort.tally.values["cmv"].limits == (~is_positive).sum()


def test_percent_signs_and_flags_are_no_part_of_a_result():
    marked = WIDE.assign(
        ldh=WIDE.ldh.astype(str) + np.where(WIDE.ldh > 250, " H", ""), albumin=WIDE.albumin.astype(str) + "%"
    )
    assert contents(read(marked)) == pytest.approx(contents(CLEAN))


@pytest.mark.parametrize("name", ["LDH (IFCC)", "lhd", "albumine"])
def test_a_later_table_may_have_other_values_but_not_other_spellings(name):
    long = one_result_in_a_row(WIDE)
    study = read(long, **LONG).study
    assert later(PATIENTS, long.replace({"sodium": "ferritin"}), study).measurements.counts.any()
    with pytest.raises(InputError, match="which training did not"):
        later(PATIENTS, pd.concat([long, long[:3].assign(test=name)]), study)


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_MEASUREMENT_ROWS", 100)
    with pytest.raises(InputError, match="more than 100 rows"):
        decode_measurements(WIDE.to_csv(index=False).encode(), "labs.csv", ["ID"], "utf-8")


def test_the_study_holds_no_patients_extreme_result():
    extreme = WIDE.assign(ldh=WIDE.ldh.where(WIDE.ID != 3, 5_000 + WIDE.time))
    assert read(extreme).study.measuring.values[1].span[-1] < 1_000
