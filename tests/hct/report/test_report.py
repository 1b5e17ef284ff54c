import html
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from hct.cohort import Outcomes
from hct.evaluation import Estimate
from hct.report import render_report
from hct.report.charts import Axis
from hct.report.describing import Subset
from hct.report.findings import findings
from hct.report.groups import tabulate
from hct.report.models import calibration_charts, decision_chart
from hct.report.privacy import count
from tests.reports import (
    COX,
    EVENT,
    MARKUP,
    MLP,
    PROVENANCE,
    TIMING,
    awkward_report,
    make_cohort,
    make_report,
    make_results,
)


def text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", re.sub(r"(?s)<style>.*</style>", "", markup))).split())


def section(page, name):
    return page[page.index(f'<h2 id="{name}"') :].partition("</section>")[0]


def first_screen(page):
    return text(page.partition("<nav")[0])


@pytest.fixture(scope="module")
def run():
    cohort = make_cohort({"Large": 700, "Medium": 300, "Rare": 7}, left_out=3)
    cohort.patients.features.loc[700:999, "signal"] = np.random.default_rng(1).normal(size=300)  # no use in "Medium"
    return cohort, make_results(cohort, (MLP, COX, EVENT, TIMING), outside=make_cohort({"Large": 200, "New": 90}, 1))


@pytest.fixture(scope="module")
def page(run):
    return render_report(*run, PROVENANCE)


def test_first_screen_answers_in_words(run, page):
    words, concordance = first_screen(page), run[1].scores.concordance
    assert f"{100 * concordance:.0f} times in 100" in words
    assert f"Concordance {concordance:.3f} (95% interval" in words
    assert "For whom is it worst? “Medium”. The gap is more than noise." in words
    assert "Is it better than a Cox model? Yes, by more than noise." in words
    assert "not a validated clinical tool" in words
    assert "Times are in the unit of t" in words
    assert "12 months" not in text(page)
    assert "synthetic" not in page.lower()


def test_synthetic_results_are_labelled_in_every_section(run):
    cohort, results = run
    synthetic = replace(results, scores=results.scores.model_copy(update={"synthetic": True}))
    page = render_report(replace(cohort, synthetic=True), synthetic, PROVENANCE)
    assert "say nothing about real patients" in first_screen(page)
    assert all("synthetic" in heading for heading in re.findall(r"<(?:h2|title).*", page.lower()))


def test_every_chart_is_drawn(page):
    assert re.findall(r'role="img" aria-label="(.*?)"', page) == [
        *("By group", "By predicted risk", "Time to event", "Follow-up of censored patients"),
        *("Target “log_rank”", "Target “event”", "Target “timing”"),
        *("All patients", "Large", "Medium", "Decision curve", "network: loss", "network: learning rate"),
    ]


def test_members_importances_and_provenance(run, page):
    member = run[1].scores.members["network"]
    assert f"network mlp log_rank direct 2 epochs {member.score:.4f} {member.weight:.2f} 2 2.5" in text(page)
    assert "Concordance lost signal 0.1" in text(section(page, "importance"))
    for fact in (PROVENANCE.command, "hct-job 1.2.3", "ab" * 32, "numpy 2.0"):
        assert fact in text(section(page, "reproduce"))


def test_outside_validation_stands_apart(run, page):
    concordance = run[1].scores.outside_validation.overall.concordance.value
    assert f"All patients 290 {concordance:.3f}" in text(section(page, "outside"))
    assert "New" not in page.replace(section(page, "outside"), "")


def test_small_counts_are_hidden_and_cannot_be_subtracted(page):
    words = text(page)
    assert "PATIENT-" not in page
    assert "Rows in the training table 1,008 to 1,017 Left out: time or event unknown <11 Included 1,007" in words
    assert "Rare <11 <11 withheld withheld withheld" in words
    assert "Large 697 to 706" in words
    for name in ("patients", "outcomes", "calibration"):
        assert "Rare" not in section(page, name)
    assert not re.search(r"<td[^>]*>([1-9]|10)</td>", page.replace(section(page, "model"), ""))


def test_users_text_stays_text():
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            addresses.update(value for name, value in attributes if name in ("href", "src"))

    page, tags, addresses = awkward_report(), set(), set()
    Tags().feed(page)
    assert "script" not in tags
    assert all(address.startswith(("#", "data:")) for address in addresses)
    assert MARKUP not in page
    for name in ("patients", "outcomes", "ranking", "calibration", "outside", "importance", "reproduce"):
        assert MARKUP in text(section(page, name))


@pytest.mark.parametrize(
    ("sizes", "options", "expected"),
    [
        ({"All patients": 200}, {"group_column": None}, "No groups were compared."),
        ({"A": 100, "B": 100}, {"time_scale": 1.0}, "Can its probabilities be trusted? It gives none."),
        ({f"G{k}": 4 for k in range(40)}, {}, "The groups are too small to compare."),
        ({"A": 8, "B": 8}, {}, "There are too few events to draw a curve."),
        ({"1": 100, "99": 100}, {}, "race 99"),
        ({"A": 200}, {"features": 300}, "(the first 20 of 300)"),
        ({f"G{k}": 30 for k in range(50)}, {}, "Only the 48 largest groups"),
    ],
)
def test_unusual_cohorts(sizes, options, expected):
    page = make_report(make_cohort(sizes, **options), members=(COX,))
    assert expected in text(page)
    assert "No member is a neural network." in page
    assert not re.search(r"\b(nan|inf|None)\b", page.replace("None: this run", ""))
    assert len(page) < 500_000


