"""The command line, night after night, on one output folder."""

import html
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tomli_w

from hct.errors import InputError
from hct.synthetic import synthetic_table
from job.store import storage
from tests.job.nights import DAMAGED, FIRST, GROWN, PATIENTS, REFUSED, SETTINGS, with_outcomes_shuffled
from tests.job.store.folders import files, fill_disk
from tests.messages import mentions
from tests.releases.frozen import frozen
from tests.runs import job
from tests.studies import slim


def night(output, table, *words, code=0, settings=SETTINGS):
    train, config = output.with_name("train.csv"), output.with_name("hct.toml")
    table.to_csv(train, index=False)
    config.write_text(tomli_w.dumps(settings))
    return job("run", "--local", "--config", config, "--train", train, "--output", output, *words, code=code)


def latest(output):
    return json.loads((output / "latest.json").read_text())["run_id"]


def statuses(output):
    return [json.loads(line) for line in job("status", "--run", output, "--json").splitlines()]


def passed_against(output, earlier):
    """Whether the latest run was compared with this one, and nothing stood against it."""
    verdict = json.loads((output / latest(output) / "gate.json").read_text())
    return verdict["compared"] and not verdict["reasons"] and mentions(statuses(output)[-1]["reasons"][0], earlier)


@pytest.fixture(scope="module")
def two_nights(tmp_path_factory):
    output = tmp_path_factory.mktemp("nights") / "runs"
    night(output, FIRST)
    first = latest(output)
    night(output, GROWN)
    assert latest(output) != first and passed_against(output, first)
    return output, first, latest(output)


@pytest.fixture
def output(two_nights, tmp_path):
    return shutil.copytree(two_nights[0], tmp_path / "runs")


@pytest.mark.parametrize("fault", DAMAGED)
def test_a_damaged_export_is_held_and_the_reason_names_its_column(output, fault):
    table, facts = DAMAGED[fault]
    assert mentions(night(output, table, code=3), *facts)


@pytest.mark.parametrize("fault", REFUSED)
def test_a_plainly_damaged_export_is_refused_and_nothing_is_written(output, fault):
    table, facts = REFUSED[fault]
    before = files(output)
    assert mentions(night(output, table, code=2), *facts)
    assert files(output) == before


def test_another_selection_is_checked_too(output):
    night(output, DAMAGED["late deaths lost"][0], "--where", "age_at_hct>=18", code=3)
    night(output, GROWN, "--where", "age_at_hct>=18")


def test_filled_in_values_a_few_corrections_and_better_features_pass(tmp_path):
    output, row = tmp_path / "runs", np.arange(len(GROWN))
    weak = SETTINGS | {"features": ["donor_age", "karnofsky_score"]}
    night(output, GROWN.assign(karnofsky_score=GROWN.karnofsky_score.mask(row % 2 == 0, 99)), settings=weak)
    night(output, GROWN.assign(donor_age=GROWN.donor_age + (row % 100 == 0)), settings=weak)
    corrected = latest(output)
    night(output, PATIENTS)
    assert passed_against(output, corrected)


@pytest.mark.parametrize("lost", ["rows", "events"])
def test_slow_decay_is_held_though_each_night_is_near_the_last(output, lost):
    def export(nights):
        if lost == "rows":
            return GROWN[GROWN.groupby("efs").cumcount() % 33 >= nights]
        return GROWN.assign(efs=GROWN.efs * (GROWN.efs.cumsum() % 50 >= nights))

    for nights in (1, 2):
        night(output, export(nights), "--keep", 1)
    assert "first run" in night(output, export(3), code=3)


def renumbered(table, start):
    return table.assign(ID=table.ID + start)


def test_a_patient_who_withdraws_is_in_no_later_run(output):
    withdrawn = FIRST.ID[FIRST.efs == 1].iloc[0]
    for table in (GROWN, PATIENTS):
        night(output, table[withdrawn != table.ID])
        for path in (output / latest(output)).glob("*.parquet"):
            assert str(withdrawn) not in set(pd.read_parquet(path).iloc[:, 0].astype(str)), path.name


