import click
import pytest
from click.testing import CliRunner

from job.cli.main import COMMANDS, main
from tests.studies import registry


def invoke(*words):
    return CliRunner().invoke(main, list(map(str, words)))


@pytest.mark.parametrize("name", COMMANDS)
def test_an_option_that_takes_one_value_is_refused_twice(name):
    options = main.get_command(click.Context(main), name).params
    single = [option.opts[0] for option in options if not (option.multiple or option.is_flag)]
    assert single
    for flag in single:
        result = invoke(name, flag, "1", f"{flag}=2", "--help")
        assert (result.exit_code, f"{flag} is given 2 times" in result.output) == (2, True)


def test_the_advice_keeps_every_feature_and_a_repeatable_option_repeats(tmp_path):
    registry(600).to_csv(tmp_path / "t.csv", index=False)
    words = ["check", "--train", tmp_path / "t.csv", "--output", tmp_path / "runs", "--time-column", "time"]
    words += ["--event-column", "dead", "--where", "age>20", "--where", "age<70", "--local", "--local"]
    refused = invoke(*words, "--features", "hctci", "--features", "kps")
    assert (refused.exit_code, "commas" in refused.output) == (2, True)
    accepted = invoke(*words, "--features", "hctci,kps")
    assert accepted.exit_code == 0, accepted.output
    assert all(text in accepted.output for text in ("hctci: ", "kps: ", "age>20", "age<70"))
