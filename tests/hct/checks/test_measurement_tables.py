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
    measurements = cohort.patients.measurements
    patient, row = measurements.rows()
    return np.column_stack([patient, measurements.time[row], measurements.results[:, row].T])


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
    with pytest.raises(InputError, match="no date of the transplant"):
        read(WIDE.assign(time=taken))


SECOND_UNIT = {"by patient": WIDE.ID % 3 == 0, "by row": np.arange(len(WIDE)) % 5 == 0, "by time": WIDE.time > 5}
WIDE_SPREAD = WIDE.ldh * np.exp(np.random.default_rng(0).normal(0, 1.2, 500))[WIDE.ID]
REFUSED = {
    "other IDs": (WIDE.assign(ID=WIDE.ID + 400), "mostly do not match"),
    "padded IDs": (WIDE.assign(ID=WIDE.ID.map("{:02}".format)), "leading zeros"),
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
    "the end of each interval": (WIDE.assign(stop=np.where(IS_LAST, END, WIDE.time.shift(-1))), "end of follow-up"),
    "the time that is left": (WIDE.assign(left=(END - WIDE.time) * DAYS), "how long follow-up will last"),
    "each interval's event": (WIDE.assign(event=IS_LAST * PATIENTS.dead[WIDE.ID].to_numpy()), "marks the last row"),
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


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_MEASUREMENT_ROWS", 100)
    with pytest.raises(InputError, match="more than 100 rows"):
        decode_measurements(WIDE.to_csv(index=False).encode(), "labs.csv", ["ID"], "utf-8")


def test_the_study_holds_no_patients_extreme_result():
    extreme = WIDE.assign(ldh=WIDE.ldh.where(WIDE.ID != 3, 5_000 + WIDE.time))
    assert read(extreme).study.measuring.values[1].quantiles[-1] < 1_000
