"""Damage to one event of the history. Each export is judged against a stored run, and none is trained on."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from hct.cohort.clock import Clock
from hct.cohort.parsing import Table, parse_cohort
from hct.errors import InputError
from hct.options import StudyOptions
from hct.results.scores import Scores
from hct.screening.ledger import Recorded, ledger
from job.config.inputs import fetch_files
from job.config.plan import make_plan
from job.config.settings import Settings
from job.gate.anchor import Anchor
from job.gate.events import contradictions
from job.gate.judging import judge
from job.gate.patients import Change
from job.outputs import gate_files
from job.store import promotion
from job.store.decisions import read_journal
from job.store.runs import checksum
from tests.releases import freeze_format3
from tests.releases.frozen import frozen
from tests.runs import FEATURES, patients, stored_run

COLUMNS = {
    "relapse": ("rel", "intxrel"),
    "agvhd24": ("agvhd24", "intxagvhd24"),
    "platelet": ("platelet", "intxplatelet"),
}
USED = ["ID", "race_group", *FEATURES, "dead", "intxsurv", *(name for pair in COLUMNS.values() for name in pair)]
KNOWN, ADDED = patients(1_500, 0)[USED], patients(700, 1)[USED]
STUDIES = {"updated": {"outcome": "death", "landmarks": "100d,1y"}, "every": {"outcome": "all"}}


def judgement(output, table, folder, **settings):
    """As if it scored as the latest run did."""
    table.to_csv(folder / "export.csv", index=False)
    settings = Settings(train=str(folder / "export.csv"), output=str(output), preset="fast", folds=2, **settings)
    history = read_journal(str(output))
    scores = Scores.model_validate_json((output / history.pointer / "scores.json").read_bytes())
    return judge(make_plan(settings, fetch_files(settings)), scores, history)


def judged(output, table, folder, **settings):
    verdict = judgement(output, table, folder, **settings).verdict
    assert verdict.compared
    return " ".join(verdict.reasons)


@pytest.fixture
def reasons(tmp_path):
    return lambda table, study="updated": judged(
        stored_run(study), table, tmp_path, features=FEATURES, **STUDIES[study]
    )


def renumbered(table):
    return table.assign(ID=table.ID + 9_000_000)


def lost(table, event, rows=True):
    flag, time = COLUMNS[event]
    rows = rows & (table[flag] == 1)
    return table.assign(**{flag: table[flag].mask(rows, 0), time: table[time].mask(rows, table.intxsurv)})


def blank_where_absent(table, event, rows=True):
    flag, _ = COLUMNS[event]
    return table.assign(**{flag: table[flag].mask(rows & (table[flag] == 0))})


def blank_where_present(table, event, rows=True):
    flag, _ = COLUMNS[event]
    return table.assign(**{flag: table[flag].mask(rows & (table[flag] == 1))})


def gained(table, event, rows=True):
    flag, time = COLUMNS[event]
    rows = rows & (table[flag] == 0) & (table.dead == 0)
    early = np.random.default_rng(0).uniform(0.5, 2, len(table))
    return table.assign(**{flag: table[flag].mask(rows, 1), time: table[time].mask(rows, early)})


def later(table, event, rows=True):
    flag, time = COLUMNS[event]
    delayed = np.minimum(table[time] + 4, table.intxsurv)
    return table.assign(**{time: table[time].mask(rows & (table[flag] == 1), delayed)})


def earlier(table, event, rows=True):
    flag, time = COLUMNS[event]
    return table.assign(**{time: table[time].mask(rows & (table[flag] == 1), table[time] / 4)})


DAMAGED = {
    "a blank for nearly every relapse of 0": (blank_where_absent(KNOWN, "relapse", KNOWN.ID % 20 > 0), "relapse"),
    "survivors gain an early GVHD": (gained(KNOWN, "agvhd24"), "agvhd24"),
    "new IDs, and GVHD four months later": (renumbered(later(KNOWN, "agvhd24")), "agvhd24"),
    "added patients without their relapses": (pd.concat([KNOWN, lost(ADDED, "relapse")]), "relapse"),
}


@pytest.mark.parametrize("fault", DAMAGED)
def test_a_damaged_history_is_held_for_that_event_alone(reasons, fault):
    table, event = DAMAGED[fault]
    found = reasons(table)
    assert [name for name in COLUMNS if name in found] == [event]


def test_follow_up_that_is_drawn_out_without_events_is_held(reasons):
    """No patient's record contradicts the last one. The survivors are only censored on the day of the export."""
    times = KNOWN.filter(like="intx")
    is_censored = times.eq(KNOWN.intxsurv.where(KNOWN.dead == 0), axis="index")
    assert "(dead)" in reasons(KNOWN.assign(**times.mask(is_censored, times + 36)))


@pytest.mark.parametrize(
    ("is_updated", "is_held"),
    [(KNOWN.ID >= 0, False), ((KNOWN.dead == 1) & (KNOWN.ID % 5 == 0), False), (KNOWN.dead == 1, True)],
    ids=["of all", "of a few who died", "only of those who died"],
)
def test_new_follow_up_passes_unless_it_biases_the_cohort(is_updated, is_held):
    def parsed(table):
        options = StudyOptions(features=FEATURES, outcome="death")
        return parse_cohort(Table.from_frame(table[["ID", *FEATURES, "dead", "intxsurv"]]), options)

    seen_until = np.random.default_rng(0).uniform(1, 24, len(KNOWN))
    early = KNOWN.assign(
        dead=KNOWN.dead * (KNOWN.intxsurv <= seen_until), intxsurv=KNOWN.intxsurv.clip(upper=seen_until)
    )
    before = parsed(early)
    now = parsed(KNOWN.where(is_updated, early))
    change = Change(Anchor.of(ledger(before), before.study), ledger(now), now.study, "then")
    assert any(change.hazards()) == is_held


