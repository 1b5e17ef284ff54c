"""What the page says."""

import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter

from hct.cohort import Feature, Horizon, Outcomes
from hct.cohort.patients import Step, SuspectCode
from hct.evaluation import Comparison, Estimate
from hct.metrics import MIN_EVENTS
from hct.report import Hold, external_report_files, findings, report_files
from hct.report.outcomes import risk_group_parts
from hct.report.patients import patients_in_words
from hct.report.performance import comparison_table
from hct.report.views import views_of
from hct.report.words import number
from tests.messages import mentions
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
    validation_of,
    with_score,
)
from tests.studies import with_outcomes


def title(page):
    return text(re.search("<h1>.*?</h1>", page)[0])


def top_notices(page):
    """Those before the facts of the first screen, as text."""
    return text(page.partition("</h1>")[2].partition('<dl class="facts">')[0])


@pytest.fixture(scope="module")
def results():
    cohort = make_cohort({"Large": 700, "Medium": 300, "Rare": 7}, left_out=3, years=2008.0 + np.arange(1007) % 9)
    cohort.patients.features.loc[700:999, "signal"] = np.random.default_rng(1).normal(size=300)  # no use in "Medium"
    external = make_cohort({"Large": 200, "New": 90}, 1)
    return make_results(with_score(cohort), (MLP, COX, EVENT, TIMING), with_score(external))


@pytest.fixture(scope="module")
def page(results):
    return report_files(results, PROVENANCE)["report.html"].decode()


def test_the_first_screen_is_short_and_says_what_was_predicted_for_whom_and_how_well(results, page):
    words, outside = first_screen(page), results.scores.outside_validation.overall.concordance.value
    assert "Overall survival" in title(page) and "external" not in title(page) and "research" in words
    facts = ("death", "6 months", "12 months", "24 months", "1,005", "2008 to 2016")
    assert [fact for fact in facts if fact not in words] == []
    assert re.findall(r"0\.\d\d\b", words)[0] == f"{outside:.2f}" and f"{results.scores.concordance:.2f}" in words
    (view,) = views_of(results.cross_validation)
    worst = findings.worst_group(view).verdict
    largest = findings.raises_risk(view, results.effects).verdict
    assert "Medium" in worst and worst in words
    assert "signal" in largest and largest in words
    assert len(words.split()) <= 220
    assert not re.search("synthetic|held back|event-free", text(page).lower())


def test_the_terminal_gets_the_first_screens_answers(results, page):
    lines = report_files(results, PROVENANCE)["summary.txt"].decode().splitlines()
    assert len(lines) == 7 and all(line.partition(": ")[2] in first_screen(page) for line in lines[:3])
    assert all(line in first_screen(page) for line in lines[3:])


def test_without_a_unit_or_a_name_the_words_are_neutral():
    files = report_files(make_results(make_cohort({"A": 200}, study={}), (COX,)), PROVENANCE)
    assert not re.search("month|survival|death", b"".join(files.values()).decode().lower())
    page = files["report.html"].decode()
    assert "“e”" in title(page) and mentions(first_screen(page), "time 12", "unit", "“t”")


def test_the_main_horizon_is_the_one_nearest_to_a_year():
    horizons = tuple(Horizon(time=time, name=name) for time, name in ((30, "30"), (100, "100d"), (365.25, "1y")))
    page = make_report(
        make_cohort({"A": 300}, time_scale=400, study=NAMED | {"time_unit": "days", "horizons": horizons})
    )
    assert set(re.findall(r"(\d+ \w+): \d+%", first_screen(page))) == {"1 year"}
    assert "30 days 100 days 1 year" in text(section(page, "outcomes")) and "month" not in text(page).lower()


def test_a_held_run_says_so_first(results):
    hold = Hold(("The cohort shrank.", "The score jumped."), "hct-job promote --run runs/trial")
    page = report_files(results, PROVENANCE, hold)["report.html"].decode()
    first = re.search(r'(?s)</h1>\s*<div class="notice held">.*?</div>', page)[0]
    assert re.findall("<li>(.*?)</li>", first) == list(hold.reasons) and hold.command in text(first)


def test_synthetic_results_are_labelled_in_every_section(results):
    synthetic = replace(results, scores=results.scores.model_copy(update={"synthetic": True}))
    page = report_files(synthetic, PROVENANCE)["report.html"].decode()
    assert mentions(top_notices(page), "synthetic", "real")
    assert all("synthetic" in heading for heading in re.findall(r"<(?:h2|title).*", page.lower()))


