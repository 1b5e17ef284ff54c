"""What the page says."""

import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from hct.cohort import Horizon, Outcomes
from hct.cohort.patients import Step, SuspectCode
from hct.evaluation import Comparison, Estimate
from hct.report import Hold, external_report_files, findings, report_files
from hct.report.views import views_of
from hct.report.words import number
from tests.reports import (
    COMPETING,
    COX,
    EVENT,
    MARKUP,
    MLP,
    NAMED,
    PROVENANCE,
    TIMING,
    awkward_files,
    csv_rows,
    first_screen,
    make_cohort,
    make_report,
    make_results,
    section,
    text,
    with_score,
)


@pytest.fixture(scope="module")
def results():
    cohort = make_cohort({"Large": 700, "Medium": 300, "Rare": 7}, left_out=3, years=2008.0 + np.arange(1007) % 9)
    cohort.patients.features.loc[700:999, "signal"] = np.random.default_rng(1).normal(size=300)  # no use in "Medium"
    external = make_cohort({"Large": 200, "New": 90}, 1)
    return make_results(with_score(cohort), (MLP, COX, EVENT, TIMING), with_score(external))


@pytest.fixture(scope="module")
def page(results):
    return report_files(results, PROVENANCE)["report.html"].decode()


def test_the_first_screen_says_what_was_predicted_for_whom_and_how_well(results, page):
    words, concordance = first_screen(page), results.scores.concordance
    assert "Overall survival: model report" in words
    assert "risk of death by 6 months, 12 months and 24 months, from 2 features" in words
    assert f"1,007 patients, transplanted in 2008 to 2016, with death in {results.scores.events}" in words
    assert f"{100 * concordance:.0f} times in 100" in words
    assert f"Concordance {concordance:.3f} (95% interval" in words
    assert "What raises the risk? signal matters most." in words
    assert "Does it beat the established score, hctci? Yes, by more than noise." in words
    assert "For whom is it worst? “Medium”. The gap is more than noise." in words
    assert "Is it better than a penalized Cox model? Yes, by more than noise." in words
    assert "Does it hold in the 290 patients of the test file?" in words
    assert "not a validated clinical tool" in words
    assert not re.search("synthetic|held back|event-free|standard method", text(page).lower())


def test_without_a_unit_or_a_name_the_words_are_neutral():
    files = report_files(make_results(make_cohort({"A": 200}, study={}), (COX,)), PROVENANCE)
    assert not re.search("month|survival|death", b"".join(files.values()).decode().lower())
    words = first_screen(files["report.html"].decode())
    assert "Time to the event in “e”" in words and "the event by time 12" in words


def test_the_main_horizon_is_the_one_nearest_to_a_year():
    horizons = tuple(Horizon(time=time, name=name) for time, name in ((30, "30"), (100, "100d"), (365.25, "1y")))
    page = make_report(
        make_cohort({"A": 300}, time_scale=400, study=NAMED | {"time_unit": "days", "horizons": horizons})
    )
    assert "Risk of death by 1 year:" in first_screen(page)
    assert ">100d</text>" in page and "month" not in text(page).lower()


def test_a_held_run_says_so_first(results):
    hold = Hold(("The cohort shrank.", "The score jumped."), "hct-job promote --run runs/trial")
    words = first_screen(report_files(results, PROVENANCE, hold)["report.html"].decode())
    top = words.partition("For research only")[0]
    assert "This run was held back." in top and "The cohort shrank. The score jumped." in top and hold.command in top


def test_synthetic_results_are_labelled_in_every_section(results):
    synthetic = replace(results, scores=results.scores.model_copy(update={"synthetic": True}))
    page = report_files(synthetic, PROVENANCE)["report.html"].decode()
    assert "say nothing about real patients" in first_screen(page)
    assert all("synthetic" in heading for heading in re.findall(r"<(?:h2|title).*", page.lower()))


def test_every_chart_is_drawn(page):
    assert re.findall(r'role="img" aria-label="(.*?)"', page.replace(section(page, "external"), "")) == [
        *("All patients", "By group", "By predicted risk", "signal"),
        *("All patients", "Large", "Medium", "Acting on the risk of death by 12 months"),
        *("Time to event", "Follow-up of censored patients", "network: loss", "network: learning rate"),
        *("Target “log_rank”", "Target “event”", "Target “timing”"),
    ]
    assert "Act on hctci" in section(page, "decisions")