@pytest.mark.parametrize("ids", [GROWN.ID + 9_000, np.roll(GROWN.ID, 7)], ids=["new", "dealt out anew"])
def test_with_other_ids_no_row_is_carried_on_since_nobody_can_tell_who_has_withdrawn(output, ids):
    night(output, GROWN.assign(ID=ids)[1:])
    assert pd.read_parquet(output / latest(output) / "anchor.parquet").empty


@pytest.mark.parametrize(
    ("among", "facts"),
    [
        (FIRST.efs == 1, ("efs", "vanished")),
        (FIRST.race_group.str.contains("Hawaii"), ("group", "race_group", "vanished")),
    ],
    ids=["events", "a group"],
)
def test_losses_are_counted_by_event_and_by_group_once_their_rows_are_gone(output, among, facts):
    lost = FIRST.index[among]
    nightly = 19
    for nights in (1, 2):
        night(output, GROWN.drop(lost[: nights * nightly]))
    assert mentions(night(output, GROWN.drop(lost[: 3 * nightly]), code=3), *facts)


def test_new_ids_once_hold_no_later_night_and_decay_shows_again(output):
    table = renumbered(GROWN, 9_000)
    place = table.groupby("efs").cumcount() % 33
    for nights in (0, 1, 2):
        night(output, table[place >= nights])
    assert "first run" in night(output, table[place >= 3], code=3)


def test_slow_decay_shows_with_new_ids_every_night(output):
    table = GROWN.sample(frac=1, random_state=0)
    for size in (1_080, 900):
        night(output, renumbered(table[:size], 10 * size))
    assert mentions(night(output, renumbered(table[:750], 20_000), code=3), "first run", "25%", "vanished")


def recalibrate(run, output, *words, code=0):
    recent = run.with_name("recent.csv")
    PATIENTS[1_300:].to_csv(recent, index=False)
    return job("recalibrate", "--run", run, "--input", recent, "--output", output, *words, code=code)


@pytest.mark.parametrize(
    ("table", "facts"),
    [(PATIENTS[650:], ("50%", "vanished")), DAMAGED["late deaths lost"]],
    ids=["half of the rows lost", "late deaths lost"],
)
def test_after_a_recalibration_an_export_is_compared_with_the_last_export(two_nights, output, table, facts):
    recalibrate(output, output, "--run-id", "local")
    job("promote", "--run", output / "local")
    assert mentions(night(output, table, code=3), *facts)
    night(output, PATIENTS)
    assert passed_against(output, two_nights[2])


def test_a_recalibration_is_not_written_into_a_run(two_nights, output):
    before = files(output)
    assert mentions(recalibrate(output, output / two_nights[2], code=2), "--output", two_nights[2], "folder")
    assert files(output) == before


def test_keep_frees_a_full_disk_and_the_run_goes_on(two_nights, output, monkeypatch):
    night(output, PATIENTS[:1_400])
    third = latest(output)
    fill_disk(monkeypatch, (output / two_nights[1]).exists)
    for words in ([], ["--keep", 3]):
        assert mentions(night(output, PATIENTS, *words, code=1), "disk", "full")
    night(output, PATIENTS, "--keep", 2)
    assert passed_against(output, third)


def test_a_full_disk_with_nothing_to_prune_is_named(tmp_path, monkeypatch):
    fill_disk(monkeypatch)
    assert mentions(night(tmp_path / "runs", FIRST, "--keep", 1, code=1), "disk", "full")


def test_an_anchor_of_format_3_has_no_totals_and_still_counts(two_nights, output):
    path = output / two_nights[2] / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["files"]["anchor.json"]
    path.write_text(json.dumps(manifest))
    night(output, GROWN[1:])
    totals = json.loads((output / latest(output) / "anchor.json").read_text())
    assert totals["life_tables"][""]["patients"] == len(FIRST)


def test_a_broken_history_column_is_noticed(tmp_path):
    table = slim(synthetic_table(600, seed=0, early_events=True), "year_hct")
    night(tmp_path / "runs", table, "--landmarks", "100d")
    broken = table.assign(agvhd24=0, intxagvhd24=table.efs_time)
    assert "agvhd24" in night(tmp_path / "runs", broken, "--landmarks", "100d", code=3).partition("Error")[2]
    lost = table.drop(columns="intxplatelet")
    assert mentions(night(tmp_path / "runs", lost, "--landmarks", "100d", code=3), "platelet", "gone")


