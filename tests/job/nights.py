"""A registry's nightly exports, sound and damaged."""

import numpy as np

from hct.synthetic import TRUE_FEATURES, synthetic_table
from tests.studies import slim

# The default settings, but for the features and members that train in a moment.
SETTINGS = {
    "preset": "fast",
    "folds": 2,
    "features": [*TRUE_FEATURES, "year_hct"],
    "members": {"pairwise_event": {"enabled": False}, "lightgbm_timing": {"enabled": False}},
}
PATIENTS = slim(synthetic_table(1_500, seed=3), "year_hct").sort_values("year_hct", kind="stable")
FIRST, GROWN = PATIENTS[:1_000], PATIENTS[:1_300]


def with_outcomes_shuffled(table):
    order = np.random.default_rng(0).permutation(len(table))
    return table.assign(efs=table.efs.to_numpy()[order], efs_time=table.efs_time.to_numpy()[order])


# Each export whose damage shows without an earlier one, and what its refusal must name.
REFUSED = {
    "a flipped event flag": (GROWN.assign(efs=1 - GROWN.efs), ("'efs'", "other way")),
    "a blank column": (GROWN.assign(dri_score=None), ("'dri_score'", "blank", len(GROWN))),
}

# Each damaged export, and what one reason to hold it must name.
DAMAGED = {
    "18% of the rows lost": (GROWN[np.arange(len(GROWN)) % 11 > 1], ("18%", "vanished")),
    "shuffled outcomes": (with_outcomes_shuffled(GROWN), ("efs", "undone")),
    "late deaths lost": (GROWN.assign(efs=GROWN.efs * (GROWN.efs_time < 14)), ("efs", "undone")),
    "times in years": (GROWN.assign(efs_time=GROWN.efs_time / 12), ("efs", "shorter follow-up")),
    "a column lost for the earlier patients": (
        GROWN.assign(dri_score=GROWN.dri_score.where(~GROWN.ID.isin(FIRST.ID))),
        ("dri_score", "unknown", "77%"),
    ),
    "two codes swapped": (
        GROWN.assign(karnofsky_score=GROWN.karnofsky_score.replace({70: 100, 100: 70})),
        ("karnofsky_score", "changed"),
    ),
    "a shuffled feature": (GROWN.assign(donor_age=np.roll(GROWN.donor_age, 1)), ("donor_age", "changed")),
    "race unknown": (GROWN.assign(race_group="Unknown"), ("race_group", "unknown")),
    "new IDs, and a third of the rows": (GROWN[::3].assign(ID=GROWN.ID + 9_000), ("67%", "vanished")),
    "IDs dealt out anew, and shifted outcomes": (
        GROWN.assign(ID=np.roll(GROWN.ID, 7), efs=np.roll(GROWN.efs, 1), efs_time=np.roll(GROWN.efs_time, 1)),
        ("latest model", "concordance"),
    ),
}
