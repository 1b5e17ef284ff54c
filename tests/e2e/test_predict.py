import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from hct.cohort.conventions import KNOWN_FEATURES
from hct.cohort.parsing import Table, parse_cohort
from hct.errors import InputError
from hct.members import Member
from hct.options import StudyOptions
from hct.synthetic import competing_table, synthetic_table
from job import load_model
from job.cli.main import main
from job.predicting import Model
from job.store import storage
from tests.messages import mentions, naming
from tests.releases.frozen import frozen
from tests.training import FEATURES, train_on


@pytest.fixture(scope="module")
def run(tiny_run):
    return tiny_run[1]


@pytest.fixture(scope="module")
def model(run):
    return load_model(run)


@pytest.fixture
def command(run, tmp_path):
    """Run a command on a table, and return its log."""

    def invoke(name, patients, output, *options, code=0, run=run):
        patients.to_csv(tmp_path / "new.csv", index=False)
        arguments = [name, "--run", run, "--input", tmp_path / "new.csv", "--output", output, *options]
        result = CliRunner().invoke(main, list(map(str, arguments)))
        assert result.exit_code == code, result.output
        return result.output

    return invoke


def test_a_new_process_reproduces_the_run_without_ray(run, tiny, tmp_path):
    script = (
        "import sys; from job.cli.main import main; assert 'pandas' not in sys.modules; "
        "code = main(standalone_mode=False); assert 'ray' not in sys.modules; sys.exit(code)"
    )
    arguments = ["predict", "--run", run.parent, "--input", tiny / "test.csv", "--output", tmp_path / "p.parquet"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, timeout=300)
    expected = pd.read_parquet(run / "predictions.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "p.parquet"), expected, rtol=0, atol=1e-6)


def test_a_patient_gets_one_answer_alone_in_chunks_and_with_other_columns(model, monkeypatch):
    patients = synthetic_table(50, seed=3)
    together = model.predict(patients)
    alone = model.predict(patients.iloc[[7], ::-1].assign(note="x"))
    pd.testing.assert_frame_equal(alone, together[7:8].reset_index(drop=True), rtol=0, atol=1e-6)

    monkeypatch.setattr("job.predicting.CHUNK_ROWS", 20)
    numbered = model.predict(patients.drop(columns="ID"))
    assert numbered.ID.tolist() == [str(row) for row in range(1, 51)]
    np.testing.assert_allclose(numbered.prediction, together.prediction, rtol=0, atol=1e-6)
    with pytest.raises(InputError, match=r"repeated ID in row 46 \('0'\)"):
        model.predict(patients.assign(ID=patients.ID % 45))


def test_curves_fall_from_one_through_the_horizons(model, tiny):
    curves = model.curves(tiny / "test.csv", [0, 3, 6, 12, 30])
    predicted = model.predict(tiny / "test.csv")
    assert curves.index.tolist() == predicted.ID.tolist()
    assert (curves[0] == 1).all()
    assert (np.diff(curves, axis=1) <= 0).all()
    np.testing.assert_allclose(curves[12], predicted.event_free_12)
    with pytest.raises(InputError, match=naming("follow-up", 1_000)):
        model.curves(tiny / "test.csv", [1_000])


@pytest.mark.parametrize(("suffix", "read"), [(".csv", pd.read_csv), (".parquet", pd.read_parquet)])
def test_chunks_are_written_as_one_table_to_a_url(command, model, monkeypatch, tmp_path, suffix, read):
    monkeypatch.setattr("job.tables.delimited.BLOCK_BYTES", 8_192)
    monkeypatch.setattr("job.predicting.CHUNK_ROWS", 30)
    patients, url = synthetic_table(100, seed=4), f"memory://{tmp_path.name}/p{suffix}"
    assert "drifted" not in command("predict", patients, url)
    written = read(io.BytesIO(storage.read_bytes(url)))
    np.testing.assert_allclose(written.prediction, model.predict(patients).prediction, rtol=0, atol=1e-6)


def test_cautions_are_counted_and_drift_is_reported(command, model, monkeypatch, tmp_path):
    monkeypatch.setattr("job.tables.delimited.BLOCK_BYTES", 8_192)
    monkeypatch.setattr("job.predicting.CHUNK_ROWS", 30)
    patients = synthetic_table(200, seed=5).assign(age_at_hct=40.0).astype({"conditioning_intensity": object})
    patients.loc[150:, "conditioning_intensity"] = "Novel"
    patients.loc[190:, "age_at_hct"] = 744.25
    log = command("predict", patients, tmp_path / "p.parquet")
    assert mentions(log, "no prediction", 10, 200)
    assert mentions(log, "conditioning_intensity", "category", 40)
    assert "age_at_hct" in next(line for line in log.splitlines() if "drifted" in line)
    assert "744.25" not in log
    assert "Novel" not in log
    written = pd.read_parquet(tmp_path / "p.parquet")
    assert written.event_free_12.isna().tolist() == [False] * 190 + [True] * 10
    assert written.caution[150:].notna().all()
    assert model.curves(patients[189:191], [6])[6].isna().tolist() == [False, True]


def test_vary_writes_each_patient_under_each_category(command, model, tmp_path):
    patients, output = synthetic_table(4, seed=5), tmp_path / "p.csv"
    assert "Association, not cause" in command("predict", patients, output, "--vary", "graft_type")
    written = pd.read_csv(output)
    assert written.ID.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    np.testing.assert_allclose(written.prediction[written.is_actual], model.predict(patients).prediction, atol=1e-6)
    assert mentions(command("predict", patients, output, "--vary", "ID", code=2), "--vary", "'ID'", "graft_type")
    both = command("predict", patients, output, "--vary", "graft_type", "--explain", code=2)
    assert mentions(both, "--vary", "--explain")
    assert mentions(command("predict", patients, output, "--as-number", "x", code=2), "--as-number", "'x'")


def test_a_model_of_format_1_is_screened_and_can_be_told_its_columns(command, tmp_path):
    old, output = frozen(1) / "output/registry", tmp_path / "p.csv"
    rows = [(50, 90, 10), (744, 90, 10), (50, 90, 30), (50, 90, None), (50, 20, 10)]
    patients = pd.DataFrame(rows, columns=["age", "kps", "disease"]).assign(agvhd24=0, sex=1)
    assert "--as-label disease" in command("predict", patients, output, run=old)
    assert pd.read_csv(output).prediction.notna().tolist() == [True, False, False, True, False]
    command("predict", patients, output, "--as-label", "disease", "--as-number", "kps", run=old)
    written = pd.read_csv(output)
    assert written.prediction.notna().tolist() == [True, False, True, True, True]
    assert written.caution.notna().tolist() == [False, True, True, True, True]
    assert written.prediction[2] == pytest.approx(written.prediction[3])
    told = load_model(old, as_number=["kps"]).predict(patients, as_label="disease")
    np.testing.assert_allclose(told.prediction, written.prediction)


def test_incidences_and_drivers_of_competing_events():
    outcome = {"time_column": "intxrel", "event_column": "rel", "competing_column": "trm"}
    cohort = parse_cohort(Table.from_frame(competing_table(400, seed=1)), StudyOptions(features=FEATURES, **outcome))
    model = Model("", train_on(cohort, [Member(name="cox", learner="cox", target="cox")], folds=2).bundle)
    patients = competing_table(3, seed=2).assign(age_at_hct=[40, 50, -1], dri_score=["High", "Unheard of", "High"])
    incidences, predicted = model.incidences(patients, [0, 6, 12]), model.predict(patients, explain=True)
    total = model.curves(patients, [0, 6, 12]) + incidences["rel"] + incidences["trm"]
    np.testing.assert_allclose(total, [[1] * 3, [1] * 3, [np.nan] * 3])
    np.testing.assert_allclose(incidences["trm", 12], predicted.incidence_trm_12)
    assert (predicted.driver_1_effect != predicted.driver_trm_1_effect).all()


def test_a_late_error_leaves_the_old_output(command, monkeypatch, tmp_path):
    monkeypatch.setattr("job.tables.delimited.BLOCK_BYTES", 8_192)
    monkeypatch.setattr("job.predicting.CHUNK_ROWS", 30)
    (tmp_path / "p.csv").write_text("yesterday")
    patients = synthetic_table(100, seed=6).assign(donor_age=[*range(99), "old"])
    assert mentions(command("predict", patients, tmp_path / "p.csv", code=2), "donor_age", "number", "row 101")
    assert (tmp_path / "p.csv").read_text() == "yesterday"
    assert {path.name for path in tmp_path.iterdir()} == {"new.csv", "p.csv"}


def test_refusals(command, run, tmp_path):
    patients, output = synthetic_table(5, seed=7), tmp_path / "p.csv"
    assert "no column 'diabetes'" in command("predict", patients.drop(columns="diabetes"), output, code=2)
    assert mentions(command("predict", patients, tmp_path / "p.xlsx", code=2), "p.xlsx", ".csv", ".parquet")
    assert mentions(command("predict", synthetic_table(2_001, seed=7), output, "--explain", code=2), "--explain", 2_000)
    assert "no column 'efs'" in command("evaluate", patients.drop(columns="efs"), tmp_path / "e.json", code=2)
    assert "no events" in command("evaluate", patients.assign(efs=0), tmp_path / "e.json", code=2)

    copy = shutil.copytree(run, tmp_path / "copy")
    for name, link, own in (("predict", "link.csv", "submission.csv"), ("evaluate", "link.json", "scores.json")):
        (tmp_path / link).symlink_to(tmp_path / "new.csv")
        assert "is an input" in command(name, patients, tmp_path / link, code=2)
        assert "job's own files" in command(name, patients, copy / own, code=2, run=copy)
    (copy / "model/recipe.json").write_text("{}")
    assert "checksum" in command("predict", patients, output, code=2, run=copy)
    assert not output.exists()


def test_explanations_follow_the_predictions_whoever_else_is_in_the_file(command, model, tmp_path):
    patients = synthetic_table(3, seed=8)
    command("predict", patients, tmp_path / "p.parquet", "--explain")
    explained, plain = pd.read_parquet(tmp_path / "p.parquet"), model.predict(patients)
    pd.testing.assert_frame_equal(explained[list(plain)], plain)
    assert set(explained.driver_1) <= set(KNOWN_FEATURES)
    assert (explained.driver_1_effect.abs() > explained.driver_5_effect.abs()).all()
    alone = model.predict(patients[2:], explain=True)
    pd.testing.assert_frame_equal(alone, explained[2:].reset_index(drop=True), rtol=0, atol=1e-6)


def test_evaluate_drops_the_horizons_that_follow_up_cannot_support(command, model, tmp_path):
    from lifelines.utils import concordance_index

    later = synthetic_table(400, seed=9)
    later = later.assign(efs=later.efs * (later.efs_time < 15), efs_time=later.efs_time.clip(upper=15))
    later.loc[0, "efs_time"] = np.nan
    log = command("evaluate", later, tmp_path / "e.json")
    assert mentions(log, "dropped", "24 months")
    written, known = json.loads((tmp_path / "e.json").read_text()), later[1:]
    assert (written["left_out"], written["dropped_horizons"], written["overall"]["patients"]) == (1, [24], 399)
    assert [at["horizon"] for at in written["overall"]["horizons"]] == [6, 12]
    expected = concordance_index(known.efs_time, -model.predict(known).prediction, known.efs)
    assert written["overall"]["concordance"]["value"] == pytest.approx(expected)
