"""Every drawn point and line against the data. The drawings are read back from the page, by their tick labels."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest

from hct.cohort import Horizon, Outcomes
from hct.report import report_files
from hct.report.calibration import calibration_charts, decision_chart
from hct.report.charts import Axis, Chart, Series
from hct.report.curves import curve_charts, stacked_chart
from hct.report.histograms import time_histogram
from hct.report.outcomes import risk_group_parts
from hct.report.privacy import count
from hct.report.subsets import Subset, course_of, courses_within
from hct.report.tables import csv_files
from hct.report.views import views_of
from tests.reports import COMPETING, COX, NAMED, PROVENANCE, csv_rows, make_cohort, make_results, section, validation_of

MONTHS = Axis(0, 36, 6)
SURVIVAL = make_cohort({"A": 30}).study


def incidence(outcomes, cause, times):
    """Aalen-Johansen, one event time after another."""
    steps, values, free = np.unique(outcomes.time[outcomes.event]), [0.0], 1.0
    for step in steps:
        at_risk, ended = (outcomes.time >= step).sum(), outcomes.cause[outcomes.time == step]
        values.append(values[-1] + free * (ended == cause).sum() / at_risk)
        free *= 1 - (ended > 0).sum() / at_risk
    return np.array(values)[np.searchsorted(steps, times, side="right")]


def small(number):
    return 1 <= round(number) <= 10


def whole(outcomes, cause=1, horizons=(12.0, 6.0, 24.0)):
    return course_of(Subset("All", count(len(outcomes)), np.arange(len(outcomes))), outcomes, cause, horizons)


def random_outcomes(seed, causes=1):
    """Small cohorts whose events bunch early. Some have tied times, and events at time 0."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(25, 500)
    onset, seen = 25 * rng.weibull(rng.uniform(0.4, 2), rows), rng.uniform(10, 60, rows)
    cause = (onset <= seen) * rng.integers(1, causes + 1, rows)
    return Outcomes(np.minimum(onset, seen).round(seed % 3), cause > 0, cause)


def assert_true(series, truth):
    assert series.y == pytest.approx(truth(series.x))
    for at in np.flatnonzero(series.joined):
        between = np.linspace(series.x[at], series.x[at + 1], 40)
        assert np.abs(np.interp(between, series.x, series.y) - truth(between)).max() <= 0.01 + 1e-9


def assert_discreet(series, course):
    """No two figures, drawn or in a table, are a small count apart; nor is a withheld one near a drawn one."""
    so_far = course.events_by([-1, *series.x, *course.shown])
    assert not any(map(small, np.diff(np.sort(so_far))))
    for horizon in course.withheld:
        assert horizon not in series.x
        assert not any(series.x[at] < horizon < series.x[at + 1] for at in np.flatnonzero(series.joined))
    assert (course.outcomes.time >= series.x[-1]).sum() >= 11


@pytest.mark.parametrize("seed", range(30))
def test_a_kaplan_meier_curve_is_true_at_every_point_and_along_every_line(seed):
    course = whole(outcomes := random_outcomes(seed))
    charts = curve_charts("", [course], MONTHS, SURVIVAL)
    assert charts or not course.events_by(course.shown).any()
    for chart in charts:
        assert_true(chart.series[0], lambda times: 1 - incidence(outcomes, 1, times))
        assert_discreet(chart.series[0], course)
        assert set(course.shown) <= set(chart.series[0].x)


@pytest.mark.parametrize("seed", range(15))
def test_stacked_incidences_are_true_and_hide_each_causes_small_counts(seed):
    outcomes = random_outcomes(seed, causes=2)
    courses = [whole(outcomes, cause) for cause in (1, 2)]
    chart, below = stacked_chart(courses, ["relapse", "death"], MONTHS), []
    assert chart or min(course.events for course in courses) < 50
    for layer in chart.series if chart else ():
        below.append(layer.style + 1)
        assert_true(layer, lambda times: sum(incidence(outcomes, cause, times) for cause in below))
        assert layer.y - layer.base == pytest.approx(incidence(outcomes, below[-1], layer.x))
        assert_discreet(layer, courses[layer.style])


def test_a_gap_in_a_layer_is_shaded_down_to_its_base_and_does_not_look_like_zero():
    times, top = np.array([0.0, 36]), np.array([0.25, 0.5])
    layer = Series("layer", times, top, joined=np.array([False]), base=np.zeros(2), monotone=True)
    chart = Chart("", MONTHS, Axis(0, 1, 0.25), [layer])
    assert chart.gap_boxes(layer) == f"M58.0 {chart.down(0)}H342.0V{chart.down(0.5)}H58.0Z"


def test_one_causes_curve_is_its_cumulative_incidence():
    outcomes = make_cohort({"A": 400}, study=COMPETING).outcomes
    (chart,) = curve_charts("", [whole(outcomes, 2)], MONTHS, make_cohort({"A": 30}, study=COMPETING).study)
    assert_true(chart.series[0], lambda times: incidence(outcomes, 2, times))


