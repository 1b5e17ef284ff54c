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
ONSETS = {"agvhd24": "35", "platelet": "20"}  # in days; the patient has had no other event by day 100
RESULTS = {"ldh": "310", "albumin": "36", "sodium": "139"}  # of that day

if __name__ == "__main__":
    run = Path(sys.argv[1]).resolve()
    bundle, commonest, day_100 = load_model(run).bundle, {}, {"day": "100", "explain": True}
    for place, one in enumerate(bundle.profile.marginals):
        values = [*one.labels, *(f"{round(number):g}" for number in one.numbers)]
        commonest[f"a{place}"] = values[one.shares.index(max(one.shares[:-2]))]
    for place, event in enumerate(bundle.study.intermediate_events):
        day_100 |= {f"had{place}": "yes" if event.name in ONSETS else "no", f"onset{place}": ONSETS.get(event.name, "")}
    for place, name in enumerate(bundle.study.measuring.names):
        day_100[f"m0-{place}"] = RESULTS[name]
    with new_tab() as tab, tempfile.TemporaryDirectory() as folder, serving(run, Path(folder)) as url:
        tab.show((run / "report.html").as_uri(), 1120)
        (DOCS / "report.png").write_bytes(tab.picture())
        tab.show(url, 1120)
        tab.fill(commonest | day_100)
        (DOCS / "calculator.png").write_bytes(tab.picture())
