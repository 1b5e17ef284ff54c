"""Make the manual's pictures from the demo: the report's first screen, and the calculator.

hct-job run --local --demo --run-id demo && python bench/screenshot.py runs/demo
"""

import sys
import tempfile
from pathlib import Path

from browser import new_tab

from job import load_model
from tests.runs import serving

DOCS = Path(__file__).parents[1] / "docs"
DAY_100 = {"day": "100", "had0": "yes", "onset0": "35", "had1": "yes", "onset1": "20", "explain": True}

if __name__ == "__main__":
    run = Path(sys.argv[1]).resolve()
    commonest = {}
    for place, one in enumerate(load_model(run).bundle.profile.marginals):
        values = [*one.labels, *(f"{round(number):g}" for number in one.numbers)]
        commonest[f"a{place}"] = values[one.shares.index(max(one.shares[:-2]))]
    with new_tab() as tab, tempfile.TemporaryDirectory() as folder, serving(run, Path(folder)) as url:
        tab.show((run / "report.html").as_uri(), 1120)
        (DOCS / "report.png").write_bytes(tab.picture())
        tab.show(url, 1120)
        tab.fill(commonest | DAY_100)
        (DOCS / "calculator.png").write_bytes(tab.picture())