def test_a_large_cohorts_curve_has_no_gap():
    outcomes = make_cohort({"A": 8000}).outcomes
    (chart,) = curve_charts("", [whole(outcomes)], MONTHS, SURVIVAL)
    assert chart.series[0].joined.all() and chart.series[0].x[0] == 0 and chart.series[0].x[-1] > 35


def test_a_rare_cause_is_named_and_not_drawn():
    cause = np.repeat([1, 2, 0], [100, 6, 100])
    outcomes = Outcomes(np.where(cause, np.arange(206) % 30 + 0.5, 50), cause > 0, cause)
    chart = stacked_chart([whole(outcomes, 1), whole(outcomes, 2)], ["relapse", "graft failure"], MONTHS)
    assert [layer.label for layer in chart.series] == ["Relapse"]
    assert chart.note == "Not drawn: graft failure."


def test_the_first_cause_is_drawn_wherever_its_table_has_a_figure():
    cause = np.repeat([1, 2, 0], [15, 60, 100])
    outcomes = Outcomes(np.where(cause, np.arange(175) % 5 + 0.5, 50), cause > 0, cause)
    chart = stacked_chart([whole(outcomes, 1), whole(outcomes, 2)], ["relapse", "death"], MONTHS)
    assert [layer.label for layer in chart.series] == ["Relapse", "Death"]


@dataclass
class Drawing:
    """One figure of the page, in the units of its axes."""

    markup: str

    def scale(self, axis):
        ticks = re.findall(rf'<text class="{axis}"(?: x="[\d.]+")?? {axis}="([\d.]+)"[^>]*>([\d.]+)(%?)<', self.markup)
        places, values = np.array([(float(at), float(value) / (100 if unit else 1)) for at, value, unit in ticks]).T
        return np.poly1d(np.polyfit(places, values, 1))

    def series(self, kind):
        """For each label: its unbroken shapes, and its markers."""
        x, y = self.scale("x"), self.scale("y")
        labels = re.findall(r"</svg><span>(.*?)</span>", self.markup)
        for label, group in zip(labels, re.findall(rf'(?s)<g class="{kind} .*?</g>', self.markup), strict=True):
            shapes = [re.findall(r"([\d.]+) ([\d.]+)", shape) for shape in re.search('d="(.*?)"', group)[1].split("M")]
            shapes += [[marker] for marker in re.findall(r'x="([\d.]+)" y="([\d.]+)"', group)]
            yield label, [np.array([(x(float(a)), y(float(b))) for a, b in shape]) for shape in shapes if shape]


@pytest.mark.parametrize("seed", range(3))
def test_the_pages_own_drawing_agrees_with_the_data_and_the_table(seed):
    cohort = make_cohort({"A": 100, "B": 55}, seed)
    results = make_results(cohort, (COX,))
    files, (view,) = report_files(results, PROVENANCE), views_of(results.cross_validation)
    page = files["report.html"].decode()
    courses = {one.subset.name: one for one in (view.everyone, *view.groups.values(), *view.risk_groups)}
    figures = re.findall(r'(?s)<figure>(?:(?!</figure>).)*class="line.*?</figure>', section(page, "outcomes"))
    figures += re.findall(r"(?s)<figure>.*?</figure>", section(page, "risk-groups"))
    drawn = dict(one for figure in figures for one in Drawing(figure).series("line"))
    assert set(drawn) == set(courses)
    for name, shapes in drawn.items():
        for shape in shapes:
            times = np.linspace(shape[0, 0], shape[-1, 0], 200)
            line = np.interp(times, *shape.T)
            earlier, later = (1 - incidence(courses[name].outcomes, 1, times + slip) for slip in (-0.03, 0.03))
            assert ((later - 0.011 <= line) & (line <= earlier + 0.011)).all()
    assert all({6, 12, 24} <= set(map(float, re.findall(r'class="x".*?>(.*?)<', figure))) for figure in figures)
    for row in csv_rows(files, "risk_groups"):
        course, horizon = courses[row["risk_group"]], float(row["horizon"])
        assert float(row["predicted"]) == pytest.approx(view.risk(horizon)[course.subset.rows].mean(), abs=0.005)
        if row["observed"]:
            assert float(row["observed"]) == pytest.approx(incidence(course.outcomes, 1, horizon), abs=0.0051)


def known_case(cases, risks, study=NAMED, other=0):
    """Without censoring: of each 100 patients at one of `risks`, so many have the event at 3 months."""
    place = np.tile(np.arange(100), len(cases))
    cause = np.where(place < np.repeat(cases, 100), 1, 2 * (place >= 100 - other))
    cohort = make_cohort({"A": len(cause)}, study=study | {"horizons": (Horizon(time=12, name="12"),)})
    outcomes = Outcomes(np.select([cause == 1, cause == 2], [3.0, 1.0], 30.0), cause > 0, cause)
    return views_of(validation_of(cohort, outcomes, np.repeat(risks, 100)))[0]