def test_the_reason_to_hold_a_run_is_everywhere_and_a_person_can_overrule_it(two_nights, output):
    table, facts = DAMAGED["two codes swapped"]
    log = night(output, table, code=3)
    held, live = statuses(output)
    assert (held["standing"], live["standing"], latest(output)) == ("held", "latest", two_nights[2])
    [reason, *_] = [reason for reason in held["reasons"] if mentions(reason, *facts)]
    report = html.unescape((output / held["run_id"] / "report.html").read_text())
    for text in (log, job("status", "--run", output), report):
        assert reason in text
        assert f"hct-job promote --run {output / held['run_id']}" in text

    assert reason in night(output, table, code=3)
    job("promote", "--run", output / held["run_id"])
    night(output, table)
    assert latest(output) == held["run_id"]


def test_a_rollback_outlasts_the_next_nights_and_pruning(two_nights, output):
    _, first, second = two_nights
    assert mentions(job("promote", "--run", output / first), first, second)
    assert "rolled back" in night(output, GROWN, "--keep", 1)
    assert mentions(night(output, GROWN, "--seed", 1, code=3), second, "rolled back")
    before = files(output)
    assert "nothing" in job("prune", "--output", output, "--keep", 1) and files(output) == before
    live = statuses(output)[-1]
    assert (live["run_id"], live["standing"]) == (first, "latest") and live["since"]

    night(output, PATIENTS)
    assert mentions(job("prune", "--output", output, "--keep", 1, "--dry-run"), "would", second)
    assert mentions(job("prune", "--output", output, "--keep", 1), "deleted", second)
    assert {path.name for path in output.iterdir()} == {latest(output), first, "latest.json", "_decisions"}


def test_prune_refuses_a_folder_that_is_no_output_folder(two_nights, output):
    for folder in (output / "misspelt", output / two_nights[2]):
        assert "output folder" in job("prune", "--output", folder, "--keep", 1, code=2)


def test_another_study_becomes_the_latest_and_a_changed_list_of_features_is_no_other(two_nights, output):
    shuffled = DAMAGED["shuffled outcomes"][0]
    night(output, shuffled, "--features", ",".join(SETTINGS["features"][:-1]), code=3)
    other = FIRST[::2].rename(columns={"efs": "dead"}).assign(ID=FIRST.ID + 9_000)
    assert "another study" in night(output, other, "--event-column", "dead")
    assert latest(output) != two_nights[2]


@pytest.mark.parametrize("lose", [lambda run: (run / "model/recipe.json").write_text("{}"), shutil.rmtree])
def test_a_latest_run_that_cannot_be_read_holds_the_next(two_nights, output, lose):
    lose(output / two_nights[2])
    assert mentions(night(output, PATIENTS, code=3), "latest", "read", two_nights[2])
    assert latest(output) == two_nights[2]


@pytest.mark.parametrize(("table", "code"), [(PATIENTS, 0), (FIRST[:500], 3)], ids=["passed", "held"])
def test_a_refusal_to_delete_does_not_hide_what_became_of_the_run(output, monkeypatch, table, code):
    def refuse(url):
        raise InputError(f"Cannot delete {url}: Access Denied.")

    monkeypatch.setattr(storage, "remove", refuse)
    assert "Access Denied" in night(output, table, code=code)


@pytest.mark.parametrize("version", [1, 2])
def test_the_latest_may_be_of_an_earlier_format(tmp_path, version):
    output, released = tmp_path / "runs", frozen(version)
    before = {path: path.read_bytes() for path in shutil.copytree(released / "output", output).glob("*/**/*.*")}
    job("promote", "--run", output / "formula")
    table = pd.read_csv(released / "train.csv")
    settings = SETTINGS | {"features": SETTINGS["features"][:-1]}
    night(output, with_outcomes_shuffled(table), code=3, settings=settings)
    assert "vanished" in night(output, table[: len(table) * 2 // 3], code=3, settings=settings)
    night(output, table[1:], settings=settings)
    assert passed_against(output, "formula")
    assert {path: path.read_bytes() for path in before} == before
