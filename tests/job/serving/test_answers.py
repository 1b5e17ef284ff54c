"""What the calculator answers, without a server or a browser."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hct.cohort.parsing import Table, parse_cohort, parse_patients
from hct.members import Member
from hct.options import StudyOptions
from hct.results.scores import Scores
from hct.screening.cautions import Concern
from job import load_model
from job.serving import about, wording
from job.serving.answering import Calculator
from job.serving.entries import NOT_KNOWN, FieldErrors, read_entry
from job.serving.horizons import marks_of
from job.serving.skipping import answer_skipping, effects_skipping, skipped_of
from job.serving.states import Band
from job.store import runs
from tests.releases.frozen import frozen
from tests.runs import stored_run
from tests.training import train_on

YEAR = np.array([12.0])


def registry_bundle(unknown):
    """Of a registry whose patients without a Karnofsky score fare worst. It writes `unknown` for them."""
    rng = np.random.default_rng(0)
    score = rng.choice(["high", "low", unknown], 900, p=[0.6, 0.2, 0.2])
    time = rng.exponential(pd.Series(score).map({"high": 50, "low": 25, unknown: 8}))
    table = pd.DataFrame({"score": score, "age": rng.uniform(20, 70, 900), "efs_time": time.clip(max=30)})
    table = Table.from_frame(table.assign(efs=(time < 30).astype(int)))
    cohort = parse_cohort(table, StudyOptions(features=("score", "age")))
    return train_on(cohort, [Member(name="cox", learner="cox", target="cox")]).bundle


@pytest.fixture(scope="module")
def bundle():
    return registry_bundle("")


def patients(bundle, scores, age=50.0):
    return parse_patients(Table.from_frame(pd.DataFrame({"score": scores, "age": age})), bundle.study)


def effects(bundle, patient):
    return effects_skipping(bundle, patient, (), skipped_of(bundle, {}, patient))


def skipping(bundle, patients):
    return answer_skipping(bundle, patients, YEAR, skipped_of(bundle, {}, patients))


@pytest.fixture(scope="module")
def calculator():
    return Calculator(load_model(stored_run("updated")))


@pytest.mark.parametrize("unknown", ["", "Unknown", "Not reported", "99"])
def test_a_skipped_field_is_averaged_over_its_known_values_and_a_blank_stays_a_blank(unknown):
    bundle = registry_bundle(unknown)
    high, low, blank = bundle.probabilities(patients(bundle, ["high", "low", unknown]), YEAR)[:, 0, 0]
    found = skipping(bundle, patients(bundle, ["high", "low", ""])).shown_probabilities[:, 0, 0]
    marginal = bundle.profile.marginals[0]
    shares = [marginal.shares[marginal.labels.index(label)] for label in ("high", "low")]
    assert found == pytest.approx([high, low, np.average([high, low], weights=shares)])
    assert blank < low - 0.2


def test_with_every_field_skipped_there_is_an_answer_and_no_caution(bundle):
    nothing = patients(bundle, [""], np.nan)
    answers = skipping(bundle, nothing)
    assert answers.answered.all() and not answers.screening.reasons and not bundle.screen(nothing).answered.any()


def test_the_drivers_are_those_of_explain_and_none_is_skipped(bundle):
    whole = patients(bundle, ["low"])
    expected = bundle.drivers(bundle.answer(whole), whole).iloc[0]
    assert effects(bundle, whole)[expected.driver_1] == pytest.approx(expected.driver_1_effect)
    assert list(effects(bundle, patients(bundle, [""]))) == ["age"]


@pytest.mark.parametrize(
    ("tops", "expected"),
    [
        ([0.334, 0.667, 1], ["33%", "34%", "33%"]),
        ([0.998, 1], [">99%", "<1%"]),
        ([0, 0.4, 1, 1], ["0%", "40%", "60%", "0%"]),
    ],
)
def test_the_states_make_100_and_only_the_history_is_certain(tops, expected):
    edges = np.array([0, *tops]).reshape(-1, 1, 1)
    assert [Band("", low, high).percent(0, 0) for low, high in pairwise(edges)] == expected


@pytest.mark.parametrize(("events", "is_shown"), [(10, False), (11, True), (1_490, False)])
def test_the_models_observed_risk_follows_the_rule_for_small_counts(events, is_shown):
    """With heavy censoring, ten events can be a risk of 30%."""
    model = load_model(stored_run("updated"))
    overall = Scores.model_validate_json(Path(model.run, runs.SCORES).read_text()).cross_validation.overall
    at_a_year = overall.horizons[1].model_copy(update={"events": events})
    trial = about._trial(model.bundle.study, "", overall.model_copy(update={"horizons": (at_a_year,)}))
    assert (f"{at_a_year.observed.value:.0%}" in trial.calibration) == is_shown


def test_every_concern_has_words_for_the_page():
    assert wording._CAUTIONS.keys() == set(Concern) - {Concern.BLANK}


@pytest.mark.parametrize(
    ("entered", "field"),
    [
        ({"a0": "fifty"}, "a0"),
        ({"a0": "540"}, "a0"),
        ({"a1": "no such level"}, "a1"),
        ({"a0": "54", "compare": "on", "second-a0": "540"}, "second-a0"),
        ({"day": "99999"}, "day"),
        ({"had0": "yes", "onset0": "30"}, "day"),
        ({"day": "0", "had0": "yes", "onset0": "0"}, "day"),
        ({"day": "100", "had0": "yes"}, "onset0"),
        ({"day": "100", "had0": "yes", "onset0": "101"}, "onset0"),
        ({"day": "100", "compare": "on", "second-had0": "yes"}, "second-onset0"),
    ],
)
def test_a_bad_entry_is_marked_at_its_field_and_gets_no_figure(calculator, entered, field):
    reply = calculator.answer(entered)
    assert list(reply.errors) == [field] and "%" not in reply.html
    assert not re.search(r"age_at_hct|dri_score|[Tt]rain", reply.html)


def test_an_event_cannot_come_before_one_that_it_implies():
    form = Calculator(load_model(stored_run("updated"))).form
    form.events[0] = replace(form.events[0], implies=(form.events[1].event,))
    severe = {"day": "100", "had0": "yes", "onset0": "30"}
    for more, field in (({"had1": "no"}, "had0"), ({"had1": "yes", "onset1": "31"}, "onset0")):
        with pytest.raises(FieldErrors) as raised:
            read_entry(form, severe | more)
        assert list(raised.value.messages) == [field]
    assert read_entry(form, severe | {"had1": "yes", "onset1": "30"}).day == 100


def test_every_day_that_the_form_offers_has_a_horizon(calculator):
    for day in (1, 365, 731, calculator.form.last_day):
        reply = calculator.answer({"day": str(day)})
        assert not reply.errors and "<td" in reply.html


@pytest.mark.parametrize(
    ("day", "limit", "months"),
    [
        (100, 145, [6, 12, 24]),
        (180, 145, [12, 24, 36]),
        (700, 145, [36, 60, 120]),
        (730, 145, [36, 60, 120]),
        (700, 70, [36, 48, 60]),
        (700, 46, [36, 46]),
        (700, 25, [25]),
    ],
)
def test_three_horizons_lie_well_ahead_as_far_as_follow_up_allows(calculator, day, limit, months):
    assert [time for time, _ in marks_of(calculator.form, day, limit)[1:]] == pytest.approx(months)


@pytest.mark.parametrize(
    ("name", "onset", "cautions"), [("relapse", "2", 1), ("agvhd24", "35", 0), ("agvhd24", "900", 1)]
)
def test_an_unusual_day_of_onset_gets_a_caution(calculator, name, onset, cautions):
    event = next(event for event in calculator.form.events if event.event == name)
    reply = calculator.answer({"day": "900", event.name: "yes", event.onset_name: onset})
    assert reply.html.count(f"<li>{event.title}") == cautions and "<td" in reply.html


def test_a_second_scenario_may_clear_an_event(calculator):
    entered = {"day": "100", "had0": "yes", "onset0": "30", "compare": "on", "second-had0": NOT_KNOWN}
    assert [len(scenario.onsets) for scenario in read_entry(calculator.form, entered).scenarios] == [1, 0]


@pytest.mark.parametrize(
    ("version", "name", "states"),
    [
        (1, "formula", ["Event-free", "Has had an event"]),
        (1, "registry", ["Alive", "Dead"]),
        (2, "stacker", ["Alive and event-free", "Has had an event, or died"]),
        (2, "relapse", ["Alive without relapse", "Relapse", "Death without relapse"]),
        (2, "dates", ["Alive without relapse", "Relapse", "Death without relapse"]),
        (3, "death", ["Alive", "Dead"]),
        (3, "relapse", ["Alive without relapse", "Relapse", "Death without relapse"]),
    ],
)
def test_a_run_of_an_earlier_format_has_a_calculator(version, name, states):
    calculator = Calculator(model := load_model(frozen(version) / "output" / name))
    assert calculator.page().count('class="field"') >= len(model.bundle.study.features)
    reply = calculator.answer({"day": "50", "had0": "yes", "onset0": "20"} if version == 3 else {})
    assert re.findall("<title>(.*?)</title>", reply.html) == states and not reply.errors
    for row in re.findall('<th scope="row">.*', reply.html):
        assert sum(map(int, re.findall(r">(\d+)%", row))) == 100
