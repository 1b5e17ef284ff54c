"""The report in headless Chromium, watched through the DevTools protocol."""

import json
import os
import select
import shutil
import subprocess

import pytest

from bench.screenshot import chromium_command
from tests.reports import COMPETING, MARKUP, NAMED, awkward_files

pytestmark = pytest.mark.skipif(shutil.which("chromium") is None, reason="chromium is not on PATH")

PATIENCE = 120  # seconds
COMPLAINTS = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")


class Tab:
    """Messages are JSON, each ended by a zero byte."""

    def __init__(self, browser):
        self.browser, self.unread, self.events, self.sent, self.session = browser, b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.browser.stdout], [], [], PATIENCE)[0], "Chromium does not answer"
            chunk = os.read(self.browser.stdout.fileno(), 2**20)
            assert chunk, "Chromium has ended"
            self.unread += chunk
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.sent += 1
        message = {"id": self.sent, "method": method, "params": params, **self.session}
        self.browser.stdin.write(json.dumps(message).encode() + b"\0")
        self.browser.stdin.flush()
        while (answer := self.receive()).get("id") != self.sent:
            pass
        return answer["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, page):
        self.events.clear()
        self.call("Page.navigate", url=page.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def show(self, page, media, width):
        self.call("Emulation.setEmulatedMedia", media=media)
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.open(page)

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"]["value"]

    def requests(self):
        addresses = (event["request"]["url"] for event in self.seen("Network.requestWillBeSent"))
        return [address for address in addresses if not address.startswith("data:")]


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    # Chromium reads the protocol from descriptor 3 and writes it to 4.
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    command = [*shell, *chromium_command(tmp_path_factory.mktemp("profile")), "--remote-debugging-pipe"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:
        try:
            yield Tab(browser)
        finally:
            browser.terminate()


@pytest.fixture(scope="module", params=[COMPETING, NAMED], ids=["competing causes", "one outcome"])
def report(request, tmp_path_factory):
    """A held run with external validation and rows left out."""
    page = tmp_path_factory.mktemp("report") / "report.html"
    page.write_bytes(awkward_files(request.param)["report.html"])
    return page


def test_a_request_and_an_error_would_be_seen(tab, tmp_path):
    (tmp_path / "page.html").write_text('<!doctype html><img src="absent.png"><svg><path d="M nan"/></svg>')
    tab.open(tmp_path / "page.html")
    assert (tmp_path / "absent.png").as_uri() in tab.requests()
    assert "attribute d" in str(tab.seen(*COMPLAINTS))


def test_no_request_and_no_console_error(tab, report):
    tab.open(report)
    assert MARKUP in tab.value("document.body.innerText")
    assert tab.value("document.scripts.length") == 0
    assert tab.requests() == [report.as_uri()]
    assert tab.seen(*COMPLAINTS) == []


@pytest.mark.parametrize(("media", "width"), [("screen", 360), ("screen", 1280), ("print", 700)])
def test_nothing_is_wider_than_a_phone_a_screen_or_a_sheet(tab, report, media, width):
    tab.show(report, media, width)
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
  const all = [...document.querySelectorAll('section > :is(h2, h3, p:not(.lead), ul, pre), .cards, .chart, tbody tr')];
  return all.filter((block, at) => block.matches('h2, h3') && all[at + 1] && sheet(block) != sheet(all[at + 1]))
    .map(heading => heading.innerText);
})
"""


@pytest.mark.parametrize("width", [390, 768, 1280])
def test_no_figure_is_cut_and_a_table_that_scrolls_says_so_and_keeps_its_names(tab, report, width):
    tab.show(report, "screen", width)
    assert tab.value("document.querySelectorAll('.table').length") > 20
    assert tab.value(TABLE_FAULTS) == []


def test_in_print_a_heading_stays_with_its_first_chart_or_row(tab, report):
    tab.show(report, "print", 700)
    assert tab.value(PARTED_HEADINGS) == []
    assert tab.value("document.documentElement.scrollWidth") > 5 * 700
