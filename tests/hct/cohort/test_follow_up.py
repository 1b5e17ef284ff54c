import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter

from hct.cohort.parsing import parse_external
from hct.errors import InputError
from tests.studies import MONTH, parse, registry, same_outcomes, table_of

pytestmark = pytest.mark.usefixtures("flags")

CLEAN = registry()
DAYS = CLEAN.assign(time=(CLEAN.time * MONTH).round())
START = pd.Timestamp("2010-01-01") + pd.to_timedelta(np.arange(len(CLEAN)) * 7, "D")
END = START + pd.to_timedelta(DAYS.time.to_numpy(), "D")
BY_DATES = {"time_column": None, "start_column": "transplanted", "end_column": "last_seen"}


def event_free(cohort):
    fitted = KaplanMeierFitter().fit(cohort.outcomes.time, cohort.outcomes.event)
    return fitted.survival_function_at_times(cohort.study.horizon_times).to_numpy()


def dated(spell, start=START, end=END):
    return CLEAN.drop(columns="time").assign(transplanted=spell(start), last_seen=spell(end))


@pytest.mark.parametrize(("unit", "days"), [("days", 1), ("weeks", 7), ("years", 365.25)])
def test_the_default_horizons_are_the_same_times_in_every_unit(unit, days):
    cohort = parse(DAYS.assign(time=DAYS.time / days), time_unit=unit)
    assert [horizon.name for horizon in cohort.study.horizons] == ["6m", "12m", "24m"]
    assert event_free(cohort) == pytest.approx(event_free(parse(CLEAN)))


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("time", DAYS.time),
        ("efs_time", DAYS.time),
        ("time", DAYS.time / 6),
        ("time", DAYS.time.clip(upper=365)),
        ("time", DAYS.time.clip(upper=100)),
        ("os_years", CLEAN.time / 12),
    ],
)
def test_follow_up_that_cannot_be_months_needs_a_unit_or_bare_horizons(name, times):
    frame = CLEAN.assign(**{name: times})
    with pytest.raises(InputError, match="--time-unit"):
        parse(frame, time_column=name)
    study = parse(frame, time_column=name, horizons="2").study
    assert (study.time_unit, study.time_in_words(2)) == (None, "time 2")


def test_the_unit_comes_from_the_option_then_the_dictionary_then_the_name():
    def unit(name, *dictionary, **options):
        study = parse(CLEAN.rename(columns={"time": name}), dictionary, time_column=name, **options).study
        return study.time_unit, study.sources.get("time_unit")

    assert unit("time") == (None, None)
    assert unit("intxsurv") == ("months", "convention")
    assert unit("intxsurvdays") == ("days", "convention")
    assert unit("intxsurv", ("intxsurv", "Follow-up, weeks")) == ("weeks", "dictionary")
    assert unit("intxsurv", ("intxsurv", "Follow-up, weeks"), time_unit="years") == ("years", "option")


def test_horizons_with_units():
    study = parse(CLEAN, time_unit="months", horizons="1 Year,100d,6").study
    assert [horizon.name for horizon in study.horizons] == ["100d", "6", "1y"]
    assert 100 <= study.horizon_times[0] * MONTH < 100.5 and study.horizon_times[1:] == (6, 12)
    assert list(map(study.time_in_words, study.horizon_times)) == ["100 days", "6 months", "1 year"]
    with pytest.raises(InputError, match=r"1y needs the unit.*--time-unit"):
        parse(CLEAN, horizons="1y")


@pytest.mark.parametrize(("frame", "end", "unit"), [(CLEAN, 24, None), (DAYS, 730, "days")])
def test_a_study_cut_off_at_a_horizon_supports_it(frame, end, unit):
    cut = frame.assign(time=frame.time.clip(upper=end), dead=frame.dead * (frame.time <= end))
    cohort = parse(cut, time_unit=unit)
    assert cohort.study.horizon_times[-1] == end
    assert event_free(cohort) == pytest.approx(event_free(parse(CLEAN)))


SPELLINGS = {
    **{
        pattern: lambda dates, pattern=pattern: dates.strftime(pattern)
        for pattern in (
            "%Y-%m-%d", "%Y/%m/%d 00:00", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y 12:00:00 AM",
            "%d%b%Y", "%d%b%Y:00:00:00", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y-%m-%dT00:00:00Z",
        )
    },
    "stored as dates": lambda dates: dates,
    "SAS": lambda dates: (dates - pd.Timestamp("1960-01-01")).days,
    "Excel": lambda dates: (dates - pd.Timestamp("1899-12-30")).days,
}  # fmt: skip


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_two_dates_give_days_and_one_is_never_a_duration(spelling):
    frame = dated(SPELLINGS[spelling])
    cohort = parse(frame, **BY_DATES)
    assert cohort.study.time_unit == "days"
    assert same_outcomes(cohort.outcomes, parse(DAYS, time_unit="days").outcomes)
    with pytest.raises(InputError, match=r"these are dates.*--start-column"):
        parse(frame, time_column="last_seen", time_unit="days", horizons="100")


