import numpy as np

from job.cli.preview import print_plan
from job.config.inputs import fetch_files
from job.config.plan import make_plan
from job.config.settings import Settings
from tests.studies import COLUMNS, registry


def test_check_names_no_group_that_could_identify_a_patient(tmp_path, capsys):
    frame = registry()
    frame.assign(race=np.where(frame.index == 0, "Sentinelese", "White")).to_csv(tmp_path / "t.csv", index=False)
    settings = Settings(train=str(tmp_path / "t.csv"), group_column="race", preset="fast", **COLUMNS)
    print_plan(make_plan(settings, fetch_files(settings)), complete=False)
    printed = capsys.readouterr().out
    assert "Small group 1" in printed and "White" in printed and "Sentinelese" not in printed