def test_undefined_metrics_and_no_cox_member():
    cohort = make_cohort({"A": 30, "B": 30})
    cohort = replace(cohort, outcomes=Outcomes(np.full(60, 5.0), np.ones(60, dtype=bool)))  # no comparable pair
    words = first_screen(make_report(cohort, members=(MLP,)))
    assert "How good is the model? That cannot be measured here." in words
    assert "this preset has no Cox member" in words


@pytest.mark.parametrize(
    ("field", "low", "value", "high", "answer"),
    [
        ("concordance", 0.49, 0.65, 0.8, "It is not shown to rank patients better than chance."),
        ("concordance", 0.52, 0.55, 0.6, "It ranks patients weakly."),
        ("concordance", None, 0.9, None, "There are too few patients to tell."),
        ("gain", -0.01, 0.02, 0.05, "Not clearly: the difference could be noise."),
        ("gain", -0.03, -0.02, -0.01, "No, it is worse than Cox."),
        ("ratio", 1.1, 1.2, 1.3, "No: on average they are too hopeful."),
        ("ratio", 0.7, 0.8, 0.9, "No: on average they are too gloomy."),
        ("ratio", 0.8, 1.2, 1.6, "No clear error on average, but the data leave room for one."),
        ("ratio", 0.95, 1.0, 1.05, "On average, they are close to what happened."),
    ],
)
def test_answers_claim_no_more_than_the_interval(run, field, low, value, high, answer):
    found, estimate = run[1].scores.cross_validation, Estimate(value=value, low=low, high=high)
    at_12 = found.overall.horizons[1].model_copy(update={"observed_over_expected": estimate})
    change = {
        "concordance": {"overall": found.overall.model_copy(update={"concordance": estimate})},
        "gain": {"gain_over_cox": found.gain_over_cox.model_copy(update={"concordance": estimate})},
        "ratio": {"overall": found.overall.model_copy(update={"horizons": (at_12,)}), "groups": ()},
    }[field]
    assert answer in [one.answer for one in findings(tabulate(found.model_copy(update=change), "race"), True, "12")]


@pytest.mark.parametrize(("low", "high", "named"), [(1.01, 1.43, False), (1.1, 1.31, True)])
def test_one_of_several_groups_is_called_miscalibrated_only_on_strong_evidence(run, low, high, named):
    def with_ratio(performance, low, value, high):
        ratio = Estimate(value=value, low=low, high=high)
        at_12 = performance.horizons[1].model_copy(update={"observed_over_expected": ratio})
        return performance.model_copy(update={"horizons": (at_12,)})

    found = run[1].scores.cross_validation
    large, medium, rare = found.groups
    groups = (with_ratio(large, 0.9, 1, 1.1), with_ratio(medium, low, 1.2, high), rare)
    found = found.model_copy(update={"overall": with_ratio(found.overall, 0.95, 1, 1.05), "groups": groups})
    finding = findings(tabulate(found, "race"), True, "12")[3]
    assert (finding.answer == "Not in every group.") == ("“Medium”" in finding.detail) == named


def test_a_gap_within_noise_is_called_so(run):
    found = run[1].scores.cross_validation
    within = found.model_copy(update={"gap": found.gap.model_copy(update={"beyond_noise": False})})
    assert findings(tabulate(within, "race"), True, "12")[1].answer == "“Medium”. But the gap could be noise."


def test_calibration_and_decision_curve_of_a_known_case():
    """Without censoring: 20 of 100 patients at a predicted 10% have the event, and 60 of 100 at 70%."""
    event = np.concatenate([np.arange(100) < 20, np.arange(100) < 60])
    outcomes, event_free = Outcomes(np.where(event, 3.0, 30.0), event), np.repeat([0.9, 0.3], 100)
    (chart,) = calibration_charts(outcomes, event_free, 12, [Subset("All", count(200), np.arange(200))])
    points = chart.series[-1]
    assert (points.x, points.y) == (pytest.approx([0.1, 0.7]), pytest.approx([0.2, 0.6]))
    assert points.intervals[0] == pytest.approx((0.1, 0.1328, 0.2899), abs=1e-3)  # logit(0.2) -+ 1.96 / 4
    _, everyone, model = decision_chart(outcomes, event_free, 12).series
    assert np.interp(0.5, model.x, model.y) == pytest.approx((60 - 40) / 200)
    assert np.interp(0.2, everyone.x, everyone.y) == pytest.approx((80 - 120 / 4) / 200)


@pytest.mark.parametrize(("low", "high"), [(0, 0), (3, 3), (-1.3, 5.2), (0.0001, 0.01), (0.5, 0.7), (0, 4321)])
def test_an_axis_covers_its_range_with_few_ticks(low, high):
    axis = Axis.over(low, high)
    assert axis.low <= low + 1e-12 and high <= axis.high + 1e-12
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 7
