"""The calculator in headless Chromium."""

import re

import numpy as np
import pandas as pd
import pytest

from bench.browser import COMPLAINTS
from job import load_model
from tests.reports import MARKUP
from tests.runs import FEATURES, STUDIES, serving, stored_run

PATIENT = dict(zip(FEATURES, ("54", MARKUP.lower(), "2", "ric"), strict=True))
ENTERED = {f"a{place}": value for place, value in enumerate(PATIENT.values())}
PERCENTS = "[...document.querySelectorAll('.percent')].map(one => one.innerText)"


@pytest.fixture(scope="module", params=list(STUDIES))
def calculator(request, tmp_path_factory):
    """Its address and its model."""
    with serving(stored_run(request.param), tmp_path_factory.mktemp("server")) as url:
        yield url, load_model(stored_run(request.param))


def predicted(model, at=None, **changes):
    row, study = model.predict(pd.DataFrame([PATIENT | changes]), at=at).iloc[0], model.bundle.study
    others = [one.name for one in study.outcomes[1:]]
    columns = [(*study.probability_columns(one), *(f"{name}_{one.name}" for name in others)) for one in study.horizons]
    return [f"{row[name]:.0%}" for name in np.transpose(columns).flat]


@pytest.mark.parametrize("width", [1280, 390])
def test_its_figures_are_those_of_predict_and_labels_stay_text(tab, calculator, width):
    url, model = calculator
    tab.show(url, width)
    answer = tab.fill(ENTERED | {"explain": True})
    assert tab.value(PERCENTS) == predicted(model)
    assert re.search(r"\d+% \(\d+% to \d+%\) of \d+[05]", answer) and MARKUP in answer
    assert "For research only" in tab.value("document.body.innerText")
    study = model.bundle.study
    charts = 1 + len(study.causes) + len(study.outcomes[1:])
    assert tab.value("document.querySelectorAll('#answer svg.chart').length") == charts
    assert tab.value("document.documentElement.scrollWidth") <= width
    assert tab.value("document.scripts.length") == 1
    assert tab.seen(*COMPLAINTS) == [] and all(request.startswith(url) for request in tab.requests())


def test_the_keyboard_alone_fills_it_in(tab, calculator):
    url, model = calculator
    tab.show(url)
    tab.press("Tab", *"61", "Tab", *"Low", "Tab", "3", "Tab", *"MAC")
    tab.fill({})
    changes = dict(zip(FEATURES, ("61", "Low", "3", "MAC"), strict=True))
    assert tab.value(PERCENTS) == predicted(model, **changes)


def test_a_second_scenario_follows_the_first_but_for_what_is_changed(tab, calculator):
    url, model = calculator
    tab.show(url)
    assert "Association, not cause" in tab.fill(ENTERED | {"compare": True, "b3": "mac"})
    found = tab.value(PERCENTS)
    assert (found[::2], found[1::2]) == (predicted(model), predicted(model, conditioning_intensity="mac"))


@pytest.mark.parametrize(("age", "words"), [("fifty", "Enter a plain number"), ("540", "impossible")])
def test_a_bad_value_gets_a_message_at_its_field_and_no_number(tab, calculator, age, words):
    tab.show(calculator[0])
    tab.fill(ENTERED)
    tab.fill({"a0": age})
    assert words in tab.value("document.getElementById('a0-error').innerText") and tab.value(PERCENTS) == []


def test_a_later_day_takes_the_events_so_far(tab, calculator):
    url, model = calculator
    tab.show(url)
    if not model.bundle.study.has_course:
        assert tab.value("document.getElementById('day')") is None
        return
    assert "not known whether" in tab.fill(ENTERED | {"day": "90"})
    names = [one.name for one in model.bundle.study.intermediate_events]
    gvhd, months = names.index("agvhd24"), 90 / 30.4375
    answer = tab.fill(
        {f"had{place}": "no" for place in range(len(names))} | {f"had{gvhd}": "yes", f"onset{gvhd}": "30"}
    )
    history = {"agvhd24": 1, "intxagvhd24": months / 3, "dead": 0, "rel": 0, "platelet": 0}
    history |= dict.fromkeys(("intxsurv", "intxrel", "intxplatelet"), months)
    assert "on day 90" in answer and tab.value(PERCENTS) == predicted(model, "90d", **history)
    last = int(model.bundle.last_day * 30.4375 + 1e-6)  # any day that follow-up supports, and not only a landmark
    assert f"on day {last}" in tab.fill({"day": str(last)})
    for day in (str(last + 2), ""):
        tab.fill({"day": day})
        assert f"Enter a number from 0 to {last}." in tab.value("document.getElementById('day-error').innerText")
        assert tab.value(PERCENTS) == []
