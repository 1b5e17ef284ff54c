"""Table 1, the hazard ratios, and the CSV files."""

import csv
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter

from hct.cohort import Feature
from hct.cohort.patients import SuspectCode
from hct.inspection.hazard_ratios import FeatureRatios, HazardRatio, HazardRatios
from hct.report import characteristics
from hct.report.predictors import hazard_ratio_parts
from hct.report.tables import csv_files
from hct.report.views import views_of
from tests.reports import NAMED, awkward_files, csv_rows, make_cohort, text, validation_of

FEATURES = (
    Feature(name="age", kind="number", declared=True, description="Age at transplant", unit="years"),
    Feature(name="disease", kind="label", labels={"aml": "AML", "all": "ALL"}),
    Feature(name="donor", kind="label", labels={"1": "Sibling", "2": "Unrelated", "3": "Twin"}),
    Feature(name="name", kind="label"),
    Feature(name="kps", kind="number"),
)


@pytest.fixture(scope="module")
def view():
    cohort = make_cohort(
        {"A": 200, "B": 100}, study=NAMED | {"features": FEATURES}, years=2010.0 + np.arange(300) // 100
    )
    features = {
        "age": np.where(np.arange(300) < 15, np.nan, 20.123 + np.arange(300) / 6),
        "disease": pd.Categorical(["all", "aml", "aml", "aml"] * 75),
        "donor": pd.Categorical(["3"] * 4 + ["1"] * 96 + ["2"] * 200),
        "name": pd.Categorical([f"person {k}" for k in range(300)]),
        "kps": [90.0, 99.0, 100.0, 100.0] * 75,
    }
    patients = replace(cohort.patients, features=pd.DataFrame(features))
    cohort = replace(cohort, patients=patients, suspect_codes=(SuspectCode("kps", "99", 75),))
    validation = validation_of(cohort, cohort.outcomes, np.linspace(0.1, 0.9, 300))
    return views_of(replace(validation, horizons=(12.0,)))[0]


@pytest.fixture(scope="module")
def table_one(view):
    rows = csv_rows(csv_files([characteristics.table_one(view, [feature.name for feature in FEATURES])]), "cohort")
    return {(row["feature"], row["level"]): (row["All patients"], row["A"], row["B"]) for row in rows}


@pytest.fixture(scope="module")
def files():
    return awkward_files()


def test_table_one_has_every_level_in_words_and_no_patients_value(table_one):
    assert dict(list(table_one.items())[3:]) == {
        ("age", "Median (quartiles)"): ("46 (34 to 58)", "38 (30 to 46)", "62 (58 to 66)"),
        ("age", "Missing"): ("15 (5%)", "15 (8%)", "<11"),
        ("disease", "AML"): ("225 (75%)", "150 (75%)", "75 (75%)"),
        ("disease", "ALL"): ("75 (25%)", "50 (25%)", "25 (25%)"),
        ("donor", "Sibling"): ("95", "95", "<11"),
        ("donor", "Unrelated"): ("200", "100", "100"),
        ("donor", "Twin"): ("<11", "<11", "<11"),
        ("name", "Rarer values, pooled"): ("300", "200", "100"),
        ("kps", "90"): ("75 (25%)", "50 (25%)", "25 (25%)"),
        ("kps", "99 (may mean unknown)"): ("75 (25%)", "50 (25%)", "25 (25%)"),
        ("kps", "100"): ("150 (50%)", "100 (50%)", "50 (50%)"),
    }


def test_table_one_gives_the_years_and_the_reverse_kaplan_meier_follow_up(view, table_one):
    outcomes = view.cohort.outcomes
    median = KaplanMeierFitter().fit(outcomes.time, ~outcomes.event).median_survival_time_
    assert table_one["Patients", ""] == ("300", "200", "100")
    assert table_one["Years of transplant", ""] == ("2010 to 2012", "2010 to 2011", "2012")
    assert table_one["Median follow-up, months", ""][0] == f"{median:.0f}" != f"{np.median(outcomes.time):.0f}"