def test_an_ambiguous_order_must_be_stated_and_later_tables_follow_it():
    start, end = (pd.DatetimeIndex([day.replace(day=3) for day in days]) for days in (START, END))
    frame = dated(SPELLINGS["%d/%m/%Y"], start, end)
    with pytest.raises(InputError, match=r"--date-order dmy.*--date-order mdy"):
        parse(frame, **BY_DATES)
    assert parse(frame, **BY_DATES, date_order="dmy").outcomes.time.tolist() == (end - start).days.tolist()
    study = parse(dated(SPELLINGS["%d/%m/%Y"]), **BY_DATES, time_unit="months").study
    assert parse_external(table_of(frame), study).outcomes.time == pytest.approx((end - start).days / MONTH)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("2009-12-31", "before that in 'transplanted' in row 1 "),
        ("2015-02-30", "not a date"),
        ("41000", "not a date"),
        ("2099-12-31", "in the future"),
    ],
)
def test_bad_dates(cell, message):
    frame = dated(SPELLINGS["%Y-%m-%d"])
    frame.loc[0, "last_seen"] = cell
    with pytest.raises(InputError, match=message):
        parse(frame, **BY_DATES)


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    frame = dated(lambda dates: np.where(dates.day <= 12, dates.strftime("%Y-%d-%m"), dates.strftime("%d/%m/%Y")))
    with pytest.raises(InputError, match="swapped"):
        parse(frame, **BY_DATES)


def test_a_date_of_death_alone_is_not_follow_up():
    frame = dated(SPELLINGS["%Y-%m-%d"])
    with pytest.raises(InputError, match="nobody is censored"):
        parse(frame.assign(last_seen=frame.last_seen.where(frame.dead == 1)), **BY_DATES)


def test_a_code_for_unknown_is_not_a_time():
    frame = CLEAN.assign(time=CLEAN.time.mask(CLEAN.index < 5, 999))
    with pytest.raises(InputError, match=r"--missing time=999 leaves those patients out \(5\)"):
        parse(frame, horizons="12")
    assert parse(frame, missing="time=999").left_out == 5


@pytest.mark.parametrize("unit", [None, "months"])
def test_a_later_table_in_another_unit_is_refused(unit):
    with pytest.raises(InputError, match="not on the clock of the training table"):
        parse_external(table_of(DAYS), parse(CLEAN, time_unit=unit).study)


def test_a_stray_negative_registry_interval_is_left_out_and_counted(caplog):
    def with_negatives(count, name="intxsurv"):
        return parse(CLEAN.assign(**{name: CLEAN.time.mask(CLEAN.index < count, -6.3)}), time_column=name)

    cohort = with_negatives(1)
    assert [(step.removed, step.remaining) for step in cohort.flow] == [(0, 300), (1, 299)]
    assert same_outcomes(cohort.outcomes, parse(CLEAN[1:]).outcomes)
    assert "'intxsurv': the time is negative in row 1" in caplog.text
    assert len(with_negatives(2, "time")) == 298
    for count, name in ((12, "intxsurv"), (4, "time")):
        with pytest.raises(InputError, match="a negative time"):
            with_negatives(count, name)


@pytest.mark.parametrize(("unit", "times"), [("years", DAYS.time), ("weeks", DAYS.time * 7)])
def test_a_stated_unit_that_gives_more_than_a_lifetime_is_refused(unit, times):
    with pytest.raises(InputError, match=f"cannot be in {unit}.*--time-unit"):
        parse(CLEAN.assign(time=times), time_unit=unit)


def test_a_stated_unit_holds_for_long_follow_up_in_later_tables_too():
    long = CLEAN.assign(time=CLEAN.time * 6)
    study = parse(long, time_unit="months").study
    assert len(parse_external(table_of(long), study)) == len(long)


def test_default_horizons_do_not_vanish_without_a_word(caplog):
    assert not parse(CLEAN, time_unit="days").study.horizons
    assert "none of the default horizons" in caplog.text and "--time-unit" in caplog.text
