"""A registry's nightly exports, sound and damaged."""

import numpy as np

from hct.synthetic import TRUE_FEATURES, synthetic_table

# The default settings, but for the features and members that train in a moment.
SETTINGS = {
    "preset": "fast",
    "folds": 2,
    "features": [*TRUE_FEATURES, "year_hct"],
    "members": {"lightgbm_timing": {"params": {"trees": 20, "depth": 3}}},
}
PATIENTS = synthetic_table(1_500, seed=3).sort_values("year_hct", kind="stable")
FIRST, GROWN = PATIENTS[:1_000], PATIENTS[:1_300]


def with_outcomes_shuffled(table):
    order = np.random.default_rng(0).permutation(len(table))
    return table.assign(efs=table.efs.to_numpy()[order], efs_time=table.efs_time.to_numpy()[order])


# Each export whose damage shows without an earlier one, and words from its refusal.
REFUSED = {
    "a flipped event flag": (GROWN.assign(efs=1 - GROWN.efs), "the flag points the other way"),
    "a blank column": (GROWN.assign(dri_score=None), "'dri_score': this feature is blank for all"),
}

# Each damaged export, and words from the reason to hold it.
DAMAGED = {
    "18% of the rows lost": (GROWN[np.arange(len(GROWN)) % 11 > 1], "18% of the patients have vanished"),
    "shuffled outcomes": (with_outcomes_shuffled(GROWN), "(efs) has come undone"),
    "late deaths lost": (GROWN.assign(efs=GROWN.efs * (GROWN.efs_time < 14)), "(efs) has come undone"),
    "times in years": (GROWN.assign(efs_time=GROWN.efs_time / 12), "has a shorter follow-up"),
    "a column lost for the earlier patients": (
        GROWN.assign(dri_score=GROWN.dri_score.where(~GROWN.ID.isin(FIRST.ID))),
        "dri_score has become unknown for 77%",
    ),
    "two codes swapped": (
        GROWN.assign(karnofsky_score=GROWN.karnofsky_score.replace({70: 100, 100: 70})),
        "karnofsky_score has changed",
    ),
    "a shuffled feature": (GROWN.assign(donor_age=np.roll(GROWN.donor_age, 1)), "donor_age has changed"),
    "race unknown": (GROWN.assign(race_group="Unknown"), "race_group has become unknown"),
    "new IDs, and a third of the rows": (GROWN[::3].assign(ID=GROWN.ID + 9_000), "patients have vanished"),
    "IDs dealt out anew, and shifted outcomes": (
        GROWN.assign(ID=np.roll(GROWN.ID, 7), efs=np.roll(GROWN.efs, 1), efs_time=np.roll(GROWN.efs_time, 1)),
        "The latest model has a concordance",
    ),
}
