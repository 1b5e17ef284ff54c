"""The calculator of a model that learned from measurements."""

import re

import pandas as pd
import pytest

from hct.errors import InputError
from job import load_model
from job.serving.answering import Calculator
from tests.reports import MARKUP
from tests.runs import FEATURES, stored_run

PATIENT = dict(zip(FEATURES, ("54", "low", "2", "ric"), strict=True))
SAMPLES = [{"time": 90 / 30.4375, "ldh": 400, "albumin": 36, MARKUP: "normal"}, {"time": 30 / 30.4375, "ldh": 250}]


@pytest.fixture(scope="module")
def calculator():
    return Calculator(load_model(stored_run("measured")))


def entered(calculator, samples=SAMPLES):
    fields = {"day": "100", **{field.name: PATIENT[field.column] for field in calculator.form.fields}}
    for sample, results in zip(calculator.form.samples, samples, strict=False):
        fields[sample.day.name] = f"{results['time'] * 30.4375:.0f}"
        fields |= {field.name: str(results[field.column]) for field in sample.results if field.column in results}
    return fields


def alive_without_relapse(html):
    return [int(row) for row in re.findall(r'</th><td class="state">(\d+)%', html)]


def test_the_form_a_request_and_a_file_give_one_answer(calculator):
    [found, without] = calculator.predictions(
        {"at": "100d", "patients": [PATIENT | {"measurements": SAMPLES}, PATIENT]}
    )
    table, measurements = pd.DataFrame([PATIENT]).assign(ID=7), pd.DataFrame(SAMPLES).assign(ID=7)
    expected = load_model(stored_run("measured")).predict(table, at="100d", measurements=measurements).iloc[0]
    assert found["dfs_24"] == pytest.approx(expected.dfs_24) and found["dfs_24"] < without["dfs_24"] - 0.1
    assert without["caution"] and without["caution"] != found["caution"]
    html = calculator.answer(entered(calculator)).html
    assert alive_without_relapse(html) == [round(100 * found[f"dfs_{months}"]) for months in (6, 12, 24)]
    assert MARKUP not in html and MARKUP not in calculator.page()
    blank = calculator.answer(entered(calculator, [])).html
    assert alive_without_relapse(blank)[-1] == round(100 * without["dfs_24"])
    assert 'id="unmeasured"' in blank and 'id="unmeasured"' not in html


def test_a_new_label_does_not_leave_the_last_known_one_standing(calculator):
    newer = {"time": 3.1, MARKUP: "very high"}
    [found] = calculator.predictions({"at": "100d", "patients": [PATIENT | {"measurements": [*SAMPLES, newer]}]})
    assert "has not learned" in found["caution"]


def test_later_measurements_need_a_day(calculator):
    with pytest.raises(InputError, match='"at"'):
        calculator.predictions({"patients": [PATIENT | {"measurements": SAMPLES}]})


def test_a_second_scenario_may_change_a_result(calculator):
    ldh = next(field.name for field in calculator.form.samples[0].results if field.column == "ldh")
    reply = calculator.answer(entered(calculator) | {"compare": "on", f"second-{ldh}": "200"})
    *_, first, second = alive_without_relapse(reply.html)
    assert reply.changed == [f"second-{ldh}"] and second > first + 5
    assert "ldh" in calculator.drivers(entered(calculator)).html


@pytest.mark.parametrize(
    "change",
    [{"taken0": "101"}, {"taken1": ""}, {"taken1": "90"}, {"taken1": "95"}, {"taken0": "soon"}, {"m0-1": "high"}],
)
def test_a_sample_that_cannot_be_gets_a_message_at_its_field(calculator, change):
    assert calculator.answer(entered(calculator) | change).errors.keys() == change.keys()


@pytest.mark.parametrize(
    "measurements",
    [[{"time": 1, "ldh": 200}, {"time": 2, "lhd": 400}], [{"ldh": 400}], {"ldh": 400}, [{"time": [1]}], "x"],
)
def test_a_request_with_unreadable_measurements_is_refused(calculator, measurements):
    with pytest.raises(InputError):
        calculator.predictions({"at": 3, "patients": [PATIENT | {"measurements": measurements}]})