def test_the_short_report_comes_first_and_all_else_is_folded_away(page):
    short, _, appendix = page.partition('id="appendix"')
    assert re.findall('<h2 id="(.*?)"', short) == ["outcomes", "risk-groups", "predictors", "validation"]
    assert "<details" not in short and "<details open" not in page
    assert re.sub('(?s)class="folded">.*?</section>', "", appendix).count("<table") == 0
    assert "hctci" in section(page, "decisions")


def test_members_importances_subgroups_and_provenance(results, page):
    member = results.scores.members["network"]
    assert f"network {member.score:.4f} {member.weight:.2f}" in text(section(page, "model"))
    assert "Concordance lost signal 0.1" in text(section(page, "effects"))
    female = results.scores.cross_validation.subgroups["sex"][0]
    assert f"Female {female.concordance.value:.3f}" in text(section(page, "ranking"))
    for fact in (PROVENANCE.command, "hct-job 1.2.3", "ab" * 32, "numpy 2.0"):
        assert fact in text(page)


def test_external_validation_stands_beside_cross_validation(results, page):
    outside, own = results.scores.outside_validation.overall.concordance.value, results.scores.concordance
    row = rf"All patients 290 {outside:.3f} \(.*?\) [\d.]+ \(.*?\) 1,005 {own:.3f}"
    assert re.search(row, text(section(page, "validation")))


def outside_days(results, **changes):
    (day,) = results.outside_days
    return (replace(day, main=replace(day.main, **changes)),)


def test_an_external_cohort_has_a_report_of_its_own(results):
    files = external_report_files(outside_days(results, unanswered=25), PROVENANCE, synthetic_model=True)
    page = files["report.html"].decode()
    words = first_screen(page)
    assert mentions(title(page), "Overall survival", "external") and mentions(top_notices(page), "synthetic model")
    assert f"Concordance {results.scores.outside_validation.overall.concordance.value:.2f}" in words
    assert [row["rows"] for row in csv_rows(files, "flow")][-2:] == ["25", "290"]
    assert b"cross-validation" not in files["report.html"]


def test_small_counts_are_withheld_and_all_others_rounded(results, page):
    files = report_files(results, PROVENANCE)
    assert "PATIENT-" not in page and "Rare" not in page
    assert [row["rows"] for row in csv_rows(files, "flow")] == ["1010", "<11", "1005"]
    tables = [name[7:-4] for name in files if name.endswith(".csv")]
    counts = {row.get(column) for name in tables for row in csv_rows(files, name) for column in ("patients", "events")}
    assert len(counts) > 15 and all(
        re.fullmatch(r"<?11|15|[2-9][05]|\d{2,}[05]", count) for count in counts - {None, ""}
    )


def test_exact_counts_have_a_papers_digits_and_are_marked_everywhere():
    cohort = make_cohort({"A": 203, "Rare": 7}, study=NAMED | {"exact_counts": True})
    files = report_files(make_results(cohort, (COX,)), PROVENANCE)
    assert all(b"not for sharing" in contents for contents in files.values())
    assert [row["patients"] for row in csv_rows(files, "performance")] == ["210", "203", "7"]
    alive = KaplanMeierFitter().fit(cohort.outcomes.time, cohort.outcomes.event).predict(12)
    assert f"{alive:.1%}" in first_screen(files["report.html"].decode())


def test_competing_causes_each_get_their_own_figures():
    results = make_results(make_cohort({"A": 400, "B": 300}, study=COMPETING), (COX,))
    files = report_files(results, PROVENANCE)
    facts = re.search('<dl class="facts">.*?</dl>', files["report.html"].decode())[0]
    assert any(mentions(fact, "risk", "relapse", "death") for fact in facts.split("<dt>"))
    assert [row["test"] for row in csv_rows(files, "group_tests")] == ["Gray's test"] * 2
    for name, cause in results.scores.causes.items():
        row = next(row for row in csv_rows(files, "outcomes") if row["cause"] == name)
        assert float(row["incidence_12"]) == pytest.approx(
            cause.cross_validation.overall.horizons[1].observed.value, abs=0.01
        )
        for table in ("calibration", "importance", "hazard_ratios", "effects", "risk_groups"):
            assert name in {row["cause"] for row in csv_rows(files, table)}


