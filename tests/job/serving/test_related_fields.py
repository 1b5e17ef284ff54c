"""The calculator of a registry whose columns depend on each other, and which has rare values."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hct.cohort.conventions import COMPETITION_ROWS
from hct.cohort.parsing import Table, parse_cohort
from hct.members import Member
from hct.options import StudyOptions
from job import load_model
from job.serving.answering import Calculator
from tests.releases.frozen import frozen
from tests.runs import stored_run
from tests.training import train_on

FEATURES = ("donor", "graft", "donor_age", "tx_year")


@pytest.fixture(scope="module")
def model():
    """Only cord donors give cord blood, and only unrelated ones have an age. 6 are twins, and 4 are of 2009."""
    rng = np.random.default_rng(0)
    donor = np.append(["twin"] * 6, rng.choice(["sibling", "unrelated", "cord"], 1_194, p=[0.4, 0.4, 0.2]))
    graft = np.where(donor == "cord", "cord", rng.choice(["marrow", "blood"], 1_200))
    age = np.where(donor == "unrelated", rng.uniform(20, 60, 1_200), np.nan)
    year = np.append(rng.integers(2015, 2022, 1_196), [2009] * 4)
    time = rng.exponential(np.where(donor == "cord", 10, np.where(donor == "sibling", 60, 25)))
    table = pd.DataFrame(dict(zip(FEATURES, (donor, graft, age, year), strict=True)))
    table = Table.from_frame(table.assign(efs_time=time.clip(max=30), efs=(time < 30).astype(int)))
    cohort = parse_cohort(table, StudyOptions(features=FEATURES))
    bundle = train_on(cohort, [Member(name="cox", learner="cox", target="cox")]).bundle
    return replace(load_model(stored_run("updated")), bundle=bundle)


@pytest.fixture(scope="module")
def calculator(model):
    return Calculator(model)


def answer(calculator, second=None, **first):
    entered = {f"a{FEATURES.index(column)}": value for column, value in ({"tx_year": "2018"} | first).items()}
    entered |= {f"second-a{FEATURES.index(column)}": value for column, value in (second or {}).items()}
    return calculator.answer(entered | {"compare": "on"}).html


def event_free(html):
    return [int(percent) for percent in re.findall(r'</th><td class="state">(\d+)%', html)]


def predicted(model, *values):
    row = model.predict(pd.DataFrame([[*values, 2018]], columns=FEATURES)).iloc[0]
    return pytest.approx([100 * row[f"event_free_{one.name}"] for one in model.bundle.study.horizons], abs=0.5)


def cautions(html):
    return re.findall("<li>(.*?)</li>", "".join(re.findall('id="cautions".*', html)))


@pytest.mark.parametrize("entered", [{"donor": "cord"}, {"graft": "cord"}])
def test_a_skipped_field_takes_only_the_values_that_go_with_those_entered(model, calculator, entered):
    assert event_free(answer(calculator, **entered)) == predicted(model, "cord", "cord", None)


def test_an_entered_number_rules_out_values_too(model, calculator):
    assert event_free(answer(calculator, graft="blood", donor_age="30")) == predicted(model, "unrelated", "blood", 30)


def test_each_scenario_is_averaged_over_its_own_values(calculator):
    both = event_free(answer(calculator, {"donor": "unrelated"}, donor="cord"))
    assert both[::2] == event_free(answer(calculator, donor="cord"))
    assert both[1::2] == event_free(answer(calculator, donor="unrelated"))


def test_a_cleared_field_that_such_patients_never_have_stays_blank(model, calculator):
    html = answer(
        calculator, {"donor": "sibling", "donor_age": "Not known"}, donor="unrelated", graft="blood", donor_age="30"
    )
    assert event_free(html)[1::2] == predicted(model, "sibling", "blood", None)
    assert html.count('class="inapplicable"') == 1 and not cautions(html)


@pytest.mark.parametrize(
    ("entered", "count"),
    [
        ({"donor": "cord", "graft": "cord"}, 0),
        ({"donor": "cord", "graft": "blood"}, 1),
        ({"donor": "sibling", "donor_age": "30"}, 1),
        ({"tx_year": "2009"}, 1),
        ({"tx_year": "2022"}, 0),
        ({"tx_year": "2005"}, 1),
    ],
)
def test_a_value_or_a_pair_that_training_hardly_had_gets_one_caution(calculator, entered, count):
    html = answer(calculator, **entered)
    assert len(cautions(html)) == count and event_free(html)


def test_a_year_or_a_level_of_few_patients_is_not_named(calculator):
    shown = calculator.page() + answer(calculator, tx_year="2005")
    shown = shown.replace(calculator.about.edition, "")
    assert shown.count("2015 to 2021") == 3 and "2009" not in shown
    assert "sibling" in shown and "twin" not in shown


def test_the_notice_on_top_tells_a_model_of_the_competitions_rows():
    model = load_model(frozen(2) / "output" / "stacker")
    profile = model.bundle.profile.model_copy(update={"patients": COMPETITION_ROWS})
    notices = []
    for update in ({}, {"profile": profile}):
        recipe = model.bundle.recipe.model_copy(update=update | {"synthetic": False})
        page = Calculator(replace(model, bundle=replace(model.bundle, recipe=recipe))).page()
        notices.append("competition" in page.partition("</header>")[0])
    assert notices == [False, True]
