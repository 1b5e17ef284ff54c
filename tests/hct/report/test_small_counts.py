"""An attempt to recover a small count from a report, by someone who may add and subtract any of its figures.

Twelve cohorts are alike but for some counts of 1 to 10. A count is recovered if one figure, the difference of two, or
one less two others gives it in all twelve. The same attempt on exact counts shows that it can succeed.
"""

import csv
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hct.cohort import Outcomes
from hct.cohort.patients import Step
from hct.report import report_files
from tests.reports import COX, NAMED, PROVENANCE, make_cohort, make_results
from tests.studies import with_outcomes

COHORTS = 12
PERIODS = ((0.1, 5), (7, 11), (13, 23), (25, 34))  # months, between the horizons
SECRETS = ("deaths in months 6 to 12", "late deaths", "rare group", "its deaths", "rare level", "rows left out")


def cohort_with(secret, rng, **study):
    """Nobody is censored early, so each observed risk is a count over a count."""
    deaths = {
        "A": rng.integers(12, 25, 4),
        "B": (rng.integers(12, 25), secret["deaths in months 6 to 12"], rng.integers(12, 20), secret["late deaths"]),
        "Rare": (secret["its deaths"], 0, 0, 0),
    }
    alive = {"A": rng.integers(30, 60), "B": rng.integers(20, 40), "Rare": secret["rare group"] - secret["its deaths"]}
    times = [
        [
            *(rng.uniform(*period, count) for period, count in zip(PERIODS, deaths[name], strict=True)),
            [60] * alive[name],
        ]
        for name in deaths
    ]
    sizes = {name: sum(deaths[name]) + alive[name] for name in deaths}
    time = np.concatenate([part for own in times for part in own])
    cohort = make_cohort(sizes, rng.integers(1_000), study=NAMED | study, left_out=secret["rows left out"])
    donor = cohort.patients.features["donor"].cat.add_categories("twin").fillna("b")
    donor.iloc[rng.choice(sizes["A"], secret["rare level"], replace=False)] = "twin"
    cohort.patients.features["donor"] = donor
    return with_outcomes(cohort, Outcomes(time, time < 60))


def figures(cohort):
    """By where it stands: each count, and each share and each point of a curve times its number of patients."""
    files, found, shares = report_files(make_results(cohort, (COX,)), PROVENANCE), {}, {}
    for name in (name for name in files if name.endswith(".csv")):
        for row in csv.DictReader(io.StringIO(files[name].decode())):
            key = (name, row.get("horizon"), *(text for text in row.values() if re.match("[A-Za-z]", text)))
            for column, text in row.items():
                if number := re.match(r"\d+(\.\d+)?", text):
                    (shares if number[1] else found)[*key, column] = float(number[0])
    for place, path in enumerate(
        re.findall(r'class="(?:steps|line) s\d"><path d="(.*?)"', files["report.html"].decode())
    ):
        shares |= {(place, x): (208 - float(y)) / 198 for x, y in re.findall(r"([\d.]+)[V ]([\d.]+)", path)}
    sizes = {key: size for key, size in found.items() if key[0] == "tables/performance.csv" and key[-1] == "patients"}
    return found | {(key, of): round(share * size) for key, share in shares.items() for of, size in sizes.items()}


def is_recovered(secret, reports):
    """Each figure's twelve values are hashed to one number by a linear map, so sums of figures are sums of hashes."""
    weights = np.random.default_rng(0).integers(2**40, size=COHORTS)
    places = set.intersection(*map(set, reports))
    hashes = np.unique(
        [0, *(np.array([[report[place] for report in reports] for place in places], dtype=int) @ weights)]
    )
    assert len(hashes) > 50
    return bool(pd.Index(np.add.outer(hashes, hashes).ravel()).isin(hashes - secret @ weights).any())


@pytest.fixture(scope="module", params=[False, True], ids=["by default", "exact counts"])
def attempts(request):
    """Whether they are exact, the small counts, and the figures of each cohort with and without three patients."""
    rng, secrets, whole, both = np.random.default_rng(0), [], [], []
    for _ in range(COHORTS):
        secret = dict(zip(SECRETS, rng.integers(1, 11, len(SECRETS)).tolist(), strict=True))
        secret["its deaths"] = int(rng.integers(1, secret["rare group"] + 1))
        cohort = cohort_with(secret, rng, **{"exact_counts": True} if request.param else {})
        gone = np.isin(np.arange(len(cohort)), rng.choice(np.flatnonzero(cohort.patients.groups == "A"), 3, False))
        fewer = replace(cohort.take(~gone), flow=(Step("Rows in the table", 0, len(cohort) - 3),))
        secrets.append(secret | {"deaths among three": cohort.outcomes.event[gone].sum()})
        whole.append(figures(cohort))
        both.append(whole[-1] | {("second", place): value for place, value in figures(fewer).items()})
    return request.param, {name: np.array([one[name] for one in secrets]) for name in secrets[0]}, whole, both


@pytest.mark.parametrize("name", SECRETS)
def test_all_tables_and_charts_together_give_no_small_count(attempts, name):
    is_exact, secrets, whole, _ = attempts
    assert is_recovered(secrets[name], whole) == is_exact


def test_two_reports_that_differ_by_three_patients_do_not_tell_how_many_of_them_died(attempts):
    is_exact, secrets, _, both = attempts
    assert is_recovered(secrets["deaths among three"], both) == is_exact