def test_a_risk_group_is_one_set_of_patients_for_every_outcome():
    cohort, place = make_cohort({"A": 400}, study=COMPETING), np.arange(400)
    cause = np.where(
        place % 100 < np.repeat([20, 30, 40, 50], 100), 1, 2 * (place % 100 >= np.repeat([55, 65, 75, 85], 100))
    )
    validation = validation_of(cohort, Outcomes(np.where(cause, 3.0, 40), cause > 0, cause), place / 1_000)
    validation.probabilities[:, 2] = validation.probabilities[::-1, 1]  # those likeliest to relapse are least to die
    (part,) = risk_group_parts(views_of(validation))
    assert [cell.text for cell in part.tables[0].rows[-1].cells] == ["100", "35%", "50%", "5%", "15%"]


def test_every_interval_allows_for_centres():
    cohort, centre = make_cohort({"A": 1200}), np.arange(1200) % 6
    time = cohort.outcomes.time * np.array([0.2, 0.4, 1, 1, 3, 6])[centre]
    cohort = with_outcomes(cohort, Outcomes(time, cohort.outcomes.event))
    widths = []
    for clusters in (None, centre):
        results = make_results(replace(cohort, clusters=clusters), (COX,))
        files, own = report_files(results, PROVENANCE), results.scores.cross_validation.overall.horizons[1].observed
        row, quarter = csv_rows(files, "outcomes")[0], csv_rows(files, "risk_groups")[5]
        assert 1 - float(row["event_free_12_low"]) == pytest.approx(own.high, abs=0.011)
        widths.append(float(quarter["observed_high"]) - float(quarter["observed_low"]))
    assert widths[1] > 2 * widths[0]


def test_a_code_for_unknown_is_pointed_out_and_is_no_race():
    cohort = make_cohort({"1": 150, "2": 150, "99": 150}, suspect_codes=(SuspectCode("race", "99", 150),))
    cohort.patients.features.loc[300:, "signal"] = 0.0  # the model is at its worst there
    page = make_report(cohort, members=(COX,))
    *_, warning = re.findall(r'(?s)<p class="notice">.*?</p>', page.partition("</header>")[0])
    assert mentions(text(warning), "“race”", "unknown", 99)
    assert set(re.findall(r"“race (\d+)", first_screen(page))) == {"1", "2"}
    assert not re.search(r"race 99(?! \([^)]*unknown)", text(page))


def test_one_stratum_has_no_equity_score_and_few_events_no_slope():
    files = report_files(make_results(make_cohort({"Large": 200, "Small": 14}), (COX,)), PROVENANCE)
    words = text(files["report.html"].decode())
    assert "equity" not in words
    assert {row["slope"] for row in csv_rows(files, "calibration") if row["group"] == "Small"} == {""}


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
    for name in ("patients", "outcomes", "ranking", "calibration", "validation", "hazard-ratios"):
        assert MARKUP in text(section(page, name))


@pytest.mark.parametrize(
    ("sizes", "options", "facts"),
    [
        ({"All patients": 200}, {"study": {"group_column": None}}, ("no groups", "group column")),
        ({"A": 100, "B": 100}, {"time_scale": 1.0}, ("follow-up", "horizon", "only ranks")),
        ({"A": 100, "B": 100}, {"time_scale": 1.0, "study": COMPETING}, ("divided", "risk of relapse.")),
        ({f"G{k}": 4 for k in range(40)}, {}, ("compared", "events", MIN_EVENTS)),
        ({"A": 11, "B": 11}, {}, ("too few", "risk groups")),
        ({"A": 200}, {"features": 110}, ("tried", 100)),
        ({f"G{k}": 30 for k in range(26)}, {}, ("G25",)),
    ],
)
def test_unusual_cohorts(sizes, options, facts):
    files = report_files(make_results(make_cohort(sizes, **options), (COX,)), PROVENANCE)
    page = files["report.html"].decode()
    assert any(mentions(text(line), *facts) for line in page.splitlines())
    for chart in re.findall(r"(?s)<figure>.*?</figure>", page):
        assert re.search(r'<g class="(?!guide)', chart) and "<figcaption></" not in chart and '-90)"></' not in chart
    assert not re.search(r"\b(nan|inf|None|False)\b|-0\.0+\b", b"".join(files.values()).decode())
    assert {"tables/cohort.csv", "tables/effects.csv", "tables/hazard_ratios.csv"} <= set(files)
    assert len(page) < 500_000


