import re
from collections import Counter

import numpy as np
import pytest

from hct.report import report_files
from hct.report.centres import MOST_NAMED, centre_parts
from hct.report.views import views_of
from tests.registries import registry_cohort, registry_table
from tests.reports import COX, PROVENANCE, csv_rows
from tests.training import train_on


@pytest.fixture(scope="module")
def report():
    """The largest centres have few deaths, and many smaller ones have many. In the last, hardly anyone relapses."""
    ratios = [[1, 0.2]] * 13 + [[1, 3]] * 14 + [[1, 1]] * 12 + [[0.02, 4]]
    results = train_on(registry_cohort(registry_table([200] * 13 + [120] * 27, 0, ratios), competing=True), [COX])
    (part,) = centre_parts(views_of(results.cross_validation)[0])
    return part, [row for row in csv_rows(report_files(results, PROVENANCE), "centres") if row["horizon"] == "12"]


def test_the_lead_and_the_funnels_count_the_verdicts_on_the_cause_and_on_survival(report):
    part, rows = report
    figures = " ".join(re.findall(r"[\d.]*\d", part.lead))
    sides = {"verdict": ("higher risk", "lower risk"), "survival_verdict": ("lower survival", "higher survival")}
    for chart, (column, (worse, better)) in zip(part.charts, sides.items(), strict=True):
        judged = [row for row in rows if row[column]]
        verdicts = Counter(row[column] for row in judged)
        assert f"{len(judged)} {len(rows) - len(judged)} {verdicts[worse]} {verdicts[better]}" in figures
        points = {series.label.lower(): series for series in chart.series if series.kind == "points"}
        assert {verdict: len(series.x) for verdict, series in points.items()} == verdicts
        assert sorted(np.concatenate([one.x for one in points.values()])) == sorted(int(r["patients"]) for r in judged)
    assert (points["lower survival"].y < 0).all()


def test_the_short_table_has_as_many_centres_that_do_worse_as_better(report):
    (table,) = report[0].tables
    (shown,) = table.pieces()
    assert len(shown.columns) == 2  # as many as a phone shows
    verdicts = [{cell.text for cell in row.cells} for row in shown.rows]
    assert len(verdicts) == MOST_NAMED
    assert sum(bool(one & {"lower survival", "higher risk"}) for one in verdicts) == MOST_NAMED / 2


def test_a_note_names_only_what_is_withheld(report):
    part, rows = report
    assert (rows[-1]["verdict"], rows[-1]["survival_verdict"]) == ("", "lower survival")
    of_cause, of_survival = (column.heading for column in part.tables[0].columns[-2:])
    assert of_cause in rows[-1]["note"] and of_survival not in rows[-1]["note"]