def test_members_importances_subgroups_and_provenance(results, page):
    member = results.scores.members["network"]
    assert f"network {member.score:.4f} {member.weight:.2f} mlp log_rank direct 2 epochs 2 2.5" in text(page)
    assert "Concordance lost signal 0.1" in text(section(page, "predictors"))
    female = results.scores.cross_validation.subgroups["sex"][0]
    assert f"Female {female.concordance.value:.3f}" in text(section(page, "ranking"))
    for fact in (PROVENANCE.command, "hct-job 1.2.3", "ab" * 32, "numpy 2.0"):
        assert fact in text(section(page, "reproduce"))


def test_external_validation_stands_apart(results, page):
    concordance = results.scores.outside_validation.overall.concordance.value
    assert f"All patients {concordance:.3f}" in text(section(page, "external"))
    assert "New" not in page.replace(section(page, "external"), "")


def test_an_external_cohort_has_a_report_of_its_own(results):
    files = external_report_files(replace(results.external, unanswered=25), PROVENANCE, synthetic_model=True)
    words = first_screen(files["report.html"].decode())
    assert "Overall survival: external validation" in words and "Synthetic model." in words
    assert f"Concordance {results.scores.outside_validation.overall.concordance.value:.3f}" in words
    assert [row["rows"] for row in csv_rows(files, "flow")][:3] == ["315", "25", "290"]
    assert b"cross-validation" not in files["report.html"]


def test_small_counts_are_hidden_and_cannot_be_subtracted(page):
    words = text(page)
    assert "PATIENT-" not in page
    assert "Rows in the table 1,008 to 1,017 Left out: unknown time or event <11 Patients in the cohort 1,007" in words
    assert "Rare too few <11 <11 too few withheld withheld" in words
    assert "697 to 706" in words and " 700 " not in words
    for name in ("patients", "calibration"):
        assert "Rare" not in section(page, name)
    assert not re.search(r"<td[^>]*>([2-9]|10)( <small>.*?)?</td>", page.replace(section(page, "model"), ""))


def test_rows_held_back_do_not_reveal_those_left_out_of_validation():
    table, study = Step("Rows in the table", 0, 303), NAMED | {"test_where": ("year>=2016",)}
    cohort = make_cohort({"A": 200}, study=study, flow=(table, Step("Held back", 103, 200)))
    steps = (table, Step("Kept for training", 200, 103), Step("Unknown time", 3, 100))
    files = report_files(make_results(cohort, (COX,), make_cohort({"A": 100}, 1, study=study, flow=steps)), PROVENANCE)
    assert [row["rows"] for row in csv_rows(files, "flow")][:3] == ["301 to 310", "101 to 110", "200"]
    assert [row["rows"] for row in csv_rows(files, "external_flow")][:3] == ["101 to 110", "<11", "100"]


def test_competing_causes_each_get_their_own_figures():
    results = make_results(make_cohort({"A": 400, "B": 300}, study=COMPETING), (COX,))
    files = report_files(results, PROVENANCE)
    page = files["report.html"].decode()
    assert "risk of relapse and of death" in first_screen(page)
    assert "Kaplan-Meier curves" not in page and 'class="line' not in section(page, "outcomes")
    assert [section(page, name).count('<g class="layer') for name in ("outcomes", "risk-groups")] == [3 * 2, 4 * 2]
    assert section(page, "risk-groups").count('<g class="line') == 2 * 4  # the quarters side by side, for each cause
    for name, cause in results.scores.causes.items():
        row = next(row for row in csv_rows(files, "outcomes") if row["cause"] == name)
        assert row["incidence_12"] == f"{cause.cross_validation.overall.horizons[1].observed.value:.2f}"
        assert f"Concordance {cause.concordance:.3f}" in first_screen(page)
        for table in ("calibration", "importance", "hazard_ratios", "effects", "risk_groups"):
            assert name in {row["cause"] for row in csv_rows(files, table)}


def test_a_code_for_unknown_is_pointed_out_and_is_no_race():
    cohort = make_cohort({"1": 150, "2": 150, "99": 150}, suspect_codes=(SuspectCode("race", "99", 150),))
    cohort.patients.features.loc[300:, "signal"] = 0.0  # the model is at its worst there
    page = make_report(cohort, members=(COX,))
    assert "look like codes for unknown" in first_screen(page) and "99 in race" in first_screen(page)
    assert re.search("worst. “race [12]”", first_screen(page))
    assert "race 99" not in text(page).replace("race 99 (may mean unknown)", "")