def test_undefined_metrics_and_no_cox_member():
    cohort = make_cohort({"A": 30, "B": 30}, study={"horizons": ()})
    cohort = with_outcomes(cohort, Outcomes(np.full(60, 5.0), np.ones(60, dtype=bool)))  # no comparable pair
    ranking = re.search('<p class="answer">.*', make_report(cohort, members=(MLP,)))[0]
    assert "too few" in ranking and not re.search(r"\d", ranking)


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
        ("concordance", (0.49, 0.65, 0.8), "clearly better"),
        ("concordance", (0.52, 0.55, 0.6), "weakly"),
        ("concordance", (None, 0.9, None), "too few"),
        ("ratio", (1.1, 1.2, 1.3), "too low"),
        ("ratio", (0.7, 0.8, 0.9), "too high"),
        ("ratio", (0.8, 1.2, 1.6), "room"),
        ("ratio", (0.95, 1.0, 1.05), "are close"),
        ("slope", (0.3, 0.5, 0.7), "extreme"),
    ],
)
def test_answers_claim_no_more_than_the_interval(results, field, ends, verdict):
    found, given = results.scores.cross_validation, estimate(*ends)
    change = {
        "concordance": {"overall": found.overall.model_copy(update={"concordance": given})},
        "ratio": {"overall": at_12(found.overall, observed_over_expected=given), "groups": ()},
        "slope": {"overall": at_12(found.overall, calibration_slope=given), "groups": ()},
    }[field]
    view = changed(results, **change | {"gap": None})
    answer = (findings.ranking if field == "concordance" else findings.probabilities)([view])
    assert mentions(answer.verdict, verdict) and "horizon" not in answer.verdict


def test_a_verdict_on_the_spread_gives_the_slope_as_its_evidence(results):
    overall = at_12(results.scores.cross_validation.overall, calibration_slope=estimate(0.31, 0.52, 0.73))
    detail = findings.probabilities([changed(results, overall=overall, groups=(), gap=None)]).detail
    assert re.findall(r"0\.\d+", detail) == ["0.52", "0.31", "0.73"]


@pytest.mark.parametrize(("low", "high", "named"), [(1.01, 1.43, False), (1.1, 1.31, True)])
def test_one_of_several_groups_is_called_miscalibrated_only_on_strong_evidence(results, low, high, named):
    found = results.scores.cross_validation
    large, medium, rare = found.groups
    right, off = estimate(0.95, 1, 1.05), estimate(low, 1.2, high)
    groups = (at_12(large, observed_over_expected=right), at_12(medium, observed_over_expected=off), rare)
    view = changed(results, overall=at_12(found.overall, observed_over_expected=right), groups=groups)
    answer = findings.probabilities([view])
    assert ("group" in answer.verdict) == ("“Medium”" in answer.detail) == named


def test_a_gap_within_noise_is_called_so(results):
    gap = results.scores.cross_validation.gap.model_copy(update={"beyond_noise": False})
    view = changed(results, gap=gap, clearest_gap=None)
    verdict = findings.worst_group(view).verdict
    assert "noise" in verdict and gap.worst not in verdict


@pytest.mark.parametrize(("low", "said"), [(0.45, True), (None, True), (0.52, False)])
def test_a_score_that_is_no_better_than_chance_is_called_so(results, low, said):
    own = estimate(low, 0.55 if low else 0.5, low and 0.6)
    score = Comparison(concordance=own, gain=estimate(0.1, 0.15, 0.2), unknown=0, gain_where_known=None)
    row = comparison_table([changed(results, comparisons={"hctci": score})]).rows[0]
    assert bool(row.remark) == said


def test_external_validation_gives_the_verdict(results):
    (found,) = results.external.evaluations
    gloomy = found.model_copy(update={"overall": at_12(found.overall, observed_over_expected=estimate(0.6, 0.7, 0.8))})
    files = report_files(replace(results, outside_days=outside_days(results, evaluations=(gloomy,))), PROVENANCE)
    verdict = findings.probabilities(views_of(replace(results.external, evaluations=(gloomy,)))).verdict
    assert verdict != findings.probabilities(views_of(results.cross_validation)).verdict
    assert verdict in files["summary.txt"].decode()


def test_a_bare_code_does_not_read_as_a_figure():
    cohort = make_cohort({"A": 800})  # enough for the made-up model's effect to stand out from noise
    cohort.patients.features["signal"] = 1.0 + (cohort.patients.features["signal"] > -0.3)
    features = (Feature(name="signal", kind="number"), cohort.study.features[1])
    cohort = replace(cohort, study=cohort.study.model_copy(update={"features": features}))
    words = first_screen(make_report(cohort, members=(COX,)))
    assert re.search(r"\d+%\D+value 2\D+\d+%\D+value 1", words)


def test_a_group_without_a_curve_is_not_in_the_legend():
    outcome = section(make_report(make_cohort({"Large": 300, "Slight": 14}), members=(COX,)), "outcomes")
    legend = text(re.search(r'(?s)<div class="legend">.*?</div>', outcome)[0])
    assert "Large" in legend and "Slight" not in legend


