"""Every drawn point and line against the data. The drawings are read back from the page, by their tick labels."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from hct.cohort import Horizon, Outcomes
from hct.report import report_files
from hct.report.calibration import calibration_chart, decision_parts
from hct.report.charts import Axis
from hct.report.views import views_of
from tests.reports import COMPETING, COX, NAMED, PROVENANCE, csv_rows, make_cohort, make_results, section, validation_of


def incidence(outcomes, cause, times):
    """Aalen-Johansen, one event time after another."""
    steps, values, free = np.unique(outcomes.time[outcomes.event]), [0.0], 1.0
    for step in steps:
        at_risk, ended = (outcomes.time >= step).sum(), outcomes.cause[outcomes.time == step]
        values.append(values[-1] + free * (ended == cause).sum() / at_risk)
        free *= 1 - (ended > 0).sum() / at_risk
    return np.array(values)[np.searchsorted(steps, times, side="right")]


@dataclass
class Drawing:
    """One figure of the page, in the units of its axes."""

    markup: str

    def scale(self, axis):
        ticks = re.findall(rf'<text class="{axis}"(?: x="[\d.]+")?? {axis}="([\d.]+)"[^>]*>([\d.]+)(%?)<', self.markup)
        places, values = np.array([(float(at), float(value) / (100 if unit else 1)) for at, value, unit in ticks]).T
        return np.poly1d(np.polyfit(places, values, 1))

    def steps(self):
        """Each curve's label, times and values."""
        labels = re.findall(r"</svg><span>(.*?)</span>", self.markup)
        for label, path in zip(labels, re.findall(r'<g class="steps .*? d="(.*?)"', self.markup), strict=True):
            across, down = np.array(re.findall(r"([\d.]+)[ V]([\d.]+)", path), dtype=float).T
            yield label, self.scale("x")(across), self.scale("y")(down)


@pytest.mark.parametrize(("seed", "study"), [(0, NAMED), (1, COMPETING), (2, NAMED | {"exact_counts": True})])
def test_the_drawing_is_within_half_a_point_of_the_data_and_on_one_grid(seed, study):
    results = make_results(make_cohort({"A": 250, "B": 150}, seed, study=study), (COX,))
    files, view = report_files(results, PROVENANCE), views_of(results.cross_validation)[0]
    for name, subsets in (("outcomes", view.groups.values()), ("risk-groups", view.risk_groups)):
        markup = section(files["report.html"].decode(), name)
        drawn = Drawing(re.search(r"(?s)<figure>.*?</figure>", markup)[0]).steps()
        for subset, (label, times, values) in zip(subsets, drawn, strict=True):
            grid = view.grid[np.abs(times[:, None] - view.grid).argmin(axis=1)]
            assert label == subset.name and len(times) > 5 and times == pytest.approx(grid, abs=0.02)
            risks = incidence(view.cohort.outcomes.take(subset.rows), 1, grid)
            slack = 0.001 if view.rule.exact else 0.006
            assert values == pytest.approx(risks if view.study.causes else 1 - risks, abs=slack)
    for row, group in zip(csv_rows(files, "risk_groups"), view.risk_groups, strict=False):
        assert float(row["predicted"]) == pytest.approx(view.risk(6)[group.rows].mean(), abs=0.005)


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
    points = calibration_chart([("", view, view.everyone)], 12, "").series[-1]
    assert (points.x, points.y) == (pytest.approx([0.105, 0.705]), pytest.approx([0.2, 0.6]))
    assert points.intervals[0][1:] == pytest.approx((0.13, 0.29))
    model, everyone = decision_parts([view])[0].charts[0].series
    odds = model.x / (1 - model.x)
    truth = np.select([model.x < 0.105, model.x < 0.705], [80 - 120 * odds, 60 - 40 * odds]) / 200
    assert model.y == pytest.approx(truth, abs=0.0051)
    assert everyone.y == pytest.approx((80 - 120 * everyone.x / (1 - everyone.x)) / 200, abs=0.0051)


def test_a_withheld_risk_is_in_no_chart():
    view = known_case([2, 5], [0.1, 0.2])
    assert calibration_chart([("", view, view.everyone)], 12, "").is_empty
    assert decision_parts([view]) == [] and view.risk_groups == []


@pytest.mark.parametrize(("low", "high"), [(0, 0), (3, 3), (-1.3, 5.2), (0.0001, 0.01), (0.5, 0.7), (0, 4321)])
def test_an_axis_covers_its_range_with_few_ticks(low, high):
    axis = Axis.over(low, high)
    assert axis.low <= low + 1e-12 and high <= axis.high + 1e-12
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 7