def test_one_stratum_has_no_equity_score_and_few_events_no_slope():
    files = report_files(make_results(make_cohort({"Large": 200, "Small": 14}), (COX,)), PROVENANCE)
    words = text(files["report.html"].decode())
    assert "Groups could not be compared" in words and "The equity score" not in words
    assert {(row["slope"], row["auc"]) for row in csv_rows(files, "calibration") if row["group"] == "Small"} == {
        ("", "")
    }


def test_users_text_stays_text():
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            addresses.update(value for name, value in attributes if name in ("href", "src"))

    page, tags, addresses = awkward_files()["report.html"].decode(), set(), set()
    Tags().feed(page)
    assert "script" not in tags
    assert all(address.startswith(("#", "data:")) for address in addresses)
    assert MARKUP not in page
    for name in ("patients", "outcomes", "ranking", "calibration", "external", "predictors", "reproduce"):
        assert MARKUP in text(section(page, name))


@pytest.mark.parametrize(
    ("sizes", "options", "expected"),
    [
        ({"All patients": 200}, {"study": {"group_column": None}}, "No groups were compared."),
        ({"A": 100, "B": 100}, {"time_scale": 1.0}, "Can its probabilities be trusted? It gives none."),
        ({"A": 100, "B": 100}, {"time_scale": 1.0, "study": COMPETING}, "split into quarters by their risk score"),
        ({f"G{k}": 4 for k in range(40)}, {}, "Groups could not be compared."),
        ({"A": 11, "B": 11}, {}, "too few distinct predictions, to form risk groups"),
        ({"A": 200}, {"features": 150}, "Only 100 of the 150 features are shown."),
        ({f"G{k}": 30 for k in range(26)}, {}, "Only the 24 largest groups"),
    ],
)
def test_unusual_cohorts(sizes, options, expected):
    files = report_files(make_results(make_cohort(sizes, **options), (COX,)), PROVENANCE)
    page = files["report.html"].decode()
    assert expected in text(page)
    assert not re.search(r"\b(nan|inf|None|False)\b|-0\.0+\b", b"".join(files.values()).decode())
    assert {"tables/cohort.csv", "tables/effects.csv", "tables/hazard_ratios.csv"} <= set(files)
    assert len(page) < 500_000


def test_undefined_metrics_and_no_cox_member():
    cohort = make_cohort({"A": 30, "B": 30}, study={"horizons": ()})
    cohort = replace(cohort, outcomes=Outcomes(np.full(60, 5.0), np.ones(60, dtype=bool)))  # no comparable pair
    words = first_screen(make_report(cohort, members=(MLP,)))
    assert "How good is the model? That cannot be measured here." in words
    assert "No Cox member" in words


def test_zero_has_no_sign_and_a_small_risk_keeps_a_digit():
    assert [number(-1e-5, spec) for spec in (".3f", "+.3f", ".1%")] == ["0.000", "0.000", "0.0%"]
    assert [number(risk, "%") for risk in (0, 0.004, 0.423, 0.998, 1)] == ["0%", "0.4%", "42%", "99.8%", "100%"]


def changed(results, **changes):
    """The view of the cross-validation, with parts of its evaluation replaced."""
    evaluation = results.scores.cross_validation.model_copy(update=changes)
    return views_of(replace(results.cross_validation, evaluations=(evaluation,)))[0]


def at_12(performance, **changes):
    return performance.model_copy(update={"horizons": (performance.horizons[1].model_copy(update=changes),)})


def estimate(low, value, high):
    return Estimate(value=value, low=low, high=high)


