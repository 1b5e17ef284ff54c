import json
import os
import subprocess
import sys

import pytest

from hct.errors import InputError
from job.cli.commands.run import run
from job.compute.entrypoint import entrypoint
from job.config.sources import load_settings
from tests.messages import mentions, naming

AWKWARD = """it's "$HOME" ${X}; `id` $(id) & *"""
BUCKET = ["--train=s3://b/train.csv", "--output=s3://b/runs"]


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("HCT_")]:
        monkeypatch.delenv(name)


def parse(arguments):
    return run.make_context("run", list(arguments)).params


def command_for(*arguments):
    flags = parse(arguments)
    return entrypoint(flags, load_settings(flags))


def on_the_head(command, folder):
    """Runs `command` with an hct-job that prints its arguments and variables."""
    echo = folder / "hct-job"
    echo.write_text(f"#!{sys.executable}\nimport json, os, sys\nprint(json.dumps([sys.argv[2:], dict(os.environ)]))")
    echo.chmod(0o755)
    return subprocess.run(command, shell=True, env={"PATH": f"{folder}:{os.defpath}"}, capture_output=True, text=True)


def test_flags_and_variables_arrive_as_given(monkeypatch, tmp_path):
    monkeypatch.setenv("HCT_ID_COLUMN", AWKWARD)
    monkeypatch.setenv("HCT_LOCAL", "true")
    monkeypatch.setenv("HCT_UNRELATED", "private")
    given = [*BUCKET, "--time-column", f"--{AWKWARD}", "--missing=a=9", "--missing=b=9", "--no-group-as-feature"]
    given += ["--seed=0", "--min-score=0.65"]

    arguments, variables = json.loads(on_the_head(command_for(*given), tmp_path).stdout)

    assert parse(arguments) == parse(given)
    assert {name: value for name, value in variables.items() if name.startswith("HCT_")} == {
        "HCT_ID_COLUMN": AWKWARD,
        "HCT_LOCAL": "false",
    }


def test_paths_become_absolute_wherever_they_were_set(tmp_path):
    (tmp_path / "mine.toml").write_text('train = "train.csv"')
    (tmp_path / "train.csv").touch()
    arguments, _ = json.loads(on_the_head(command_for("--config=mine.toml"), tmp_path).stdout)
    assert set(arguments) == {"--config=hct.toml", f"--train={tmp_path}/train.csv", f"--output={tmp_path}/runs"}


def test_an_output_folder_that_the_head_does_not_share_is_refused(tmp_path):
    mine = tmp_path / AWKWARD
    mine.mkdir()
    command = command_for("--demo", f"--output={mine}/runs")
    mine.rmdir()
    head = on_the_head(command, tmp_path)
    assert head.returncode == 2
    assert mentions(head.stdout, str(mine), "--output")


@pytest.mark.parametrize(
    "url", ["s3://key:hush/hush@b/t.csv", "https://host/t.csv?signature=hush", "sftp://hush@host/t"]
)
def test_a_url_with_credentials_stays_out_of_the_command(url, monkeypatch, tmp_path):
    with pytest.raises(InputError, match=naming("--test", "credentials")) as refusal:
        command_for(*BUCKET, "--test", url)
    assert "hush" not in str(refusal.value)

    (tmp_path / "mine.toml").write_text(f'test = "{url}"')
    assert "hush" not in command_for(*BUCKET, "--config=mine.toml")

    monkeypatch.setenv("HCT_TEST", url)
    with pytest.raises(InputError, match=naming("HCT_TEST", "credentials")):
        command_for(*BUCKET)


def test_an_azure_container_is_no_credential():
    assert "abfs://container@account/t.csv" in command_for(*BUCKET, "--test=abfs://container@account/t.csv")


def test_local_is_refused():
    with pytest.raises(InputError, match="--local and submit"):
        command_for(*BUCKET, "--local")
