"""Small registry-like tables, and the cohorts that the parser makes of them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hct.cohort import Study
from hct.cohort.conventions import KNOWN_FEATURES
from hct.cohort.history import Event, History
from hct.cohort.parsing import Table, parse_cohort
from hct.cohort.parsing.dictionaries import parse_dictionary
from hct.cohort.study import EventColumns
from hct.options import StudyOptions
from hct.synthetic import TRUE_FEATURES

MONTH = 365.25 / 12
COLUMNS = {"time_column": "time", "event_column": "dead", "features": "age,hctci,kps,disease"}


def registry(rows=300, seed=0):
    """Follow-up is a whole number of days, given in months. `status` is 0 alive, 1 relapse, 2 death without relapse."""
    rng = np.random.default_rng(seed)
    event, censoring = rng.exponential(900, rows), rng.uniform(300, 2_200, rows)
    dead = (event < censoring).astype(int)
    return pd.DataFrame(
        {
            "id": [f"P{number:04}" for number in range(rows)],
            "age": rng.uniform(18, 75, rows).round(1),
            "hctci": rng.integers(0, 7, rows),
            "kps": rng.choice([70, 80, 90, 100], rows),
            "disease": rng.choice([10, 20, 50], rows),
            "yeartx": rng.integers(2010, 2018, rows),
            "time": np.ceil(np.minimum(event, censoring)) / MONTH,
            "dead": dead,
            "status": dead * rng.integers(1, 3, rows),
        }
    )


def slim(table, *kept):
    """A synthetic table with only the true features and those `kept`, and with a small and a large group.

    Every column is checked and every group is evaluated, which is most of the time that a small run takes.
    """
    unused = set(KNOWN_FEATURES) - {*TRUE_FEATURES, "race_group", *kept}
    groups = table.race_group.where(table.race_group.str.contains("Hawaii"), "White")
    return table.drop(columns=list(unused)).assign(race_group=groups.cat.remove_unused_categories())


def table_of(frame, dictionary=()):
    """The dictionary is rows of variable, description, type, value and label; the last ones may be left out."""
    table = Table.from_frame(frame, "t.csv")
    if not dictionary:
        return table
    rows = [[*map(str, row), *[""] * (5 - len(row))] for row in dictionary]
    described = pd.DataFrame(rows, columns=["Variable", "Description", "Type", "Value", "Label"])
    return table.described_by(parse_dictionary(Table.from_frame(described)))


def coded(variable, description, labels):
    return [(variable, description, "Categorical", code, label) for code, label in labels.items()]


def parse(frame, dictionary=(), **options):
    return parse_cohort(table_of(frame, dictionary), StudyOptions(**COLUMNS | options))


def study_of(features, **fields):
    """For patients who are made up without a table. Each of the `causes` has an event of its own."""
    names = [f"t:{cause}" for cause in fields.get("causes") or ["e"]]
    history = [EventColumns(name=name, time_column="t", flag_column="e", words="the event") for name in names]
    follow_up = {"history": history, "outcome": names[:1], "competing": names[1:], "time_column": "t"}
    return Study(**{"id_column": "ID", "group_column": None, "features": features, **follow_up, **fields})


def same_outcomes(one, other):
    return np.allclose(one.time, other.time) and np.array_equal(one.cause, other.cause)


def course(rows=1_200, seed=0):
    """Patients with a history in days, under names that say nothing.

    Death is `t0` and `f0`, relapse `t1` and `f1`, and chronic GVHD `t2` and `f2`. `a` and `b` are baseline values.
    """
    rng = np.random.default_rng(seed)
    a, b = rng.normal(50, 12, rows).round(1), rng.integers(0, 2, rows)
    relapse, other = rng.exponential(2_500, rows), rng.weibull(0.7, rows) * 2_500 * np.exp(-(a - 50) / 40)
    death = np.minimum(relapse + rng.exponential(400, rows), np.where(other < relapse, other, np.inf))
    end = np.ceil(np.minimum(death, rng.uniform(700, 2_500, rows)))
    columns = {"a": a, "b": b, "t0": end, "f0": (death <= end).astype(int)}
    gvhd = np.where(rng.random(rows) < 0.55, 100 + rng.exponential(150, rows), np.inf)
    for number, onset in enumerate([relapse, gvhd], 1):
        columns |= {f"t{number}": np.minimum(np.ceil(onset), end), f"f{number}": (onset <= end).astype(int)}
    return pd.DataFrame(columns)


HISTORY = {"death": "t0:f0", "relapse": "t1:f1", "gvhd": "t2:f2"}


def parse_course(frame, dictionary=(), **options):
    """Overall survival, unless the options say otherwise."""
    columns = {} if "outcome" in options else {"time_column": "t0", "event_column": "f0"}
    options = {"features": "a,b", "time_unit": "days", **columns, **options}
    return parse_cohort(table_of(frame, dictionary), StudyOptions(**options))


def with_outcomes(cohort, outcomes):
    """For a cohort of `study_of`. It gets the history that gives these outcomes."""
    events = {
        name: Event(
            np.where(outcomes.cause == cause, outcomes.time, np.inf), outcomes.time, np.zeros(len(outcomes), bool)
        )
        for cause, name in enumerate(cohort.study.events, start=1)
    }
    return replace(cohort, patients=replace(cohort.patients, history=History(events)), outcomes=outcomes)
