import json

import numpy as np
import pandas as pd
import pytest

from hct.cohort.parsing import Table, parse_cohort
from hct.errors import InputError
from hct.options import StudyOptions
from hct.synthetic import synthetic_table

pytestmark = pytest.mark.usefixtures("flags")

LEAKS = {
    "days": lambda t, rng: t.efs_time * 30.4,
    "time to the first of two events": lambda t, rng: t.efs_time * np.minimum(1, 2 * rng.random(len(t)) ** 2),
    "nearly the time, and mostly blank": lambda t, rng: (-t.efs_time.rank() + rng.normal(0, 30, len(t))).where(
        rng.random(len(t)) < 0.4
    ),
    "status": lambda t, rng: np.where((t.efs == 1) ^ (rng.random(len(t)) < 0.05), "dead", "alive"),
    "status with unknowns": lambda t, rng: np.where(rng.random(len(t)) < 0.2, 99, t.efs),
    "recorded only after an event": lambda t, rng: np.where(t.efs == 1, rng.random(len(t)), np.nan),
    "one kind of event": lambda t, rng: t.efs * (rng.random(len(t)) < 0.45),
    "length of follow-up in words": lambda t, rng: pd.qcut(t.efs_time, 6, labels=list("dbfaec")),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_is_refused_by_name_unless_allowed(kind):
    frame = synthetic_table(600, seed=1)
    table = Table.from_frame(frame.assign(later=LEAKS[kind](frame, np.random.default_rng(0))))
    with pytest.raises(InputError, match=r"outcome: 'later' .*--allow-leaky later\."):
        parse_cohort(table, StudyOptions(features=("age_at_hct", "later")))
    assert len(parse_cohort(table, StudyOptions(features=("age_at_hct", "later"), allow_leaky=("LATER",)))) == 600


@pytest.mark.parametrize("rows", [8, 15, 30, 60, 155])
def test_baseline_features_pass_in_small_cohorts(rows):
    for seed in range(3):
        assert len(parse_cohort(Table.from_frame(synthetic_table(rows, seed)), StudyOptions())) == rows


@pytest.mark.parametrize("study", ["RT1802", "HS1502", "CK1803", "LK1901"])
def test_registry_baselines_pass_and_their_other_outcomes_do_not(reference_data, study):
    about = json.loads((reference_data / "registry/studies.json").read_text())[study]
    frame = pd.read_csv(reference_data / f"registry/{study}.csv", dtype=str, keep_default_na=False)
    frame = frame[~frame.intxrel.str.startswith("-")]
    features = tuple(about["features"].split(","))

    def parse(rows, outcome, features):
        columns = StudyOptions(
            id_column=about["id"],
            time_column=outcome[0],
            event_column=outcome[1],
            group_column=about["group"],
            features=features,
        )
        return parse_cohort(Table.from_frame(rows), columns.model_copy(update={"missing": {"dfs": ("99",)}}))

    survival, event_free = ("intxsurv", "dead"), ("intxrel", "dfs")
    for outcome, other in ((survival, event_free), (event_free, survival)):
        for rows in (frame, frame.sample(60, random_state=0)):
            assert tuple(parse(rows, outcome, features).patients.features) == features
        with pytest.raises(InputError, match=rf"--allow-leaky {other[0]},{other[1]}\."):
            parse(frame, outcome, features + other)
    with pytest.raises(InputError, match="none of the competition's features"):
        parse(frame, survival, None)


def test_a_flipped_event_flag_is_not_blamed_on_the_year_of_transplant():
    frame = synthetic_table(600, seed=1)
    censored_at_export = np.where(frame.efs == 0, 12 * (2021 - frame.year_hct), frame.efs_time)
    flipped = Table.from_frame(frame.assign(efs=1 - frame.efs, efs_time=censored_at_export))
    with pytest.raises(InputError, match=r"'efs': .* points the other way.*--events 0 --censored 1") as refusal:
        parse_cohort(flipped, StudyOptions(features=("age_at_hct", "year_hct")))
    assert "--allow-leaky" not in str(refusal.value)
