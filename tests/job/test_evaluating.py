import json
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest
from click.testing import CliRunner

from hct.cohort.parsing import Table, parse_cohort
from hct.members import Member
from hct.options import StudyOptions
from hct.synthetic import competing_table
from job.cli.main import main
from job.predicting import Model
from tests.messages import mentions
from tests.reports import first_screen
from tests.studies import slim
from tests.training import train_on


def table_of(rows, seed):
    table = slim(competing_table(rows, seed)).rename(columns={"comorbidity_score": "hctci"})
    return table.assign(hctci=table.hctci.clip(upper=4), centre=["Zürich", "Genève"] * (rows // 2))


TRAINING, LATER = table_of(600, 0), table_of(300, 1)


@pytest.fixture(scope="module")
def results():
    options = StudyOptions(features=("age_at_hct", "hctci", "dri_score"), time_column="intxrel", event_column="rel")
    return train_on(
        parse_cohort(Table.from_frame(TRAINING), options), [Member(name="cox", learner="cox", target="cox")]
    )


@pytest.fixture
def evaluate(results, tmp_path, monkeypatch):
    """Run the command on a table, with the trained model in place of a stored one. Gives its text and its file."""
    monkeypatch.setattr("job.cli.models.load_model", lambda run, **kinds: Model(run, results.bundle).told(**kinds))
    monkeypatch.setattr("job.evaluating.read_manifest", lambda run: SimpleNamespace(run_id="stored"))
    monkeypatch.chdir(tmp_path)

    def run(table, *flags, code=0, output="out.json", encoding="utf-8"):
        table.to_csv("in.csv", index=False, encoding=encoding)
        result = CliRunner().invoke(main, ["evaluate", "--run", "r", "--input", "in.csv", "--output", output, *flags])
        assert result.exit_code == code, result.output
        assert (tmp_path / output).exists() == (code == 0)
        return result.output, (tmp_path / output).read_text() if code == 0 else ""

    return run


def test_each_cause_is_written_and_the_first_score_is_printed(evaluate):
    text, written = evaluate(LATER)
    events = {name: one["overall"]["events"] for name, one in json.loads(written)["causes"].items()}
    assert events == {"rel": LATER.rel.sum(), "trm": LATER.trm.sum()}
    assert f"{json.loads(written)['score']['value']:.4f}" in text


def test_training_patients_are_refused_until_they_are_selected_away(evaluate):
    assert mentions(evaluate(TRAINING[::-1], code=2)[0], "in.csv", "trained on", "these")
    both = pd.concat([TRAINING.assign(era=1), LATER.assign(era=2)]).drop(columns="ID")
    assert mentions(evaluate(both, code=2)[0], "in.csv", "trained on", "--where", 900)
    text, written = evaluate(both, "--where", "era=2")
    assert mentions(text, "left out", 600)
    assert written == evaluate(LATER)[1]


def test_patients_who_were_in_training_are_left_out_by_their_ids(evaluate, results, tmp_path):
    (tmp_path / "r").mkdir()
    results.oof.to_parquet(tmp_path / "r/oof.parquet")
    assert json.loads(evaluate(LATER)[1])["trained_on"] == 0  # other patients, who are only numbered alike
    text, written = evaluate(pd.concat([TRAINING[:63], LATER[:28].assign(ID=LATER.ID + 600)]))
    assert mentions(text, "in.csv", "training", 63, 91)
    assert (json.loads(written)["trained_on"], json.loads(written)["overall"]["patients"]) == (63, 28)


def test_repeated_rows_do_not_narrow_the_intervals(evaluate):
    once, thrice = (json.loads(evaluate(table)[1]) for table in (LATER, pd.concat([LATER] * 3).drop(columns="ID")))
    assert (thrice["repeated"], thrice["overall"]["patients"]) == (600, 900)
    assert thrice["overall"]["concordance"] == pytest.approx(once["overall"]["concordance"], abs=0.002)


def test_each_centre_gets_a_row(evaluate, tmp_path):
    evaluate(LATER, "--centre-column", "centre")
    centres = pd.read_csv(tmp_path / "out.centres.csv")
    standing = ["observed", "expected", "low", "high", "verdict"]
    assert list(centres) == [
        "centre",
        "patients",
        "horizon",
        *standing,
        *(f"survival_{one}" for one in standing),
        "note",
    ]
    assert set(centres.centre) == {"Genève", "Zürich"}
    assert "is a feature" in evaluate(LATER, "--centre-column", "hctci", output="other.json", code=2)[0]


def test_patients_without_an_answer_are_counted_until_the_kind_is_told(evaluate):
    assert mentions(evaluate(LATER.assign(age_at_hct=744), code=2)[0], "Error:", "in.csv", "cannot speak", 300)
    beyond = LATER.assign(hctci=LATER.hctci.mask(LATER.index < 7, 5))
    text, written = evaluate(beyond)
    assert mentions(text, "left out", 7)
    assert (json.loads(written)["unanswered"], json.loads(written)["overall"]["patients"]) == (7, 293)
    assert json.loads(evaluate(beyond, "--as-number", "hctci")[1])["overall"]["patients"] == 300


def test_subgroups_of_a_table_in_another_encoding(evaluate):
    assert "not UTF-8" in evaluate(LATER, code=2, encoding="cp1252")[0]
    written = evaluate(LATER, "--encoding", "cp1252", "--subgroups", "centre", encoding="cp1252")[1]
    assert [group["name"] for group in json.loads(written)["subgroups"]["centre"]] == ["Genève", "Zürich"]


def test_an_html_output_is_a_report_of_each_cause(evaluate):
    page = evaluate(LATER, "--where", "age_at_hct>=1", output="OUT.HTML")[1]
    assert page.lower().startswith("<!doctype html>")
    assert "death without relapse" in page
    assert "hct-job evaluate --run r --input in.csv --output OUT.HTML --where" in page


def test_the_report_describes_its_own_patients_and_not_those_of_training(evaluate, results, monkeypatch):
    study = results.bundle.study.model_copy(update={"where": ("era=1",), "description": "The first era."})
    bundle = replace(results.bundle, recipe=results.bundle.recipe.model_copy(update={"study": study}))
    monkeypatch.setattr("job.cli.models.load_model", lambda run, **kinds: Model(run, bundle))
    flags = ("--where", "era=2", "--description", "The <b>second")
    words = first_screen(evaluate(LATER.assign(era=2), *flags, output="out.html")[1])
    assert "The <b>second." in words and "first era" not in words
    assert words.partition("Selected by: ")[2].partition(".")[0].endswith("2")
