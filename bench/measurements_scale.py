"""The time and memory of a run with many measurements, beside one of a tenth of its size, and of its predictions.

python bench/measurements_scale.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from harness import WORK, print_table, python, run

from hct.synthetic import TRUE_FEATURES, history_table

PATIENTS = 30_000
ROWS_EACH = 100
VALUES = 30


def tables(patients: int) -> tuple[Path, Path]:
    """Each value drifts up before death, the first most."""
    paths = WORK / f"measured-{patients}.csv", WORK / f"measurements-{patients}.csv"
    if not paths[1].exists():
        WORK.mkdir(parents=True, exist_ok=True)
        table, rng = history_table(patients, seed=patients), np.random.default_rng(0)
        table.to_csv(paths[0], index=False)
        rows = table.loc[table.index.repeat(ROWS_EACH), ["ID", "intxsurv", "dead"]]
        time = (rows["intxsurv"] * rng.random(len(rows))).to_numpy()
        signal = (rows["dead"] * np.exp((time - rows["intxsurv"]) / 6)).to_numpy()
        values = {
            f"value{number}": (100 * np.exp(0.3 * (signal / number + rng.normal(size=len(rows))))).round(1)
            for number in range(1, VALUES + 1)
        }
        frame = pd.DataFrame({"ID": rows["ID"].to_numpy(), "time": time.round(3), **values})
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame), paths[1])
    return paths


def main() -> None:
    rows = []
    for patients in (PATIENTS // 10, PATIENTS):
        table, measurements = tables(patients)
        given = ("--measurements", measurements)
        study = ("--features", ",".join(TRUE_FEATURES), "--outcome", "os", "--landmarks", "100d,1y")
        trained = run(f"measurements-scale-{patients}", "--train", table, *given, *study, memory=True)
        words = ("predict", "--run", trained.run, "--input", table, *given, "--at", "100d", "--output", "out.parquet")
        predicted = python(f"measurements-predict-{patients}", "-m", "job", *words, memory=True)
        rows.append([patients, trained.seconds, trained.gigabytes, predicted.seconds, predicted.gigabytes])
    print_table(["Patients", "run, seconds", "GB", "predict, seconds", "GB"], rows)
    print(f"\nTen times the patients took {rows[1][1] / rows[0][1]:.1f} times as long.")


if __name__ == "__main__":
    main()
