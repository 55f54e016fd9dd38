"""Drives headless Chromium over its DevTools pipe, so that no socket and no driver is needed."""

import io
import itertools
import json
import os
import select
import shutil
import subprocess

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

PATIENCE_SECONDS = 120
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # Its sandbox cannot start as root, as in most containers.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars",
]
SHOWN = "[...document.querySelectorAll({!r})].filter(e => e.getClientRects().length)"
# Whatever leaves its card, or the screen, and is not inside a box that scrolls.
CUT_OFF = (
    SHOWN.format("main :not(.scroll *, pre *)")
    + """.filter(e => {
  const box = e.getBoundingClientRect();
  const room = (e.parentElement.closest('.card, .tile') ?? document.body).getBoundingClientRect();
  const spills = !e.closest('.scroll, pre, svg') && e.scrollWidth > e.clientWidth + 1;
  return box.left < room.left || box.right > room.right || spills;
}).map(e => `${e.tagName} ${e.textContent.slice(0, 40)}`)"""
)


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)


def font_of_boxes(ems):
    """A TrueType font in which every character is a box, and `ems` wide."""
    advance = round(1000 * ems)
    pen = TTGlyphPen(None)
    pen.moveTo((50, 0))
    for corner in ((50, 700), (advance - 50, 700), (advance - 50, 0)):
        pen.lineTo(corner)
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "box"], pen.glyph())
    font = FontBuilder(unitsPerEm=1000)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap(dict.fromkeys(range(0x20, 0x2200), "box"))
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (advance, 50)))
    font.setupHorizontalHeader(ascent=900, descent=-250)
    font.setupNameTable({"familyName": "Boxes", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    file = io.BytesIO()
    font.save(file)
    return file.getvalue()


class Browser:
    """One tab. `events` holds what has happened in it since the last page was opened."""

    def __init__(self, program, profile):
        # Chromium reads commands from descriptor 3 and answers on 4.
        wrapper = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        self._process = subprocess.Popen(
            [*wrapper, program, *FLAGS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._numbers = itertools.count(1)
        self._unread = b""
        self._session = {}
        self.events = []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        self._process.stdin.close()
        try:
            self._process.wait(PATIENCE_SECONDS)
        finally:
            self._process.kill()
            self._process.stdout.close()

    def _receive(self):
        while b"\0" not in self._unread:
            ready, _, _ = select.select([self._process.stdout], [], [], PATIENCE_SECONDS)
            more = os.read(self._process.stdout.fileno(), 1 << 20) if ready else b""
            assert more, "the browser stopped answering"
            self._unread += more
        text, self._unread = self._unread.split(b"\0", 1)
        self.events.append(json.loads(text))
        return self.events[-1]

    def call(self, method, **params):
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (reply := self._receive()).get("id") != number:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path):
        self.open_address(path.as_uri())

    def open_address(self, url):
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def set_screen(self, width, scheme):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])

    def set_font(self, ems):
        """Sets the open page in characters that are all `ems` wide, whatever is installed."""
        width = self.evaluate(
            f"""(async () => {{
  const bytes = new Uint8Array({list(font_of_boxes(ems))});
  document.fonts.clear();
  document.fonts.add(await new FontFace("Boxes", bytes, {{weight: "1 1000"}}).load());
  document.styleSheets[0].insertRule("* {{ font-family: Boxes !important }}");
  const canvas = document.createElement("canvas").getContext("2d");
  canvas.font = "100px Boxes";
  return canvas.measureText("i").width;
}})()"""
        )
        assert round(width) == round(100 * ems)

    def evaluate(self, script):
        options = {"returnByValue": True, "awaitPromise": True, "userGesture": True}
        outcome = self.call("Runtime.evaluate", expression=script, **options)
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")
