"""Every way in gives the same verdict on the same patients."""

import json

import numpy as np
import pandas as pd
import pytest
import sklearn
from click.testing import CliRunner
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hct import SurvivalEnsemble
from hct.cohort.parsing import Table
from hct.cohort.parsing.cohorts import history_of
from hct.errors import InputError
from job import load_model
from job.cli.main import main
from job.serving.answering import Calculator
from tests.hct.checks.patients import FEATURES, MONTH, TIMES, checked, in_unit, patients

pytestmark = pytest.mark.filterwarnings("ignore:The model cannot speak for")

T = in_unit(patients(600), MONTH).assign(ID=lambda table: table.index)
HISTORY = "--history death=os_time:dead --history relapse=rel_time:relapse --history agvhd=gvhd_time:gvhd"
STUDY = f"--features age,risk,donor --time-unit months {HISTORY} --outcome death --preset fast --folds 2"
LATER_DAYS = f"{STUDY} --landmarks 100d"
EVENTS = {"relapse": ("rel_time", "relapse"), "agvhd": ("gvhd_time", "gvhd")}


def others(rows, seed):
    return in_unit(patients(rows, seed), MONTH).assign(ID=lambda table: table.index + 1_000 * seed)


def job(command):
    """What it prints. A refusal is raised."""
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    if result.exit_code == 2:
        raise InputError(result.output)
    assert result.exit_code == 0, result.output
    return result.output


def targets(table):
    return pd.DataFrame({"event": table.dead, "duration": table.os_time})


def history(table):
    onsets = {name: table[time].where(table[flag] == 1, np.inf) for name, (time, flag) in EVENTS.items()}
    return pd.DataFrame({name: onsets[name].mask(table[flag].isna()) for name, (_, flag) in EVENTS.items()})


def fitted(table, features=FEATURES):
    model = SurvivalEnsemble("fast", folds=2, time_unit="months", landmarks=["100d"])
    return model.fit(table[features], targets(table), history=history(table))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doors")
    T.to_csv(folder / "train.csv", index=False)
    job(f"run --local --train {folder}/train.csv --output {folder}/runs {LATER_DAYS}")
    return folder / "runs"


@pytest.fixture(scope="module")
def estimator():
    return fitted(T)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def posted(run, table, at=None):
    rows = json.loads(table.to_json(orient="records"))
    return pd.DataFrame(Calculator(load_model(run)).predictions({"patients": rows, "at": at}))


def damaged(seed):
    """A table, and the event at fault if it must be refused."""
    rng = np.random.default_rng(seed)
    table, name = others(rng.integers(200, 400), seed), rng.choice(list(EVENTS))
    time, flag = EVENTS[name]
    if seed % 4 == 0:  # what any real table has: a few unknown events, two after the end, and two negative times
        strays = rng.choice(table.index[(table[flag] == 1) & (table.dead == 1)], 4, replace=False)
        table.loc[strays, time] = [*table.os_time[strays[:2]] + 1, -1, -1]
        table.loc[table.index[table.relapse + table.gvhd == 0][0], "os_time"] = -1
        return table.assign(**{flag: table[flag].mask(rng.random(len(table)) < 0.05)}), None
    if seed == 9:
        return table.assign(relapse=table.relapse | table.dead), "relapse"
    if seed == 10:
        return table.assign(**{time: table.os_time}), name
    if seed % 4 == 1:
        return table.assign(**{time: table[time].mask(rng.random(len(table)) < 0.2, -9)}), name
    factor = rng.choice([12, MONTH])
    return table.assign(**{time: table[time] * factor if seed % 4 == 2 else table[time] / factor}), name


@pytest.mark.parametrize("seed", [*range(1, 8), 9, 10])
def test_one_history_gets_one_verdict(run, estimator, seed):
    table, event = damaged(seed)
    table.to_csv("t.csv", index=False)
    doors = {
        "training": lambda: job(f"check --train t.csv {LATER_DAYS}"),
        "--test": lambda: job(f"check --train {run.parent}/train.csv --test t.csv {LATER_DAYS}"),
        "predict": lambda: job(f"predict --run {run} --input t.csv --at 100d --output p.csv"),
        "evaluate": lambda: job(f"evaluate --run {run} --input t.csv --output e.json"),
        "recalibrate": lambda: job(f"recalibrate --run {run} --input t.csv --output local"),
        "fit": lambda: fitted(table),
        "the estimator's predict": lambda: estimator.predict(table[FEATURES], at="100d", history=history(table)),
        "POST /predict": lambda: posted(run, table, "100d"),
    }
    if seed == 9:  # it takes the deaths to see, and this door is not given them
        del doors["the estimator's predict"]
    refusals = {}
    for name, door in doors.items():
        try:
            door()
        except InputError as error:
            refusals[name] = str(error)
    assert list(refusals) == (list(doors) if event else []), refusals
    for message in refusals.values():
        assert any(f"'{column}'" in message for column in (event, *EVENTS[event]))


