"""The report in headless Chromium."""

import pytest

from bench.browser import COMPLAINTS
from hct.report import Hold, report_files
from tests.reports import (
    COMPETING,
    COX,
    MARKUP,
    NAMED,
    PROVENANCE,
    THREE_CAUSES,
    awkward_files,
    make_cohort,
    make_results,
    with_score,
)
from tests.runs import stored_run

OPEN_ALL = "document.querySelectorAll('details').forEach(part => part.open = true)"


@pytest.fixture(scope="module", params=[COMPETING, NAMED], ids=["competing causes", "one outcome"])
def report(request, tmp_path_factory):
    """A held run with external validation and rows left out."""
    page = tmp_path_factory.mktemp("report") / "report.html"
    page.write_bytes(awkward_files(request.param)["report.html"])
    return page.as_uri()


def test_a_request_and_an_error_would_be_seen(tab, tmp_path):
    (tmp_path / "page.html").write_text('<!doctype html><img src="absent.png"><svg><path d="M nan"/></svg>')
    tab.show((tmp_path / "page.html").as_uri())
    assert (tmp_path / "absent.png").as_uri() in tab.requests()
    assert "attribute d" in str(tab.seen(*COMPLAINTS))


def test_no_request_and_no_console_error(tab, report):
    tab.show(report)
    assert MARKUP in tab.value("document.body.innerText")
    assert tab.value("document.scripts.length") == 0
    assert tab.requests() == [report]
    assert tab.seen(*COMPLAINTS) == []


@pytest.mark.parametrize(("media", "width"), [("screen", 360), ("screen", 1280), ("print", 700)])
def test_nothing_is_wider_than_a_phone_a_screen_or_a_sheet(tab, report, media, width):
    tab.show(report, width, media)
    tab.value(OPEN_ALL)
    assert tab.value("document.documentElement.scrollWidth") <= width
    widths = tab.value("[...document.querySelectorAll('svg.chart')].map(chart => chart.clientWidth)")
    assert len(widths) > 10 and min(widths) >= 200


# For each table, at the start, after a short swipe and at the end: what a reader could not make out.
TABLE_FAULTS = """
[...document.querySelectorAll('.table')].flatMap(table => [0, 70, 9999].flatMap(swipe => {
  const view = table.querySelector('.scroll'), faults = [];
  view.scrollLeft = swipe;
  const frame = view.getBoundingClientRect(), name = view.querySelector('th').getBoundingClientRect();
  const scrolls = view.scrollWidth > view.clientWidth + 1;
  if (scrolls != table.querySelector('.hint').checkVisibility()) faults.push('wrong hint');
  if (Math.abs(name.left - frame.left) > 1) faults.push('names scroll away');
  for (const cell of view.querySelectorAll('td')) {
    const box = cell.getBoundingClientRect();
    if ([name.right, frame.right].some(edge => box.left + 2 < edge && edge < box.right - 2)) faults.push('cut');
    if (cell.scrollWidth > cell.clientWidth + 1) faults.push('overflows');
  }
  return [...new Set(faults)].map(fault => `${table.dataset.file}: ${fault}`);
}))
"""

# Columns of a fixed height break as sheets of paper do, and a script can see where.
PARTED_HEADINGS = """
[700, 830, 1000].flatMap(height => {
  document.body.style = `width: 700px; height: ${height}px; columns: 700px; column-gap: 0; column-fill: auto`;
  const sheet = element => Math.floor((element.getClientRects()[0].left + 1) / 700);
  const blocks = 'section > :is(h2, h3, p:not(.lead), ul, pre), .cards, .chart, tbody tr';
  const all = [...document.querySelectorAll(blocks)].filter(block => block.checkVisibility());
  return all.filter((block, at) => block.matches('h2, h3') && all[at + 1] && sheet(block) != sheet(all[at + 1]))
    .map(heading => heading.innerText);
})
"""


@pytest.mark.parametrize("width", [390, 768, 1280])
def test_no_figure_is_cut_and_a_table_that_scrolls_says_so_and_keeps_its_names(tab, report, width):
    tab.show(report, width)
    tab.value(OPEN_ALL)
    assert tab.value("document.querySelectorAll('.table').length") > 20
    assert tab.value(TABLE_FAULTS) == []


def test_in_print_a_heading_stays_with_its_first_chart_or_row(tab, report):
    tab.show(report, 700, "print")
    tab.value(OPEN_ALL)
    assert tab.value(PARTED_HEADINGS) == []
    assert tab.value("document.documentElement.scrollWidth") > 5 * 700


@pytest.mark.parametrize("case", ["external validation", "held", "three causes", "unknown unit", "landmarks"])
def test_the_answers_are_on_the_first_screen_and_the_appendix_within_eight(tab, tmp_path, case):
    page = tmp_path / "report.html"
    if case == "landmarks":
        page = next(stored_run("competing").glob("*/report.html"))
    else:
        study = {"three causes": THREE_CAUSES, "unknown unit": {}}.get(case, NAMED)
        cohort, later = (with_score(make_cohort(dict.fromkeys("ABCDEF", 200), seed, study=study)) for seed in (0, 1))
        results = make_results(cohort, (COX,), later if case == "external validation" else None)
        hold = Hold(("Since the latest run, 18% have vanished.",), "hct-job promote") if case == "held" else None
        page.write_bytes(report_files(results, PROVENANCE, hold)["report.html"])
    tab.show(page.as_uri())
    answers = tab.value("[...document.querySelectorAll('.cards div')].map(one => one.getBoundingClientRect().bottom)")
    assert len(answers) == 4 and max(answers) <= 800
    assert tab.value("document.getElementById('appendix').offsetTop") <= 8 * 800
    assert tab.seen(*COMPLAINTS) == []


def test_the_contents_and_a_long_tables_headings_stay_in_view(tab, report):
    tab.show(report)
    tab.value(OPEN_ALL)
    tab.value("document.querySelector('#hazard-ratios tbody tr:last-child').scrollIntoView()")
    nav, heading = (
        tab.value(f"document.querySelector('{part}').getBoundingClientRect().top")
        for part in ("nav", "#hazard-ratios thead th")
    )
    assert nav == 0 and -5 < heading < 40


def test_the_appendix_is_printed_on_request_and_a_print_without_it_says_so(tab, report):
    tab.show(report, 700, "print")
    printed = "['#hazard-ratios table', '.unprinted'].map(one => document.querySelector(one).checkVisibility())"
    assert tab.value(printed) == [False, True]
    tab.value("document.getElementById('hazard-ratios').previousElementSibling.open = true")
    assert tab.value(printed) == [True, True]
    tab.value(OPEN_ALL)
    assert tab.value(printed) == [True, False]
    tab.show(report, 700, "print")
    tab.value("document.getElementById('all').checked = true")
    assert tab.value(printed) == [True, False]
    assert "details-content" not in tab.value("document.querySelector('style').textContent")  # older browsers lack it
