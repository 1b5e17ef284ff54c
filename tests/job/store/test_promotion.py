import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from hct.errors import InputError
from job.store.decisions import read_journal
from job.store.promotion import promote
from job.store.status import find_statuses
from tests.job.store.folders import WRITES, at_every_step, complete, kill, latest, night, start, verdict

BAD = ("It is bad.",)


def nights(output, names="ab"):
    for name in names:
        assert night(output, name) == "latest"


def standings(output):
    return [(status.run_id, status.standing) for status in find_statuses(str(output))]


def moves(output):
    return [(move.replaced and move.replaced.run_id, move.run.run_id) for move in read_journal(str(output)).moves]


def test_a_run_that_was_replaced_does_not_come_back(tmp_path):
    nights(tmp_path)
    assert night(tmp_path, "a") == "aside"
    assert json.loads((tmp_path / "latest.json").read_text()) == {"run_id": "b"}


def test_a_held_run_stays_held_until_it_is_promoted(tmp_path):
    nights(tmp_path, "a")
    assert [night(tmp_path, "b", reasons=BAD), night(tmp_path, "b")] == ["held", "held"]
    assert standings(tmp_path) == [("b", "held"), ("a", "latest")]
    assert find_statuses(str(tmp_path / "b"))[0].reasons == BAD
    assert len(read_journal(str(tmp_path)).decisions) == 2
    promote(f"{tmp_path}/b/")
    assert night(tmp_path, "b", min_score=0.9) == "latest"
    nights(tmp_path, "c")
    assert (night(tmp_path, "b"), latest(tmp_path)) == ("aside", "c")


def test_status_lists_runs_in_the_order_in_which_they_finished(tmp_path):
    nights(tmp_path, "m")
    start(tmp_path, "b-running")
    assert night(tmp_path, "z", reasons=BAD) == night(tmp_path, "a", reasons=BAD) == "held"
    assert standings(tmp_path) == [("z", "held"), ("a", "held"), ("b-running", None), ("m", "latest")]


def test_the_minimum_score_is_the_one_now_given(tmp_path):
    assert (night(tmp_path, "a", min_score=0.9), latest(tmp_path)) == ("held", None)
    assert "below --min-score 0.9" in find_statuses(str(tmp_path))[0].reasons[0]
    assert night(tmp_path, "a") == "latest"
    assert (night(tmp_path, "a", min_score=0.9), latest(tmp_path)) == ("held", "a")


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_rollback_holds_until_there_are_new_data(tmp_path, by_hand):
    nights(tmp_path)
    if by_hand:
        (tmp_path / "latest.json").write_text('{"run_id": "a"}')
    else:
        promote(str(tmp_path / "a"))
    assert night(tmp_path, "b") == night(tmp_path, "b-renamed", data="b") == "aside"
    shutil.rmtree(tmp_path / "b")
    assert night(tmp_path, "b") == "aside"
    assert standings(tmp_path) == [("b-renamed", "rolled back"), ("b", "rolled back"), ("a", "latest")]
    assert ("by hand" in find_statuses(str(tmp_path))[-1].reasons[0]) == by_hand
    nights(tmp_path, "c")
    assert (night(tmp_path, "b-again", data="b"), latest(tmp_path)) == ("aside", "c")


def test_synthetic_patients_never_replace_real_ones(tmp_path):
    assert night(tmp_path, "demo", synthetic=True) == night(tmp_path, "a") == "latest"
    assert night(tmp_path, "demo") == night(tmp_path, "demo2", synthetic=True) == "aside"
    with pytest.raises(InputError, match="synthetic"):
        promote(str(tmp_path / "demo"))
    (tmp_path / "a/manifest.json").write_text("damaged")
    assert (night(tmp_path, "demo3", synthetic=True), latest(tmp_path)) == ("aside", "a")


def test_only_a_complete_and_sound_run_can_be_promoted(tmp_path):
    nights(tmp_path)
    start(tmp_path, "running")
    (tmp_path / "a/oof.parquet").unlink()
    for name, message in [
        ("running", "not complete"),
        ("a", "removed"),
        ("none", "no complete"),
        ("", "output folder"),
    ]:
        with pytest.raises(InputError, match=message):
            promote(str(tmp_path / name))
    assert latest(tmp_path) == "b"


@pytest.mark.parametrize("pointer", [None, "{"])
def test_a_lost_pointer_is_restored_and_lets_no_bad_run_in(tmp_path, pointer):
    nights(tmp_path)
    (tmp_path / "latest.json").write_text(pointer) if pointer else (tmp_path / "latest.json").unlink()
    assert read_journal(str(tmp_path)).live.run.run_id == "b"
    assert (night(tmp_path, "c", reasons=BAD), latest(tmp_path)) == ("held", "b")


def test_a_run_is_judged_again_if_the_latest_has_changed_since(tmp_path):
    complete(tmp_path, "good"), complete(tmp_path, "bad")  # each took itself for the first
    assert night(tmp_path, "good") == "latest"
    assert night(tmp_path, "bad", judge=lambda history: verdict(history, BAD)) == "held"
    assert standings(tmp_path) == [("bad", "held"), ("good", "latest")]


def test_a_crash_at_any_step_of_a_rollback_is_all_or_nothing(tmp_path, monkeypatch):
    ends = set()
    for output in at_every_step(tmp_path, monkeypatch, WRITES, nights, lambda o: promote(f"{o}/a"), lambda _: kill()):
        assert latest(output) in ("a", "b")
        night(output, "b")
        assert latest(output) == moves(output)[-1][1]
        ends.add(latest(output))
    assert ends == {"a", "b"}


def test_a_second_writer_at_any_step_loses_no_decision(tmp_path, monkeypatch):
    for output in at_every_step(
        tmp_path,
        monkeypatch,
        (*WRITES, "list_names"),
        lambda output: nights(output, "abc"),
        lambda output: promote(f"{output}/a"),
        lambda output: promote(f"{output}/b"),
    ):
        assert moves(output)[3:] in ([("c", "a"), ("a", "b")], [("c", "b"), ("b", "a")])
        assert latest(output) == moves(output)[-1][1]


def test_many_writers_at_once(tmp_path):
    nights(tmp_path, "abcdef")
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(promote, [str(tmp_path / name) for name in "abcdef"]))
    assert sorted(run for _, run in moves(tmp_path)[6:]) == list("abcdef")
    assert latest(tmp_path) == moves(tmp_path)[-1][1]
