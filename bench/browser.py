"""Headless Chromium, driven through the DevTools protocol. The pictures of the manual and the browser tests use it."""

import base64
import json
import os
import select
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--remote-debugging-pipe",
)
PATIENCE = 120  # seconds
COMPLAINTS = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")


class Tab:
    """Messages are JSON, each ended by a zero byte."""

    def __init__(self, browser: subprocess.Popen[bytes]) -> None:
        self.browser, self.unread, self.events, self.sent, self.session = browser, b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def receive(self) -> dict[str, Any]:
        while b"\0" not in self.unread:
            assert select.select([self.browser.stdout], [], [], PATIENCE)[0], "Chromium does not answer"
            chunk = os.read(self.browser.stdout.fileno(), 2**20)
            assert chunk, "Chromium has ended"
            self.unread += chunk
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method: str, **params: object) -> dict[str, Any]:
        self.sent += 1
        message = {"id": self.sent, "method": method, "params": params, **self.session}
        self.browser.stdin.write(json.dumps(message).encode() + b"\0")
        self.browser.stdin.flush()
        while (answer := self.receive()).get("id") != self.sent:
            pass
        return answer["result"]

    def seen(self, *methods: str) -> list[dict[str, Any]]:
        return [event["params"] for event in self.events if event.get("method") in methods]

    def show(self, url: str, width: int = 1280, media: str = "screen") -> None:
        self.call("Emulation.setEmulatedMedia", media=media)
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def value(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def press(self, *keys: str) -> None:
        """Each is Tab, or one character."""
        for key in keys:
            more = {"windowsVirtualKeyCode": 9} if key == "Tab" else {"text": key}
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, **more)

    def requests(self) -> list[str]:
        addresses = (event["request"]["url"] for event in self.seen("Network.requestWillBeSent"))
        return [address for address in addresses if not address.startswith("data:")]

    def picture(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def printout(self, width: float = 8.27, height: float = 11.0) -> bytes:
        """A PDF. The paper is in inches, and by default fits within both A4 and Letter."""
        self.call("Emulation.setEmulatedMedia", media="print")
        return base64.b64decode(self.call("Page.printToPDF", paperWidth=width, paperHeight=height)["data"])

    def fill(self, values: dict[str, str | bool]) -> str:
        """Set the calculator's fields by their IDs, and give the text of its answer."""
        return self.value(f"""(async () => {{
          for (const [id, value] of Object.entries({json.dumps(values)})) {{
            const field = document.getElementById(id);
            field[field.type == "checkbox" ? "checked" : "value"] = value;
            field.dispatchEvent(new Event("input", {{bubbles: true}}));
          }}
          const result = document.getElementById("result");
          while (result.ariaBusy == "true") await new Promise(done => setTimeout(done, 1));
          return result.innerText;
        }})()""")


@contextmanager
def new_tab() -> Iterator[Tab]:
    """Chromium reads the protocol from descriptor 3 and writes it to 4. As root it needs its sandbox off."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        command = [*shell, "chromium", *FLAGS, *["--no-sandbox"] * (os.geteuid() == 0), f"--user-data-dir={profile}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:
            try:
                yield Tab(browser)
            finally:
                browser.terminate()
