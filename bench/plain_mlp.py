"""The baseline for the `mlp` preset: one Embedding layer per column, and a new model with `model.fit` per fold.

python bench/plain_mlp.py TRAIN    writes oof.parquet
"""

import sys

import keras
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from hct.cohort import Outcomes
from hct.cohort.conventions import KNOWN_FEATURES
from hct.members.targets import log_rank

NUMBERS = ["donor_age", "age_at_hct"]
RATES = [0.01, 0.01, 0.001, 0.0001]
FOLDS, REPEATS = 5, 3


def build(levels: list[int]) -> keras.Model:
    codes, numbers = keras.Input((len(levels),), dtype="int32"), keras.Input((len(NUMBERS),))
    embedded = [keras.layers.Embedding(n, int(np.ceil(np.sqrt(n))))(codes[:, j]) for j, n in enumerate(levels)]
    x = keras.layers.Concatenate()([*embedded, numbers])
    for _ in range(2):
        x = keras.layers.Dense(256, activation="relu")(x)
    model = keras.Model([codes, numbers], keras.layers.Dense(1)(x))
    model.compile(optimizer="adam", loss="mean_squared_error")
    return model


def main(path: str) -> None:
    table = pd.read_csv(path)
    codes = np.column_stack([pd.factorize(table[name])[0] + 1 for name in KNOWN_FEATURES if name not in NUMBERS])
    numbers = ((table[NUMBERS] - table[NUMBERS].mean()) / table[NUMBERS].std()).fillna(0).to_numpy()
    y, _ = log_rank(Outcomes(table["efs_time"].to_numpy(float), table["efs"].to_numpy(bool)))
    oof = np.zeros(len(table))
    for _ in range(REPEATS):
        for train, held in KFold(FOLDS, shuffle=True, random_state=42).split(table):
            keras.backend.clear_session()
            model = build((codes.max(axis=0) + 1).tolist())
            schedule = keras.callbacks.LearningRateScheduler(lambda epoch: RATES[epoch])
            model.fit([codes[train], numbers[train]], y[train], 512, len(RATES), verbose=0, callbacks=[schedule])
            oof[held] += model.predict([codes[held], numbers[held]], 512, verbose=0)[:, 0] / REPEATS
    pd.DataFrame({"prediction": oof}).to_parquet("oof.parquet")


if __name__ == "__main__":
    main(sys.argv[1])
