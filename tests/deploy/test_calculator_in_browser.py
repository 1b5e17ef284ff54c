"""The calculator in headless Chromium, on a desk and on a phone."""

import json
import re
import select
import shutil
import socket
import socketserver
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest

from bench.browser import COMPLAINTS
from job import load_model
from job.store import runs
from tests.releases.frozen import frozen
from tests.reports import MARKUP
from tests.runs import FEATURES, STUDIES, job, serving, stored_run, whole_patients

pytestmark = pytest.mark.parametrize("width", [1280, 390])

PATIENT = dict(zip(FEATURES, ("54", MARKUP.lower(), "2", "ric"), strict=True))
ENTERED = {f"a{place}": value for place, value in enumerate(PATIENT.values())}
FOUR_STATES = ["Alive without relapse", "Alive after relapse", "Dead after relapse", "Dead without relapse"]
MONTH = 30.4375  # days
NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """By the name of a study: its calculator's address and its model."""
    with ExitStack() as servers:

        @cache
        def start(name):
            run = whole_run(tmp_path_factory.mktemp("whole")) if name == "whole" else stored_run(name)
            return servers.enter_context(serving(run, tmp_path_factory.mktemp("server"))), load_model(run)

        yield start


def whole_run(folder):
    """All 57 features and all outcomes, with two grades of acute GVHD."""
    table = whole_patients(1_500, 0)
    is_severe = (table.agvhd24 == 1) & (table.ID % 2 == 0)
    table = table.assign(agvhd34=is_severe.astype(int), intxagvhd34=table.intxagvhd24.where(is_severe, table.intxsurv))
    table.to_csv(folder / "train.csv", index=False)
    method = ["--outcome", "all", "--landmarks", "100d,1y", "--preset", "fast", "--folds", 2]
    job("run", "--local", "--train", folder / "train.csv", "--output", folder / "runs", *method)
    return folder / "runs"


def texts(tab, selector):
    return tab.value(f"[...document.querySelectorAll({selector!r})].map(one => one.innerText.trim())")


def shown(tab, selector):
    """The IDs of those that can be seen."""
    return tab.value(f"[...document.querySelectorAll({selector!r})].filter(x => x.checkVisibility()).map(x => x.id)")