@pytest.mark.parametrize(("study", "other"), [(NAMED, 0), (COMPETING, 20)])
def test_calibration_and_decision_curve_of_a_known_case(study, other):
    view = known_case([20, 60], [0.105, 0.705], study, other)  # one minus Kaplan-Meier would give 25% and 75%
    points = calibration_charts(view, 12)[0].series[-1]
    assert (points.x, points.y) == (pytest.approx([0.105, 0.705]), pytest.approx([0.2, 0.6]))
    assert points.intervals[0][1:] == pytest.approx((0.132, 0.292), abs=1e-3)  # logit(0.2) -+ t(99) / 4
    _, everyone, model = decision_chart(view, 12).series
    odds = model.x / (1 - model.x)
    truth = np.select([model.x < 0.105, model.x < 0.705], [80 - 120 * odds, 60 - 40 * odds]) / 200
    assert model.y == pytest.approx(truth)
    assert np.interp(0.2, everyone.x, everyone.y) == pytest.approx((80 - 120 / 4) / 200)


def test_a_risk_group_with_few_events_is_pooled_with_its_neighbour():
    view = known_case([3, 17, 30, 50], [0.1, 0.2, 0.3, 0.4])
    assert [one.subset.name for one in view.risk_groups] == ["Lower-risk half", "Third quarter", "Highest-risk quarter"]
    assert calibration_charts(view, 12)[0].series[-1].y == pytest.approx([0.1, 0.3, 0.5])


def test_where_quarters_are_withheld_at_a_later_horizon_their_half_is_given():
    time = np.tile(np.repeat([3.0, 20, 40], [30, 6, 64]), 4)
    cohort = make_cohort(
        {"A": 400}, study=NAMED | {"horizons": (Horizon(time=12, name="12"), Horizon(time=24, name="24"))}
    )
    views = views_of(validation_of(cohort, Outcomes(time, time < 40), np.repeat([0.1, 0.2, 0.3, 0.4], 100)))
    rows = csv_rows(csv_files(risk_group_parts(views)[0].tables), "risk_groups")
    assert [(row["risk_group"], row["predicted"], row["observed"]) for row in rows[-3:]] == [
        ("Highest-risk quarter", "0.40", ""),
        ("Lower-risk half", "0.15", "0.36"),
        ("Higher-risk half", "0.35", "0.36"),
    ]


def test_the_decision_curve_has_a_gap_where_few_patients_reach_the_threshold():
    model = decision_chart(known_case([30, 50, 95], [0.205, 0.405, 0.805]), 12).series[-1]
    assert 0.4 in model.x and 0.81 in model.x
    assert not ((model.x > 0.405) & (model.x < 0.805)).any()
    assert not model.joined[list(model.x).index(0.4)]


def test_a_withheld_risk_is_in_no_chart():
    view = known_case([2, 5], [0.1, 0.2])
    assert view.everyone.withheld == (12,)
    assert (calibration_charts(view, 12), decision_chart(view, 12), view.risk_groups) == ([], None, [])


def test_a_risk_near_none_or_near_another_is_withheld():
    time = np.repeat([2.0, 9, 20, 40], [4, 36, 5, 55])
    course = whole(Outcomes(time, time < 40))
    assert (course.shown, course.withheld) == ((12,), (6, 24))


def test_a_lone_withheld_risk_takes_a_neighbour_with_it():
    time = np.concatenate([np.where(np.arange(size) < cases, 3.0, 40) for size, cases in ((50, 4), (60, 20), (70, 30))])
    subsets = [Subset("", count(high - low), np.arange(low, high)) for low, high in pairwise([0, 50, 110, 180])]
    courses = courses_within(whole(Outcomes(time, time < 40), horizons=[12.0]), subsets, [12.0])
    assert [course.shown for course in courses] == [(), (), (12,)]


@pytest.mark.parametrize("seed", range(10))
def test_bars_hold_every_patient_and_no_small_count(seed):
    times = random_outcomes(seed).time
    (chart,) = time_histogram("", times, SURVIVAL, 0)
    (bars,) = chart.series
    patients = bars.y * np.diff(bars.x) / float(chart.y.label.split()[-1]) * len(times)
    assert patients.sum() == pytest.approx(len(times))
    assert not any(map(small, patients))


@pytest.mark.parametrize(("low", "high"), [(0, 0), (3, 3), (-1.3, 5.2), (0.0001, 0.01), (0.5, 0.7), (0, 4321)])
def test_an_axis_covers_its_range_with_few_ticks(low, high):
    axis = Axis.over(low, high)
    assert axis.low <= low + 1e-12 and high <= axis.high + 1e-12
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 7


def test_a_horizon_takes_the_place_of_a_tick_beside_it():
    axis = Axis.of_time(24, "Months", True, [(3.29, "100d"), (12, "1y")])
    assert [label for _, label in axis.ticks] == ["0", "100d", "6", "1y", "18", "24"]
    assert [label for _, label in Axis.of_time(24, "", True, [(6.5, "200d")]).ticks] == ["0", "200d", "12", "18", "24"]
