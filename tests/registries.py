"""Made-up registries whose centres and hazards are known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hct.cohort.parsing import Table, parse_cohort
from hct.options import StudyOptions

FEATURES = ("age", "stage", "marker")
CAUSES = {"events": "1=relapse,2=death", "censored": "0"}


def true_hazards(table):
    """[patients, 2]: of relapse and of death, per month before the decline that all patients share."""
    age, stage = (table["age"] - 50) / 15, table["stage"].map({"early": -0.5, "middle": 0.0, "late": 0.6})
    return np.column_stack([0.035 * np.exp(stage + 0.3 * table["marker"]), 0.03 * np.exp(0.45 * age + 0.3 * stage)])


def true_risk(table, time):
    """Of either event."""
    return -np.expm1(-true_hazards(table).sum(axis=1) * time**0.8)


def registry_table(sizes, seed, hazard_ratio=1.0, unequal=False):
    """A centre for each size. `hazard_ratio` broadcasts to [centres, 2]. `unequal` varies case mix and follow-up."""
    rng, centre = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    rows, mix = len(centre), rng.normal(0, 0.6 * unequal, len(sizes))[centre]
    table = pd.DataFrame(
        {
            "centre": [f"C{number:03}" for number in centre],
            "age": (50 + 12 * (mix + rng.normal(size=rows))).clip(18, 80).round(1),
            "stage": np.array(["early", "middle", "late"])[np.digitize(mix + rng.normal(size=rows), [-0.4, 0.6])],
            "marker": rng.normal(size=rows).round(2),
            "race": rng.choice(["A", "B", "C"], rows, p=[0.5, 0.3, 0.2]),
        }
    )
    hazards = true_hazards(table) * np.broadcast_to(hazard_ratio, (len(sizes), 2))[centre]
    onsets = rng.exponential(1 / hazards) ** (1 / 0.8)
    lost_per_month = rng.uniform(0, 0.012, len(sizes))[centre] if unequal else np.full(rows, 0.002)
    follow_up = np.minimum(rng.exponential(1 / lost_per_month), rng.uniform(13, 60, rows))
    status = np.where(onsets.min(axis=1) <= follow_up, 1 + onsets.argmin(axis=1), 0)
    months = np.minimum(onsets.min(axis=1), follow_up).round(3) + 0.001
    return table.assign(months=months, status=status, failed=(status > 0).astype(int))


def registry_cohort(table, competing=False, **options):
    outcome = {"event_column": "status", **CAUSES} if competing else {"event_column": "failed"}
    options = StudyOptions(
        features=FEATURES, time_column="months", time_unit="months", group_column="race", **outcome, **options
    )
    cohort = parse_cohort(Table.from_frame(table.drop(columns="failed" if competing else "status")), options)
    return replace(cohort, centres=table["centre"].to_numpy(object))
