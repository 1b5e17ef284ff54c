from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hct.cohort import Outcomes
from hct.evaluation import evaluate, evaluation_times
from hct.metrics.kaplan_meier import kaplan_meier
from hct.report.describing import Subset, characteristics, missing_values
from hct.report.groups import tabulate
from hct.report.models import calibration_charts, decision_chart
from hct.report.outcomes import survival_charts, time_axis, time_histograms
from hct.report.privacy import at_least, balance, count, part, safe_cuts, share


def small(number):
    return 1 <= round(number) <= 10


def everyone(rows):
    return [Subset("All", count(rows), np.arange(rows))]


def drawn(rows, seed):
    rng = np.random.default_rng(seed)
    return Outcomes(rng.exponential(20, rows).round(1), rng.random(rows) < 0.6)


def test_counts_as_shown():
    assert [str(count(n)) for n in (0, 1, 10, 11, 28800)] == ["0", "<11", "<11", "11", "28,800"]
    assert [str(at_least(n)) for n in (0, 10, 11, 19, 27)] == ["0", "<11", "11", "11", "20"]


@pytest.mark.parametrize(
    ("patients", "whole", "as_count", "as_share"),
    [
        (0, 200, "0", "0%"),
        (4, 200, "<11", "<11 patients"),
        (50, 200, "50", "25%"),
        (197, 200, "190 to 199", "all but <11"),
        (200, 200, "200", "100%"),
        (13, 40, "13", "30%"),
        (12, 9000, "12", "under 1%"),
        (11, 12, "1 to 11", "withheld"),
        (3, 12, "1 to 11", "withheld"),
    ],
)
def test_neither_a_part_nor_its_rest_is_given_away(patients, whole, as_count, as_share):
    assert (str(part(patients, whole, count(whole))), share(patients, whole)) == (as_count, as_share)


@given(st.lists(st.integers(0, 25) | st.integers(0, 500), min_size=2, max_size=6).filter(lambda sizes: sum(sizes) > 10))
def test_a_total_never_settles_a_hidden_cell(sizes):
    cells, total = balance([count(size) for size in sizes], count(sum(sizes)))
    assert total.low <= sum(sizes) <= total.high
    for at, (size, cell) in enumerate(zip(sizes, cells, strict=True)):
        assert cell.low <= size <= cell.high
        if small(size):
            others = cells[:at] + cells[at + 1 :]
            least = max(1, total.low - sum(other.high for other in others))
            most = min(10, total.high - sum(other.low for other in others))
            assert least < most
        elif not any(map(small, sizes)):
            assert cell.exact and total.exact


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 40)), min_size=1, max_size=20))
def test_joined_bins_hold_no_small_count(bins):
    series = np.array(bins).T
    cuts = safe_cuts(*series)
    if any(small(row.sum()) for row in series):
        assert cuts == []
    else:
        assert (cuts[0], cuts[-1]) == (0, len(bins))
        assert not any(small(row[start:stop].sum()) for row in series for start, stop in pairwise(cuts))


@given(st.integers(60, 400), st.integers(0, 1000))
def test_curves_are_exact_but_coarse(rows, seed):
    outcomes = drawn(rows, seed)
    subsets = [*everyone(rows), Subset("Rare", count(10), np.arange(10))]
    (curves,) = survival_charts("", outcomes, subsets, time_axis(outcomes.time, 0.9, ""))
    (line,) = curves.chart.series
    assert line.y[1:] == pytest.approx(kaplan_meier(outcomes)(line.x[1:]))
    so_far = [(outcomes.event & (outcomes.time <= time)).sum() for time in line.x[1:]]
    assert not any(map(small, np.diff(so_far, prepend=0)))
    assert (outcomes.time > line.x[-1]).sum() >= 11


@given(st.integers(5, 400), st.integers(0, 1000))
def test_bars_hold_every_patient_and_no_small_count(rows, seed):
    outcomes = drawn(rows, seed)
    sizes = [size for size in (outcomes.event.sum(), (~outcomes.event).sum()) if size >= 11]
    for chart, size in zip(time_histograms(outcomes, ""), sizes, strict=True):
        (bars,) = chart.series
        patients = bars.y * np.diff(bars.x) / float(chart.y.label.split()[-1]) * size
        assert patients.sum() == pytest.approx(size)
        assert not any(map(small, patients))


def test_a_calibration_bin_with_few_events_joins_its_neighbour():
    event = np.concatenate([np.arange(50) < 3, np.arange(50) < 17, np.arange(50) < 30])
    outcomes, event_free = Outcomes(np.where(event, 3.0, 30.0), event), np.repeat([0.9, 0.7, 0.4], 50)
    (chart,) = calibration_charts(outcomes, event_free, 12, everyone(150))
    assert chart.series[-1].y == pytest.approx([20 / 100, 30 / 50])


def test_the_decision_curve_skips_thresholds_that_few_patients_reach():
    event_free = np.where(np.arange(200) < 4, 0.18, 0.58)
    thresholds = decision_chart(drawn(200, 0), event_free, 12).series[-1].x
    assert 0.4 in thresholds and 0.85 in thresholds
    assert not ((thresholds > 0.42) & (thresholds < 0.82)).any()


def test_an_observed_risk_near_none_or_near_another_is_withheld():
    time = np.repeat([2.0, 9, 20, 40], [4, 36, 5, 55])
    outcomes, horizons = Outcomes(time, time < 40), (6.0, 12.0, 24.0)
    times, groups = evaluation_times(outcomes, horizons), np.full(100, "A", dtype=object)
    found = evaluate(outcomes, groups, -time, times, np.full((100, len(times)), 0.5), horizons, None, 0)
    at_6, at_12, at_24 = (row.metrics for row in tabulate(found, None).overall.horizons)
    assert at_12.observed.value == pytest.approx(0.4)
    for hidden in (at_6, at_24):
        assert (hidden.observed, hidden.observed_over_expected, hidden.brier) == (None, None, None)


def test_features_show_no_rare_label_and_no_patients_value():
    features = pd.DataFrame(
        {
            "name": pd.Categorical([f"person {k}" for k in range(120)]),
            "age": np.where(np.arange(120) < 3, np.nan, 30.123 + np.arange(120) / 2),
            "sex": pd.Categorical(["f"] * 95 + ["m"] * 11 + ["f"] * 14),
        }
    )
    subsets = [Subset("A", count(100), np.arange(100)), Subset("B", count(20), np.arange(100, 120))]
    assert [(row.feature, row.cells) for row in characteristics(features, list(features), subsets)] == [
        ("age", ("56 (44 to 68)", "withheld")),
        ("sex", ("all but <11", "all but <11")),
    ]
    (row,) = missing_values(features, list(features), subsets)
    assert (row.feature, row.cells) == ("age", ("<11 patients", "0%"))