@pytest.mark.parametrize("command", ["recalibrate --output local", "evaluate --output e.json"])
@pytest.mark.parametrize(
    ("table", "refusal"),
    [
        (in_unit(others(400, 1), 1 / MONTH), "not on the clock"),
        (others(900, 1).query("os_time > 12"), "survivors"),
        (others(400, 1).assign(os_time=lambda table: 12 * np.ceil(table.os_time / 12)), "rounded to 12"),
    ],
    ids=["in days", "survivors", "in whole years"],
)
def test_a_local_table_is_checked_as_in_training(run, command, table, refusal):
    table.to_csv("t.csv", index=False)
    with pytest.raises(InputError, match=refusal):
        job(f"{command} --run {run} --input t.csv")


def briefly_followed(rows, seed):
    """So briefly that the deaths come no earlier than the last contacts."""
    table = others(rows, seed)
    contact = np.random.default_rng(seed).uniform(0.1, 24, rows).round(3)
    for time, flag in (*EVENTS.values(), ("os_time", "dead")):
        table[flag] *= table[time] <= contact
        table[time] = table[time].clip(upper=contact)
    return table


@pytest.mark.parametrize(
    "command",
    [
        "evaluate --run {run} --input t.csv --output e.json",
        "recalibrate --run {run} --input t.csv --output local",
        *(f"check --train t.csv {STUDY} --outcome {outcome}" for outcome in ("dfs", "relapse")),
        f"check --train t.csv {STUDY}",
    ],
)
def test_an_inverted_flag_of_death_shows_in_what_follows_a_relapse(run, command):
    table = briefly_followed(1_500, 1)
    table.to_csv("t.csv", index=False)
    job(command.format(run=run).replace("local", "sound"))
    table.assign(dead=1 - table.dead).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match=r"'dead': .* points the other way"):
        job(command.format(run=run))


def test_the_advice_on_a_later_table_s_clock_leads_to_its_true_outcomes(run):
    table = others(400, 1)
    in_days = in_unit(table, 1 / MONTH)
    in_days.to_csv("t.csv", index=False)
    command = f"evaluate --run {run} --input t.csv --output e.json"
    with pytest.raises(InputError, match="Give the times from the transplant, in months"):
        job(command)
    in_unit(in_days, MONTH).to_csv("t.csv", index=False)
    job(command)
    at_one_year = pd.read_json("e.json", typ="series")["overall"]["horizons"][1]
    died = table.dead[table.os_time <= 12].sum()  # nobody is censored before then
    assert at_one_year["observed"]["value"] == pytest.approx(died / len(table))


@pytest.mark.parametrize("factor", [12, 1 / 12])
def test_follow_up_alone_in_another_unit_is_named(run, factor):
    in_unit(others(300, 1), factor, ["os_time"]).to_csv("t.csv", index=False)
    for command in (f"check --train t.csv {LATER_DAYS}", f"predict --run {run} --input t.csv --at 100d --output p.csv"):
        with pytest.raises(InputError, match="column 'os_time'"):
            job(command)


def test_new_patients_are_refused_if_their_deaths_show_a_larger_unit(run):
    table = others(400, 1).assign(relapse=np.nan, gvhd=np.nan)
    with pytest.raises(InputError, match="'os_time': its times are not on the clock"):
        load_model(run).predict(in_unit(table, 7), at="100d")
    survivors = table.query("os_time > 40")
    assert load_model(run).predict(survivors, at="100d").event_free_12.notna().all()


def test_events_that_share_a_flag_with_death_are_predicted_as_if_each_had_its_own():
    T.assign(status=T.relapse + 2 * T.dead).to_csv("t.csv", index=False)
    command = "run --local --train t.csv --features age,risk --time-unit months --outcome all --preset fast --folds 2"
    histories = {
        "own": "--history death=os_time:dead --history relapse=rel_time:relapse",
        "shared": "--history death=os_time:status=2,3/0,1 --history relapse=rel_time:status=1,3/0,2",
    }
    for name, options in histories.items():
        job(f"{command} {options} --output {name}")
    own, shared = (load_model(name).predict(T[FEATURES]) for name in histories)
    pd.testing.assert_frame_equal(shared, own)
    assert shared.relapse_12.mean() == pytest.approx(T.relapse[T.rel_time <= 12].sum() / len(T), abs=0.02)