def test_hazard_ratios_have_their_columns_and_say_why_one_is_absent(view):
    donors = (
        HazardRatio("Unrelated", 200, 90, reference=True, hazard_ratio=1),
        HazardRatio("Sibling", 96, 40, False, 0.51234, 0.3, 9.0, 0.00002),
        HazardRatio("Twin", 4, 4, False, 2.0, 1.0, 4.0, 0.05),
    )
    names = (HazardRatio("person 7", 1, 0, note="too few events"),)
    features = (FeatureRatios("donor", "donor", donors, 0.01, 0.0004), FeatureRatios("name", "name", names))
    ratios, tests = hazard_ratio_parts(
        view, HazardRatios(patients=300, events=140, terms=2, features=features, proportional_p=0.002)
    )
    assert csv_files(ratios.tables)["tables/hazard_ratios.csv"].decode().splitlines() == [
        "cause,feature,level,hazard_ratio,low,high,p,description,patients,events,note",
        "e,donor,Unrelated,1,,,,donor,200,90,reference",
        "e,donor,Sibling,0.51234,0.3,9,2e-05,donor,95,40,",
        "e,donor,Twin,,,,,donor,<11,<11,withheld",
        "e,name,A rare value,,,,,name,<11,<11,withheld",
    ]
    plot, ratio, p, *_ = ratios.tables[0].rows[1].cells
    assert (ratio.text, ratio.aside, p.text) == ("0.51", "(0.30 to 9.00)", "<0.001")
    assert [plot.strip.at(value) for value in (0.5, 1, 9)] == ["25.0%", "50.0%", "100.0%"]
    assert "donor" in tests.lead and "name" not in tests.lead


def test_a_ratio_near_1_gets_the_digits_that_tell_its_interval_apart(view):
    features = (
        FeatureRatios("age", "age", (HazardRatio("per 1 year", 285, 140, False, 0.9978, 0.9947, 1.0009, 0.16),)),
    )
    model = HazardRatios(patients=300, events=140, terms=1, features=features, proportional_p=None)
    ratio = hazard_ratio_parts(view, model)[0].tables[0].rows[0].cells[1]
    assert (ratio.text, ratio.aside) == ("0.998", "(0.995 to 1.001)")


def test_every_table_of_the_page_is_a_csv_file_with_the_same_figures(files):
    page = files["report.html"].decode()
    tables = re.findall(r'(?s)data-file="(\w*)".*?</thead>(.*?)</table>', page)
    assert len(tables) == page.count("<table")
    assert {f"tables/{name}.csv" for name, _ in tables if name} == set(files) - {"report.html", "summary.txt"}
    for name in {name for name, _ in tables} - {
        "",
        "hazard_ratios",
        "proportional_hazards",
        "group_tests",
    }:  # more digits
        rows = [row for file, body in tables if file == name for row in re.findall(r"(?s)</th>(<td.*?)</tr>", body)]
        lines = list(csv.reader(io.StringIO(files[f"tables/{name}.csv"].decode())))[1:]
        for row, line in zip(rows, lines, strict=True):
            written = {float(one) for one in re.findall(r"\d+\.?\d*", " ".join(line))}
            for figure, percent in re.findall(r"(\d+\.?\d*)(%?)", text(row).replace(",", "")):
                assert {float(figure), round(float(figure) / (100 if percent else 1), 6)} & written, (name, line)


def test_no_field_is_a_formula(files):
    tables = (csv.reader(io.StringIO(data.decode())) for name, data in files.items() if name.endswith(".csv"))
    fields = {field for table in tables for line in table for field in line}
    assert {"'=", "'@"} <= {field[:2] for field in fields}
    assert not [field for field in fields if re.match(r"[=+@\t\r]|-(?![\d.]+$)", field)]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [({2007: 3, 2008: 50, 2009: 50}, "mostly 2008 to 2009"), ({2007: 11, 2009: 50}, "2007 to 2009"), ({2007: 9}, None)],
)
def test_a_year_of_few_patients_is_not_named(view, sizes, expected):
    assert characteristics.years_covered(view, np.repeat(list(sizes), list(sizes.values()))) == expected


@pytest.mark.parametrize(("whole", "is_shown"), [(11, False), (12, False), (30, True)])
def test_a_count_that_leaves_one_patient_of_its_group_or_none_is_withheld(view, whole, is_shown):
    most, _ = characteristics._shares(view, [11, whole - 11], whole)
    assert (most.text == "11") == is_shown
