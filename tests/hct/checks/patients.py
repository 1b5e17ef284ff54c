"""Invented patients whose true outcomes are known, and the command line's reading of a table of them."""

import shlex

import numpy as np
import pandas as pd

from hct.cohort import Outcomes
from hct.cohort.parsing import parse_cohort
from hct.cohort.parsing.columns import expected_columns
from hct.errors import spelled
from job.cli.commands.check import check
from job.config.settings import as_flag
from job.config.sources import load_settings
from job.tables import decode_table

MONTH = 365.25 / 12
FEATURES = ["age", "risk", "donor"]
TIMES = ["os_time", "rel_time", "gvhd_time"]


def patients(rows=800, seed=0):
    """In whole days. Relapse is mostly fatal, and acute GVHD comes by day 100."""
    rng = np.random.default_rng(seed)
    age, is_high = rng.integers(18, 75, rows), rng.random(rows) < 0.4
    relapse = np.where(rng.random(rows) < 0.25 + 0.2 * is_high, rng.lognormal(5.2, 0.7, rows), np.inf)
    other = rng.weibull(0.7, rows) * 4_000 * np.exp(-(age - 50) / 30)
    death = np.ceil(np.minimum(relapse + rng.exponential(300, rows), other))
    end = np.minimum(death, rng.integers(700, 2_500, rows))
    gvhd = np.where(rng.random(rows) < 0.4, rng.uniform(10, 99, rows), np.inf)
    return pd.DataFrame(
        {
            "age": age,
            "risk": np.where(is_high, "high", "standard"),
            "donor": rng.choice(["sibling", "unrelated", "haplo"], rows),
            "os_time": end,
            "dead": (death <= end).astype(int),
            "rel_time": np.minimum(np.ceil(relapse), end),
            "relapse": (relapse <= end).astype(int),
            "gvhd_time": np.minimum(np.ceil(gvhd), end),
            "gvhd": (gvhd <= end).astype(int),
        }
    )


def in_unit(frame, days, columns=TIMES):
    return frame.assign(**{name: (frame[name] / days).round(3) for name in columns})


def survival(frame):
    return Outcomes(frame.os_time, frame.dead)


def incidence(frame, time="rel_time", flag="relapse"):
    """Of an event, with death as the second cause."""
    cause = np.select([frame[flag] == 1, frame.dead == 1], [1, 2], 0)
    return Outcomes(frame[time], cause > 0, cause)


def checked(frame, command):
    """The cohort that `check` finds in the table with these options."""
    words = shlex.split(command) if isinstance(command, str) else command
    with spelled(as_flag), check.make_context("check", list(words)) as context:
        settings = load_settings(context.params)
        table = decode_table(frame.to_csv(index=False).encode(), "t.csv", expected_columns(settings))
        return parse_cohort(table, settings)
