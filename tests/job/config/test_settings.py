import os
import shlex
from typing import get_args

import pytest

from hct.errors import InputError
from hct.options import Preset
from hct.presets import make_spec
from job.cli.commands.run import run
from job.config.settings import Settings
from job.config.sources import load_settings
from tests.messages import naming


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("HCT_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "job.toml").write_bytes(text.encode())
        return load_settings({"config": str(tmp_path / "job.toml"), **flags})

    return load


def test_every_setting_has_a_flag():
    assert {option.name for option in run.params} == Settings.model_fields.keys() - {"members", "combiner"}


@pytest.mark.parametrize("preset", get_args(Preset))
def test_presets_load(preset):
    assert make_spec(load_settings({"preset": preset})).members


def test_default_presets():
    assert load_settings({}).preset == "standard"
    assert load_settings({"demo": True}).preset == "fast"
    assert load_settings({"demo": True, "preset": "mlp"}).preset == "mlp"


def test_flags_then_variables_then_file_then_preset(load, monkeypatch):
    assert make_spec(load("", preset="mlp")).repeats == 3
    assert make_spec(load("repeats = 4", preset="mlp")).repeats == 4
    monkeypatch.setenv("HCT_REPEATS", "5")
    assert make_spec(load("repeats = 4", preset="mlp", repeats=None)).repeats == 5
    assert make_spec(load("repeats = 4", preset="mlp", repeats=6)).repeats == 6


def test_false_and_zero_are_given(load):
    settings = load("seed = 7\ngroup_as_feature = true", seed=0, group_as_feature=False)
    assert (settings.seed, settings.group_as_feature) == (0, False)


def test_a_higher_source_displaces_a_rival(load):
    assert load('train = "a.csv"\ntest = "b.csv"', demo=True).train is None
    assert not load("demo = true", train="a.csv").demo
    assert load('fold_file = "folds.csv"', folds=3).fold_file is None
    with pytest.raises(InputError, match="--demo and --train"):
        load("", demo=True, train="a.csv")


def test_lists_and_codes_in_every_spelling(load, monkeypatch):
    monkeypatch.setenv("HCT_MISSING", "sex=9,sex=8")
    monkeypatch.setenv("HCT_HORIZONS", "6, 12")
    settings = load('\ufefffeatures = ["a,b", "c"]\r\nmin-score = 0.5\r\n[missing]\r\ndfs = 99', missing=("kps=?",))
    assert settings.missing == {"dfs": ("99",), "sex": ("9", "8"), "kps": ("?",)}
    assert (settings.features, settings.horizons, settings.min_score) == (("a,b", "c"), (6, 12), 0.5)


def test_members_merge_add_and_drop(load):
    (before,) = make_spec(load_settings({"preset": "mlp"})).members
    extra = '[members.extra]\nlearner = "lightgbm"\ntarget = "log_rank"\n'
    changed, added = make_spec(load(f"[members.{before.name}]\nparams.batch = 7\n{extra}", preset="mlp")).members
    assert changed == before.model_copy(update={"params": before.params | {"batch": 7}})
    assert added.name == "extra"
    assert make_spec(load(f"[members.{before.name}]\nenabled = false\n{extra}", preset="mlp")).members == (added,)
    with pytest.raises(InputError, match="at least one"):
        load(f"[members.{before.name}]\nenabled = false", preset="mlp")


def test_device_reaches_only_members_that_can_use_a_gpu(load):
    network, cox = make_spec(load('[members.cox]\nlearner = "cox"\ntarget = "cox"', preset="mlp", device="gpu")).members
    assert (network.device, cox.device) == ("gpu", "auto")


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("fols = 3", ("'fols'", "job.toml", "folds")),
        ("folds = 1", ("folds", "job.toml", 1)),
        ("seed = true", ("seed", "number")),
        ("min_score = nan", ("min_score", "job.toml")),
        ("folds = ", ("job.toml", "valid TOML", "end of document")),
        ("seed = 1\r\nfolds =\xa03\r\n", (r"'folds =\xa03'",)),
        ("train = \u201ca.csv\u201d", ("straight quotes",)),
        (r'train = "C:\Users\a.csv"', ("single quotes",)),
        (r'output = "results\new"', ("output", "control character", "single quotes")),
        ('[members.a]\nlearner = "cox"\ntarget = "cox"\nfolds = 3', ("folds", "[members.a]", "above")),
        ('[members.a]\nlearner = "xgboost"\ntarget = "cox"\nparams.trees = true', ("params.trees", "number")),
        ('preset = "fats"', ("preset", "'fats'", "'mlp'")),
        ('run_id = "../up"', ("run_id", "job.toml")),
        ('run_id = "latest.json"', ("run_id", "job.toml")),
        ('missing = ["dfs"]', ("dfs=99",)),
        ("members = 3", ("[members.NAME]",)),
        ("[members.typo]\nenabled = false", ("member", "'typo'")),
        ('[members.a]\nlearner = "cox"\ntarget = "cox"\nthread = 2', ("'thread'", "threads")),
        ('[members.a]\nlearner = "cox"\ntarget = "cox"\nparams.nonsense = 2', ("members.a", "nonsense")),
        ('[members.a]\nlearner = "cox"\ntarget = "cox"\nenabled = "no"', ("members.a.enabled", "true", "false")),
    ],
)
def test_bad_files(load, text, facts):
    with pytest.raises(InputError, match=naming(*facts)):
        load(text)


def test_params_in_quotes_give_the_same_member(load):
    text = '[members.a]\nlearner = "xgboost"\ntarget = "cox"\nparams = { trees = "9", l2 = "0.5", adapt = "false" }'
    assert make_spec(load(text, preset="mlp")).members[-1].params == {"trees": 9, "l2": 0.5, "adapt": False}


def test_a_misspelt_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("HCT_MIN_SCOER", "0.6")
    with pytest.raises(InputError, match=naming("HCT_MIN_SCOER", "HCT_MIN_SCORE")):
        load_settings({})


def test_other_programs_variables_are_ignored(monkeypatch):
    expected = load_settings({})
    for name in ("HCT_JOB_SERVICE_HOST", "HCT_JOB_PORT", "HCT_JOB_PORT_8265_TCP", "HCT_HOME", "HCT_DATA_DIR"):
        monkeypatch.setenv(name, "x")
    assert load_settings({}) == expected


def test_the_recorded_command_gives_the_same_settings(monkeypatch):
    monkeypatch.setenv("HCT_TRAIN", "my patients.csv")
    flags = {"preset": "mlp", "repeats": 1, "missing": ("dfs=99",), "horizons": "6,12", "group_as_feature": False}
    settings = load_settings(flags)
    monkeypatch.delenv("HCT_TRAIN")
    assert load_settings(run.make_context("run", shlex.split(settings.command_line())[2:]).params) == settings


def test_the_recorded_command_holds_no_credentials():
    settings = load_settings({"train": "https://me:made-up@example.test/a.csv?sig=made-up"})
    assert "'https://***@example.test/a.csv?***'" in settings.command_line()