def box(tab, selector):
    return tab.value(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")


def figures(tab):
    """The table, with a column for each heading and a row for each horizon and scenario."""
    headings = texts(tab, "#figures thead th")[1:]
    cells = [int({"<1%": "0", ">99%": "100"}.get(one, one).rstrip("%")) for one in texts(tab, "#figures td")]
    return pd.DataFrame(np.reshape(cells, (-1, len(headings))), columns=headings)


def predicted(model, prefix="event_free", at=None, **changes):
    row = model.predict(pd.DataFrame([PATIENT | changes]), at=at).iloc[0]
    return [100 * row[f"{prefix}_{one.name}"] for one in model.bundle.study.horizons]


def rounded(percents):
    return pytest.approx(percents, abs=0.5)


def events(model, prefix="", **onsets):
    """The fields for these events on their days. The others have not come."""
    fields = {}
    for place, event in enumerate(model.bundle.study.intermediate_events):
        fields[f"{prefix}had{place}"] = "yes" if event.name in onsets else "no"
        fields[f"{prefix}onset{place}"] = str(onsets.get(event.name, ""))
    return fields


def history(day, **onsets):
    """The same as a table's columns."""
    columns = {"dead": 0, "intxsurv": day / MONTH}
    for name in ("rel", "agvhd24", "platelet"):
        columns |= {name: int(name in onsets), f"intx{name}": onsets.get(name, day) / MONTH}
    return columns


@pytest.mark.parametrize("name", list(STUDIES))
def test_the_chart_and_table_are_those_of_predict_and_labels_stay_text(tab, served, name, width):
    url, model = served(name)
    tab.show(url, width)
    tab.fill(ENTERED | {"explain": True})
    table, states = figures(tab), texts(tab, "#figures thead .state")
    competing = ["Alive without relapse", "Relapse", "Death without relapse"]
    expected = {"every": FOUR_STATES, "measured": FOUR_STATES, "competing": competing}.get(name, ["Alive", "Dead"])
    assert states == texts(tab, ".legend span") == expected
    assert (table[states].sum(axis="columns") == 100).all() and len(table) == len(model.bundle.study.horizons)
    assert table["Alive (total)" if states == FOUR_STATES else states[0]].tolist() == rounded(predicted(model))
    if states == FOUR_STATES:
        assert table["Alive without relapse"].tolist() == rounded(predicted(model, "dfs"))
        assert table["Dead without relapse"].tolist() == rounded(predicted(model, "nrm"))
        assert table["Relapse (total)"].tolist() == pytest.approx(predicted(model, "relapse"), abs=1)
    chart = box(tab, ".plot svg")
    assert len(shown(tab, "polygon")) == len(states) and chart["width"] > 300 and chart["height"] > 200
    assert chart["bottom"] < 800 and chart["top"] < box(tab, "#figures")["top"]
    assert MARKUP in texts(tab, "#drivers")[0] and tab.value("document.scripts.length") == 1
    assert tab.value("document.documentElement.scrollWidth") <= width
    assert tab.seen(*COMPLAINTS) == [] and all(request.startswith(url) for request in tab.requests())


def test_the_form_is_short_and_answers_from_the_first_field_on(tab, served, width):
    url, model = served("whole")
    tab.show(url, width)
    tab.fill({})
    names = [one.name for one in model.bundle.study.features]
    ranking = pd.read_csv(Path(model.run, "tables/effects.csv")).feature.unique()
    assert shown(tab, "[id^=a][name]") == [f"a{names.index(name)}" for name in ranking[:10]]
    before = figures(tab)
    tab.fill({f"a{names.index('comorbidity_score')}": "6"})
    assert (figures(tab)["Alive (total)"] < before["Alive (total)"]).all()
    tab.value("document.querySelector('summary').click()")
    assert len(shown(tab, "[id^=a][name]")) == len(names) == 57


def test_the_keyboard_alone_fills_it_in(tab, served, width):
    url, model = served("plain")
    tab.show(url, width)
    changes = dict(zip(FEATURES, ("61", "Low", "3", "MAC"), strict=True))
    tab.value("document.getElementById('explain').focus()")
    for name in shown(tab, "[id^=a][name]"):
        tab.press("Tab", *changes[FEATURES[int(name[1:])]])
    tab.fill({})
    assert figures(tab)["Alive"].tolist() == rounded(predicted(model, **changes))


def test_a_skipped_field_is_named_and_averaged_over(tab, served, width):
    url, model = served("plain")
    tab.show(url, width)
    tab.fill(ENTERED | {"a1": ""})
    marginal = model.bundle.profile.marginals[1]
    each = [predicted(model, dri_score=label) for label in marginal.labels]
    assert figures(tab)["Alive"].tolist() == rounded(np.average(each, axis=0, weights=marginal.shares[:-2]))
    [note] = texts(tab, "#skipped")
    assert [title in note for title in ("Disease risk index", "Age at transplant")] == [True, False]


def test_a_later_day_takes_the_events_so_far_and_days_stay_days(tab, served, width):
    url, model = served("every")
    tab.show(url, width)
    answer = tab.fill(ENTERED | {"day": "90", "explain": True} | events(model, agvhd24=30))
    expected = predicted(model, at="90d", **history(90, agvhd24=30))
    assert figures(tab)["Alive (total)"].tolist() == rounded(expected)
    [heading] = texts(tab, "#assumed")
    assert all(words in heading for words in ("day 90", "grade 2 to 4 on day 30", "relapse", "platelet recovery"))
    assert "on day 30" in texts(tab, "#drivers")[0] and not re.search(r"\d\.\d+ months", answer)


def test_a_second_scenario_is_the_first_with_changes_that_are_marked_and_named(tab, served, width):
    url, model = served("every")
    tab.show(url, width)
    tab.fill(ENTERED | {"day": "90", "compare": True} | events(model))
    tab.fill({"second-a3": "mac", "second-had0": "yes", "second-onset0": "60"})
    tab.fill({"a0": "30"})  # the second follows
    alive, younger = figures(tab)["Alive (total)"].tolist(), {"age_at_hct": "30", "at": "90d"}
    assert alive[::2] == rounded(predicted(model, **younger, **history(90)))
    assert alive[1::2] == rounded(predicted(model, **younger, conditioning_intensity="mac", **history(90, rel=60)))
    assert shown(tab, "form .changed") == ["second-a3", "second-had0"]
    assert [one.partition(":")[0] for one in texts(tab, "#changes li")] == ["Conditioning intensity", "Relapse"]
    assert tab.value("document.documentElement.scrollWidth") <= width and box(tab, "#figures")["right"] <= width


def test_a_second_scenario_may_clear_a_choice_or_a_number(tab, served, width):
    url, _ = served("plain")
    tab.show(url, width)
    tab.fill(ENTERED | {"a0": "", "a1": ""})
    skipped = figures(tab)["Alive"].tolist()
    tab.fill(ENTERED | {"compare": True, "second-a1": "Not known"})
    tab.value("document.querySelector('#second-a0 + button').click()")
    tab.fill({})
    assert figures(tab)["Alive"][1::2].tolist() == skipped
    assert sorted(shown(tab, "form .changed")) == ["second-a0", "second-a1"]


def test_the_choice_of_an_event_is_not_clipped(tab, served, width):
    url, model = served("every")
    tab.show(url, width)
    tab.fill({"day": "900", "compare": True} | events(model, agvhd24=30) | events(model, "second-", agvhd24=100))
    spare = tab.value("""[...document.querySelectorAll('.event select')].map(field => {
      const pen = Object.assign(new OffscreenCanvas(1, 1).getContext('2d'), {font: getComputedStyle(field).font});
      return field.clientWidth - pen.measureText(field.selectedOptions[0].text).width;
    })""")
    assert min(spare) >= 28  # the padding and the arrow


def test_what_moves_the_risk_can_be_read_whole(tab, served, width):
    url, model = served("whole")
    tab.show(url, width)
    marginals = enumerate(model.bundle.profile.marginals)
    values = {f"a{place}": one.labels[0] if one.labels else f"{one.numbers[0]:g}" for place, one in marginals}
    tab.fill(dict(list(values.items())[:10]) | {"day": "100", "explain": True} | events(model, agvhd24=35))
    assert len(texts(tab, "#drivers li")) == 5 and box(tab, ".plot svg")["height"] > 130
    assert box(tab, "#drivers ol")["bottom"] <= (800 if width > 800 else box(tab, "form")["top"])


def test_measurements_change_the_answer_and_are_printed_with_their_names_and_days(tab, served, width):
    url, model = served("measured")
    tab.show(url, width)
    names = model.bundle.study.measuring.names
    ldh, albumin, labelled = (names.index(name) for name in ("ldh", "albumin", MARKUP))
    tab.fill(ENTERED | {"day": "100"} | events(model))
    without = figures(tab)["Alive (total)"]
    assert shown(tab, "[id^=taken][name]") == ["taken0"] and MARKUP in texts(tab, "#unmeasured")[0]

    tab.value("document.querySelector('#samples summary').click()")
    latest = {f"m0-{ldh}": "600", f"m0-{albumin}": "36", f"m0-{labelled}": "normal"}
    tab.fill(latest | {"taken1": "30", f"m1-{ldh}": "250", "compare": True, f"second-m0-{ldh}": "200"})
    alive = figures(tab)["Alive (total)"]
    patient = pd.DataFrame([PATIENT | history(100) | {"ID": 7}])
    for scenario, result in enumerate((600, 200)):
        samples = [
            {"time": 100 / MONTH, "ldh": result, "albumin": 36, MARKUP: "normal"},
            {"time": 30 / MONTH, "ldh": 250},
        ]
        row = model.predict(patient, at="100d", measurements=pd.DataFrame(samples).assign(ID=7)).iloc[0]
        assert alive[scenario::2].tolist() == rounded([100 * row[f"os_{months}"] for months in (6, 12, 24)])
    assert alive.iloc[-2] < without.iloc[-1] - 5
    assert shown(tab, "form .changed") == [f"second-m0-{ldh}"] and not texts(tab, "#unmeasured")
    assert tab.value("document.documentElement.scrollWidth") <= width and tab.seen(*COMPLAINTS) == []

    assert len(re.findall(rb"/Type /Page\b", tab.printout())) == 1
    [printed] = texts(tab, "body")
    expected = ["on day 100: ", f"{MARKUP} Normal", "albumin 36", "ldh 600", "on day 30: ldh 250", "200 instead of 600"]
    assert [words for words in expected if words not in printed] == []


def test_a_new_patient_keeps_nothing_of_the_last(tab, served, width):
    url, model = served("every")
    tab.show(url, width)
    empty = tab.fill({})
    tab.fill(ENTERED | {"day": "90", "compare": True, "second-a3": "mac"} | events(model, relapse=50))
    tab.value("document.getElementById('new').click()")
    assert tab.fill({}) == empty == tab.fill({"compare": True})
    assert tab.value("[...document.querySelectorAll('fieldset [name]')].every(one => !one.value)")


def test_an_impossible_history_or_value_gets_a_message_at_its_field_and_no_figure(tab, served, width):
    url, model = served("whole")
    study = model.bundle.study
    severe = [one.name for one in study.intermediate_events].index("agvhd34")
    age = f"a{[one.name for one in study.features].index('age_at_hct')}"
    for entered, field in (
        (events(model, agvhd34=30), f"had{severe}"),
        (events(model, agvhd34=30, agvhd24=40), f"onset{severe}"),
        ({age: "540"}, age),
        ({age: "fifty"}, age),
    ):
        tab.show(url, width)
        tab.fill({"day": "100"} | entered)
        assert shown(tab, "[aria-invalid=true]") == [field] and not texts(tab, "#figures")
        [message] = texts(tab, f"#{field}-error")
        assert message and not re.search(r"_|agvhd|[Tt]rain", message + texts(tab, "#answer")[0])


def test_it_says_which_model_it_is(tab, served, width):
    url, model = served("updated")
    tab.show(url, width)
    manifest, scores = runs.read_manifest(model.run), json.loads(Path(model.run, runs.SCORES).read_text())
    at_a_year = scores["cross_validation"]["overall"]["horizons"][1]
    facts = [manifest.run_id, f"{manifest.finished_at:%B %Y}", "1,500", f"{scores['concordance']:.2f}"]
    facts += [f"{at_a_year['expected']['value']:.0%} and {at_a_year['observed']['value']:.0%} by 12 months"]
    assert [fact for fact in facts if fact not in texts(tab, "#about")[0]] == []
    assert len(texts(tab, "#about tbody tr")) == 3 and manifest.run_id in texts(tab, "#top")[0]


def test_an_old_tab_is_told_to_reload_after_a_rollback(tab, tmp_path, width):
    output = shutil.copytree(frozen(2) / "nights", tmp_path / "nights")
    job("promote", "--run", output / "second")
    with serving(output, tmp_path) as url:
        tab.show(url, width)
        tab.fill({})
        assert "“second”" in texts(tab, "#top")[0] and texts(tab, "#figures")
        job("promote", "--run", output / "first")
        assert "Reload" in tab.fill({"explain": True}) and not texts(tab, "#figures")
        tab.show(url, width)
        tab.fill({})
        assert "“first”" in texts(tab, "#top")[0] and texts(tab, "#figures")


@pytest.mark.parametrize("filled", [5, 57])
def test_it_prints_on_one_sheet_with_each_inputs_name(tab, served, filled, width):
    url, model = served("whole")
    tab.show(url, width)
    marginals = model.bundle.profile.marginals
    values = {
        f"a{place}": one.labels[0] if one.labels else f"{one.numbers[-1]:g}" for place, one in enumerate(marginals)
    }
    values = dict(list(values.items())[:filled])
    second = {"compare": True, "second-had0": "yes", "second-onset0": "60", "explain": True}
    tab.fill(values | {"day": "100"} | events(model, agvhd24=35) | second)
    pairs = tab.value(
        "[...document.querySelectorAll('[id^=a][name]')].map(x => "
        "[x.labels[0].textContent, x.value && (x.selectedOptions?.[0].text ?? x.value)])"
    )
    assert len(re.findall(rb"/Type /Page\b", tab.printout())) == 1
    [printed] = texts(tab, "body")
    expected = [f"{title}: {value}" if value else title for title, value in pairs]
    expected += [runs.read_manifest(model.run).run_id, "For research only", "Printed on", "day 100", "on day 35"]
    assert [one for one in (*expected, *FOUR_STATES) if one not in printed] == []
    assert sum(bool(value) for _, value in pairs) == filled
    assert not shown(tab, "form") and len(shown(tab, "polygon")) == 2 * len(FOUR_STATES)


def test_the_answer_stays_in_view_and_the_form_stays_put(tab, served, width):
    url, _ = served("whole")
    tab.show(url, width)
    tab.fill({})
    tab.value(
        "document.querySelector('summary').click(); document.querySelector('#day').scrollIntoView({block: 'center'})"
    )
    before = box(tab, "#day")["top"]
    tab.fill({"day": "100"})
    tab.value(NEXT_FRAME)
    assert box(tab, "#day")["top"] == pytest.approx(before, abs=2)
    answer = box(tab, ".brief" if width < 800 else "#figures")
    assert 0 <= answer["top"] < answer["bottom"] <= 800
    assert f"{figures(tab)['Alive (total)'][1]}%" in texts(tab, ".brief")[0]


def test_a_field_reached_just_as_the_answer_grows_stays_put(tab, served, width):
    url, _ = served("whole")
    tab.show(url, width)
    tab.fill({"day": "-1"})
    tab.value(NEXT_FRAME)
    before = tab.value("""new Promise(done => {
      const day = document.querySelector("#day");
      new MutationObserver((_, observer) => {
        observer.disconnect();
        day.scrollIntoView({block: "center"});
        done(day.getBoundingClientRect().top);
      }).observe(document.querySelector("#answer"), {childList: true});
      document.querySelector("summary").click();
      day.value = "";
      day.dispatchEvent(new Event("input", {bubbles: true}));
    })""")
    tab.value(NEXT_FRAME)
    assert shown(tab, "#figures") and box(tab, "#day")["top"] == pytest.approx(before, abs=2)


@contextmanager
def tunnel(url):
    """Another port of this machine that passes the bytes on, as `ssh -L` does."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as far, suppress(OSError):
                other = {self.request: far, far: self.request}
                while data := (near := select.select(list(other), [], [])[0][0]).recv(2**16):
                    other[near].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_address[1]}/"
        server.shutdown()


def test_it_works_through_a_tunnel_on_another_port(tab, served, width):
    url, model = served("plain")
    with tunnel(url) as address:
        tab.show(address, width)
        tab.fill(ENTERED)
        assert figures(tab)["Alive"].tolist() == rounded(predicted(model))