def test_a_column_of_the_competition_is_shown_in_words():
    page = make_report(make_cohort({"A": 300}, label="dri_score"), members=(COX,))
    assert "Disease risk index" in text(page)


def test_an_error_at_another_horizon_or_for_another_outcome_is_the_verdict(results):
    found = results.scores.cross_validation.overall
    right = [one.model_copy(update={"observed_over_expected": estimate(0.95, 1, 1.05)}) for one in found.horizons]
    off = right[2].model_copy(update={"observed_over_expected": estimate(1.2, 1.3, 1.4)})
    good, bad = (
        changed(results, overall=found.model_copy(update={"horizons": (*right[:2], last)}), groups=(), gap=None)
        for last in (right[2], off)
    )
    assert "are close" in findings.probabilities([good]).verdict
    for answer in (findings.probabilities([bad]), findings.probabilities([good], others=[bad])):
        assert "too low" in answer.verdict and "24 months" in answer.detail


def test_the_first_screen_gives_the_gain_over_cox(results, page):
    gain = results.scores.outside_validation.gain_over_cox.concordance
    assert gain.low > 0 and re.search(rf"beats Cox\D+{gain.value:.3f}", first_screen(page))


def test_every_feature_is_tried_and_the_appendix_keeps_the_first_screens_order():
    cohort = make_cohort({"A": 400}, features=25)
    files = report_files(make_results(cohort, (COX,)), PROVENANCE)
    in_appendix = list(dict.fromkeys(row["feature"] for row in csv_rows(files, "effects")))
    assert len(in_appendix) == len(csv_rows(files, "importance")) == 25
    in_brief = re.findall(r"<tr><th>(\w+)", section(files["report.html"].decode(), "predictors"))[1:]
    assert in_brief and in_brief == in_appendix[: len(in_brief)]


def described(features, columns, rows=None, **study):
    cohort = make_cohort({"A": 100}, study=NAMED | {"features": features} | study)
    flow = (Step("Rows in the table", 0, rows or 100),)
    cohort = replace(cohort, patients=replace(cohort.patients, features=pd.DataFrame(columns)), flow=flow)
    return patients_in_words(views_of(validation_of(cohort, cohort.outcomes, np.zeros(100)))[0])


def test_the_patients_are_described_in_the_users_words_and_by_their_bands():
    features = (
        Feature(name="agegp", kind="label", labels={"1": "18-39", "2": "40-59"}),
        Feature(name="era", kind="label", description="Year of transplant", labels={"1": "2008-11", "2": "2012-15"}),
        Feature(name="disease", kind="label"),
    )
    columns = {one.name: pd.Categorical(["1"] * 30 + ["2"] * 70) for one in features}
    description = "Adults of one registry"
    words = described(features, columns, description=description)
    assert words.startswith(f"{description}. ") and "aged 40-59 (70%)" in words and "2012-15 (70%)" in words
    assert "with 2" not in words  # a bare code tells nothing


@pytest.mark.parametrize(("rows", "is_generated"), [(28_800, True), (5_000, False)])
def test_the_competitions_patients_are_called_generated(rows, is_generated):
    features = (Feature(name="donor_age", kind="number"),)
    words = described(features, {"donor_age": np.ones(100)}, rows, time_column="efs_time")
    assert ("generated" in words) == is_generated


@pytest.mark.parametrize(("deaths", "is_shown"), [(5, False), (20, True), (35, False)])
def test_an_effects_interval_is_withheld_with_the_risk_whose_width_it_has(deaths, is_shown):
    cohort = make_cohort({"A": 400})
    cohort.patients.features["donor"] = pd.Categorical(["twin"] * 40 + ["b"] * 360)
    time = np.append(np.where(np.arange(40) < deaths, 3.0, 50), cohort.outcomes.time[40:])
    cohort = with_outcomes(cohort, Outcomes(time, np.append(time[:40] < 50, cohort.outcomes.event[40:])))
    files = report_files(make_results(cohort, (COX,)), PROVENANCE)
    [row] = (row for row in csv_rows(files, "effects") if row["level"] == "twin")
    assert bool(row["low"]) == is_shown


def test_a_cohort_of_survivors_is_predicted_at_its_entry():
    cohort = make_cohort({"A": 600}, study=COMPETING)
    validation = make_results(cohort, (COX,)).cross_validation
    study = cohort.study.model_copy(update={"entry": Horizon(time=3, name="3")})
    detail = findings.ranking(views_of(replace(validation, cohort=replace(cohort, study=study)))).detail
    assert "3 months" in detail and "transplant" not in detail