@pytest.mark.parametrize(
    ("field", "ends", "verdict"),
    [
        ("concordance", (0.49, 0.65, 0.8), "It is not shown to rank patients better than chance."),
        ("concordance", (0.52, 0.55, 0.6), "It ranks patients weakly."),
        ("concordance", (None, 0.9, None), "There are too few patients to tell."),
        ("cox", (-0.01, 0.02, 0.05), "Not clearly: the difference could be noise."),
        ("cox", (-0.03, -0.02, -0.01), "No, it is worse."),
        ("score", (-0.01, 0.02, 0.05), "That depends on the patients without a score."),
        ("score", (0.01, 0.02, 0.05), "Yes, by more than noise."),
        ("ratio", (1.1, 1.2, 1.3), "No: on average they are too hopeful."),
        ("ratio", (0.7, 0.8, 0.9), "No: on average they are too gloomy."),
        ("ratio", (0.8, 1.2, 1.6), "No clear error on average, but the data leave room for one."),
        ("ratio", (0.95, 1.0, 1.05), "On average, they are close to what happened."),
        ("slope", (0.3, 0.5, 0.7), "Not for each patient: they are too extreme."),
    ],
)
def test_answers_claim_no_more_than_the_interval(results, field, ends, verdict):
    found, given = results.scores.cross_validation, estimate(*ends)
    score = Comparison(concordance=given, gain=estimate(0.01, 0.02, 0.03), unknown=50, gain_where_known=given)
    change = {
        "concordance": {"overall": found.overall.model_copy(update={"concordance": given})},
        "cox": {"gain_over_cox": found.gain_over_cox.model_copy(update={"concordance": given})},
        "score": {"comparisons": {"hctci": score}},
        "ratio": {"overall": at_12(found.overall, observed_over_expected=given), "groups": ()},
        "slope": {"overall": at_12(found.overall, calibration_slope=given), "groups": ()},
    }[field]
    view = changed(results, **change | {"gap": None})
    answer = {"concordance": findings.ranking, "cox": findings.against_cox}.get(field, findings.probabilities)
    assert (findings.against_score(view, "hctci") if field == "score" else answer(view)).verdict == verdict


@pytest.mark.parametrize(("low", "high", "named"), [(1.01, 1.43, False), (1.1, 1.31, True)])
def test_one_of_several_groups_is_called_miscalibrated_only_on_strong_evidence(results, low, high, named):
    found = results.scores.cross_validation
    large, medium, rare = found.groups
    right, off = estimate(0.95, 1, 1.05), estimate(low, 1.2, high)
    groups = (at_12(large, observed_over_expected=right), at_12(medium, observed_over_expected=off), rare)
    view = changed(results, overall=at_12(found.overall, observed_over_expected=right), groups=groups)
    answer = findings.probabilities(view)
    assert (answer.verdict == "Not in every group.") == ("“Medium”" in answer.detail) == named


def test_a_gap_within_noise_is_called_so(results):
    gap = results.scores.cross_validation.gap.model_copy(update={"beyond_noise": False})
    assert findings.worst_group(changed(results, gap=gap)).verdict == "“Medium”. But the gap could be noise."


@pytest.mark.parametrize(("low", "said"), [(0.45, True), (None, True), (0.52, False)])
def test_a_score_that_is_no_better_than_chance_is_called_so(results, low, said):
    own = estimate(low, 0.55 if low else 0.5, low and 0.6)
    score = Comparison(concordance=own, gain=estimate(0.1, 0.15, 0.2), unknown=0, gain_where_known=None)
    view = changed(results, comparisons={"hctci": score})
    for answer in (findings.against_score(view, "hctci"), findings.in_new_patients(view, view)):
        assert ("no better than chance" in answer.detail) == said


@pytest.mark.parametrize(
    ("later", "ratio", "verdict"),
    [
        ((0.62, 0.68, 0.74), 1.0, "No clear loss in ranking."),
        ((0.55, 0.6, 0.65), 1.0, "It ranks them less well than in cross-validation."),
        ((0.45, 0.6, 0.75), 1.0, "It is not shown to rank patients better than chance."),
        ((0.62, 0.68, 0.74), 0.7, "No clear loss in ranking. Its risks are too gloomy."),
    ],
)
def test_external_validation_is_judged_against_cross_validation(results, later, ratio, verdict):
    overall = at_12(
        results.scores.cross_validation.overall, observed_over_expected=estimate(0.9 * ratio, ratio, 1.1 * ratio)
    )
    internal, external = (
        changed(results, overall=overall.model_copy(update={"concordance": estimate(*ends)}))
        for ends in ((0.68, 0.7, 0.72), later)
    )
    answer = findings.in_new_patients(external, internal)
    assert answer.verdict == verdict and "0.700 in cross-validation" in answer.detail


def test_a_bare_code_does_not_read_as_a_figure():
    cohort = make_cohort({"A": 400})
    cohort.patients.features["signal"] = 1.0 + (cohort.patients.features["signal"] > -0.3)
    words = first_screen(make_report(cohort, members=(COX,)))
    assert re.search(r"signal: the value 2 in \d+%", words)
    assert re.search(r"signal: \d+% with the value 2, against \d+% with the value 1", words)