def test_codes_of_rows_outside_the_cohort_do_not_stop_a_later_prediction(run):
    model = load_model(run)
    study = model.bundle.study.model_copy(update={"where": ("part=1",)})
    table = T[:40].assign(part=T.index[:40] % 2)
    coded = table.assign(relapse=table.relapse.where(table.part == 1, -1))
    found, whole = (history_of(Table.from_frame(one), study).events["relapse"] for one in (coded, table))
    np.testing.assert_array_equal(found.onset, np.where(table.part, whole.onset, np.nan))
    with pytest.raises(InputError, match="'relapse': a code"):
        history_of(Table.from_frame(coded.assign(part=1 - table.part)), study)


def test_all_outcomes_says_which_it_leaves_out(caplog):
    command = f"--features age,risk,donor --time-unit months {HISTORY} --outcome all"
    assert [one.name for one in checked(T, command).study.outcomes] == ["os", "dfs", "relapse", "nrm"]
    assert all(name in caplog.text for name in ("grfs", "agvhd34", "cgvhd"))


def test_training_patients_under_new_ids_are_left_out_by_each_command(run):
    pd.concat([others(300, 1), T[:40].assign(ID=T.ID + 9_000)]).to_csv("t.csv", index=False)
    assert "40 patients of t.csv were trained on" in job(f"check --train {run.parent}/train.csv --test t.csv {STUDY}")
    assert "40 of the 340 patients" in job(f"recalibrate --run {run} --input t.csv --output local")
    job(f"evaluate --run {run} --input t.csv --output e.json")
    assert pd.read_json("e.json", typ="series")["trained_on"] == 40
    with pytest.raises(InputError, match="was trained on these very patients"):
        job("recalibrate --run local --input t.csv --output again")


def test_a_few_patients_in_another_unit_get_a_caution(run):
    clinic = T[FEATURES][:2].assign(rel_time=[60, np.nan], relapse=[1, 0], gvhd_time=np.nan, gvhd=0)
    cautions = load_model(run).predict(clinic, at="100d").caution
    assert "relapse lies after that day" in cautions[0] and pd.isna(cautions[1])


def test_day_100_may_be_written_as_3_29_months(run):
    day = [3.29, 100 / MONTH, 3.29, 13]
    clinic = T.loc[[0] * 4, FEATURES].assign(rel_time=day, relapse=[1, 1, 0, 0], gvhd_time=np.nan, gvhd=0)
    clinic = clinic.assign(os_time=[13, 13, 3.29, 13], dead=[0, 0, 1, 0])
    rounded, exact, dead, free = load_model(run).predict(clinic, at="100d").event_free_12
    assert rounded == pytest.approx(exact, abs=0.005) and rounded < free - 0.2 and np.isnan(dead)


def test_a_code_for_never_holds_for_new_patients_too():
    lone = T.assign(rel_time=T.rel_time.where(T.relapse == 1, "N/A")).drop(columns="relapse")
    lone.to_csv("t.csv", index=False)
    job(f"run --local --train t.csv {LATER_DAYS.replace(':relapse', '')} --never rel_time=N/A")
    clinic = T.loc[[0] * 3, FEATURES].assign(rel_time=["2", "N/A", None], gvhd_time=np.nan, gvhd=0)
    relapsed, never, blank = load_model("runs").predict(clinic, at="100d").event_free_12
    assert never == blank > relapsed + 0.2
    others(300, 1).assign(rel_time=np.nan).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match="'rel_time': it is blank in every row"):
        job("recalibrate --run runs --input t.csv --output local")


def test_the_gate_passes_times_that_are_rounded_anew():
    for name, table in (("first", T), ("second", T.round(dict.fromkeys(TIMES, 2)))):
        table.to_csv("t.csv", index=False)
        job(f"run --local --train t.csv {LATER_DAYS} --run-id {name}")
    assert load_model("runs").run.rstrip("/").endswith("second")


