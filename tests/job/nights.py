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

# Each damaged export, and words from the reason to hold it.
DAMAGED = {
    "a third of the rows": (GROWN[::3], "as many patients"),
    "a flipped event flag": (GROWN.assign(efs=1 - GROWN.efs), "the risk of"),
    "times in years": (GROWN.assign(efs_time=GROWN.efs_time / 12), "the risk of"),
    "two blank columns": (GROWN.assign(dri_score=None, comorbidity_score=np.nan), "dri_score is blank for 100%"),
    "outcomes shifted by one row": (
        GROWN.assign(efs=np.roll(GROWN.efs, 1), efs_time=np.roll(GROWN.efs_time, 1)),
        "The latest model has a concordance",
    ),
}
