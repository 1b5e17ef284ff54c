"""The time that a loaded model takes for one patient. It uses only what every release has.

python bench/one_patient.py RUN TABLE    writes the median seconds to seconds.json
"""

import json
import statistics
import sys
import timeit
from pathlib import Path

import pandas as pd

from job import load_model

if __name__ == "__main__":
    model, patient = load_model(sys.argv[1]), pd.read_csv(sys.argv[2], nrows=1)
    first, *later = timeit.repeat(lambda: model.predict(patient), number=1, repeat=21)
    Path("seconds.json").write_text(json.dumps({"first": first, "later": statistics.median(later)}))