def test_times_with_one_decimal_and_another_length_of_the_month_pass(reasons):
    assert not reasons(KNOWN.assign(**(KNOWN.filter(like="intx") * 30.4375 / 30.4).round(1)))


def test_a_blank_for_every_relapse_of_0_does_not_reach_the_gate(reasons):
    with pytest.raises(InputError, match="'rel'"):
        reasons(blank_where_absent(KNOWN, "relapse"))


def test_death_is_compared_though_it_is_not_all_of_the_main_outcome():
    def parsed(table):
        return parse_cohort(Table.from_frame(table), StudyOptions(features=FEATURES, outcome=["dfs", "os"]))

    before = parsed(KNOWN)
    now = parsed(KNOWN.assign(dead=KNOWN.dead.mask((KNOWN.rel == 1) & (KNOWN.ID % 3 == 0), 0)))
    change = Change(Anchor.of(ledger(before), before.study), ledger(now), now.study, "then")
    [reason] = change.events_of_known_patients(same_outcome=True)
    assert "the event death" in reason


def test_relapses_that_are_no_longer_recorded_show_against_the_anchor(tmp_path):
    """Each night adds too few patients to tell. The latest run here has the stored one's model, and later files."""
    output = shutil.copytree(stored_run("updated"), tmp_path / "runs")
    run, added = output / read_journal(str(output)).pointer, lost(ADDED, "relapse")
    settings = {"features": FEATURES, **STUDIES["updated"]}
    manifest = json.loads((run / "manifest.json").read_text())
    for name, data in gate_files(judgement(output, pd.concat([KNOWN, added[:200]]), tmp_path, **settings)).items():
        (run / name).write_bytes(data)
        manifest["files"][name] = checksum(data)
    (run / "manifest.json").write_text(json.dumps(manifest))
    assert "first run" in judged(output, pd.concat([KNOWN, added[:210]]), tmp_path, **settings)


@pytest.mark.parametrize(
    ("ids", "study"), [(lambda table: table, "updated"), (renumbered, "every")], ids=["old IDs", "new IDs"]
)
def test_added_patients_and_times_rounded_to_two_decimals_pass(reasons, study, ids):
    table = pd.concat([KNOWN, ADDED])
    assert reasons(ids(table.round(dict.fromkeys(table.filter(like="intx"), 2))), study) == ""


@pytest.mark.parametrize("seed", range(12))
def test_any_damage_to_one_event_is_held(reasons, seed):
    rng = np.random.default_rng(seed)
    damage = (lost, blank_where_absent, blank_where_present, gained, later, earlier)[seed % 6]
    has_new_ids = seed // 6 % 2
    # Nearly every survivor has had platelet recovery, so the totals can hardly gain any.
    event = rng.choice(list(COLUMNS)[:2] if has_new_ids and damage is gained else list(COLUMNS))
    share = rng.uniform(0.8, 1) if has_new_ids else rng.uniform(0.15, 1)
    table = pd.concat([KNOWN, ADDED[: rng.integers(300)]], ignore_index=True)
    table = damage(table, event, rng.random(len(table)) < share)
    # Where relapse is an outcome, blanks that go with death are refused before the gate.
    study = "updated" if table.rel.hasnans else rng.choice(list(STUDIES))
    assert event in reasons(renumbered(table) if has_new_ids else table, study)


@pytest.mark.parametrize(
    ("unit", "then", "now", "differs"),
    [(None, 0.149, 0.1, False), (None, 0.16, 0.1, True), ("months", 0.16, 0.1, False), ("months", 0.16, 0.12, True)],
)
def test_a_time_may_be_rounded_in_any_unit_and_an_unknown_unit_is_not_taken_for_months(unit, then, now, differs):
    before = Recorded(time=np.full(2, then), cause=np.array([1.0, 0.0]))
    found = contradictions(before, Recorded(np.full(2, now), before.cause), Clock(unit=unit))
    assert sum(rows.sum() for _, rows in found) == 2 * differs


def test_a_run_of_format_3_is_compared_by_what_its_ledger_has(tmp_path):
    output = shutil.copytree(frozen(3) / "output", tmp_path / "runs")
    promotion.promote(str(output / "death"))
    table = pd.read_csv(frozen(3) / "train.csv")[1:].drop(columns="trm")

    def reasons(export):
        return judged(output, export, tmp_path, features=freeze_format3.FEATURES, **STUDIES["updated"])

    assert reasons(table) == reasons(renumbered(table)) == ""
    assert reasons(table.assign(intxagvhd24=table.intxagvhd24 - 0.004)) == ""
    assert "agvhd24" in reasons(later(table, "agvhd24"))
    assert "agvhd24" in reasons(lost(table, "agvhd24", table.ID % 4 == 0))
    assert "agvhd24" in reasons(renumbered(lost(table, "agvhd24", table.ID % 4 > 0)))