@pytest.mark.parametrize(
    ("table", "features", "refusal"),
    [
        (in_unit(T, 1 / MONTH, ["rel_time"]), FEATURES, "'relapse': relapse comes after"),
        (in_unit(T, MONTH, TIMES[1:]), FEATURES, "'relapse': .* another unit"),
        (in_unit(T[:200], 1 / 12, ["gvhd_time"]), FEATURES, "'agvhd': .* another unit"),
        (in_unit(T[:200], 12, ["gvhd_time"]), FEATURES, "'agvhd': .* another unit"),
        (in_unit(T[:200], 1 / 12, ["os_time"]), FEATURES, "'duration'.* another unit"),
        (in_unit(T[:200], 1 / MONTH, ["os_time"]), FEATURES, "'duration': follow-up cannot be in months"),
        (T.assign(relapse=T.relapse.where(T.relapse == 1)), FEATURES, "'relapse': nobody is known to be free"),
        (T.assign(ever=T.gvhd), [*FEATURES, "ever"], "'ever' belongs to acute GVHD"),
        (T.assign(dead=1 - T.dead), FEATURES, "points the other way"),
        (T.assign(os_time=T.rel_time, dead=T.dead * (1 - T.relapse), gvhd=0), FEATURES, "ends with relapse"),
    ],
    ids=[
        "a smaller unit",
        "a larger unit",
        "late GVHD",
        "early GVHD",
        "y times 12",
        "y in days",
        "NaN for never",
        "ever had it",
        "inverted",
        "first events",
    ],
)
def test_the_estimator_refuses_what_the_job_does(table, features, refusal):
    with pytest.raises(InputError, match=refusal):
        fitted(table, features)


def test_the_estimator_refuses_a_later_event_without_a_history():
    table = patients(3_000)
    ever = (table.os_time > 150) & (table.index % 2 == 0)
    with pytest.raises(InputError, match="'ever' has a value that patients must live to get"):
        SurvivalEnsemble("fast").fit(table[FEATURES].assign(ever=ever), targets(table))


def test_the_estimators_days(estimator):
    X, events = T[FEATURES][:20], history(T)[:20]
    days = pd.Series(np.linspace(0.5, 3, 20), X.index)
    by_position = estimator.predict(X, at=days.to_numpy(), history=events)
    np.testing.assert_array_equal(estimator.predict(X, at=days, history=events), by_position)
    with pytest.raises(InputError, match="`at` has the index of `X` in another order"):
        estimator.predict(X, at=days[::-1], history=events)
    with pytest.raises(InputError, match="`at` must be one day"):
        estimator.predict(X, at=["100d"] * 20, history=events)


@pytest.fixture(scope="module")
def trees():
    """Boosted trees alone, of one feature in three decimals."""
    X = pd.DataFrame({"stay": 1 + T.age / 100 + T.index % 10 / 1_000})
    members = {"cox": {"learner": "xgboost", "target": "cox"}}
    return X, SurvivalEnsemble("fast", folds=2, members=members).fit(X, targets(T))


@pytest.mark.parametrize("at", [3, [3] * len(T)], ids=["one day", "a day for each"])
def test_a_day_needs_landmarks(trees, at):
    X, model = trees
    with pytest.raises(InputError, match="landmarks"):
        model.predict(X, at=at)


def test_a_name_changes_nothing(trees):
    X, model = trees
    renamed = X.rename(columns={"stay": "stay (day)"})
    np.testing.assert_array_equal(sklearn.clone(model).fit(renamed, targets(T)).predict(renamed), model.predict(X))


def test_a_pipeline_scores_with_metadata_routing():
    X = T[["age"]]
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), SurvivalEnsemble("fast", folds=2)).fit(X, targets(T))
        assert pipeline.score(X, targets(T)) == pipeline[-1].score(pipeline[0].transform(X), targets(T)) > 0.5


def test_numbers_do_not_pass_through_text(run, estimator, monkeypatch):
    """As text, 61.234 beside 120 and 130 could have a thousands separator, and would be refused."""
    rows = [{"age": age, "risk": "high", "donor": "haplo"} for age in (61.234, 120, 130, None)]
    nearly = pd.DataFrame(rows[:1]).assign(age=61.2340001)
    calculator, as_text, cells = Calculator(load_model(run)), [], Table.cells
    monkeypatch.setattr(Table, "cells", lambda table, name: as_text.append(name) or cells(table, name))
    assert estimator.predict(pd.DataFrame(rows))[0] == pytest.approx(estimator.predict(nearly)[0], abs=1e-6)
    answer = calculator.predictions({"patients": rows})[0]["prediction"]
    assert answer == pytest.approx(load_model(run).predict(nearly).prediction[0], abs=1e-6)
    assert "donor" in as_text and "age" not in as_text
