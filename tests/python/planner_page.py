"""Uses the planner's page as a person does: by typing, clicking, dropping and downloading."""

import base64
import gzip
import json
import math
import time

from browser import PATIENCE_SECONDS


def link_to(command, values, files=()):
    """The part after "#", written apart from the page's own code, as docs/browser.md gives it."""
    packed = [[name, base64.b64encode(content).decode()] for name, content in dict(files).items()]
    return pack(json.dumps({"command": command, "values": values, "files": packed}).encode())


def pack(content):
    return "v1." + base64.urlsafe_b64encode(gzip.compress(content, mtime=0)).decode().rstrip("=")


def words_of(values):
    """The command line's words for the values of a form."""
    return [f"--{name}={text}" for name, text in values.items()]


class PlannerPage:
    def __init__(self, browser, address, downloads):
        self.browser = browser
        self.address = address
        self._downloads = downloads
        browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(downloads))

    def open(self, link="", wait=True):
        self.browser.open_address("about:blank")
        self.browser.open_address(self.address + (f"#{link}" if link else ""))
        self.wait_for("document.getElementById('answer').dataset.phase")
        if wait:
            self.settle()

    def wait_for(self, condition):
        pause = "await new Promise(done => setTimeout(done, 20))"
        self.browser.evaluate(f"(async () => {{ while (!({condition})) {pause} }})()")

    def settle(self):
        self.wait_for("document.getElementById('answer').dataset.phase != 'working'")

    def find(self, selector, text=""):
        """Script for the first such element in sight that holds the text."""
        return (
            f"[...document.querySelectorAll({json.dumps(selector)})].find(e => "
            f"e.checkVisibility() && e.textContent.includes({json.dumps(text)}))"
        )

    def texts(self, selector):
        return self.browser.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            ".filter(e => e.checkVisibility()).map(e => e.textContent)"
        )

    def value(self, name):
        return self.browser.evaluate(f"document.getElementById('field-{name}').value")

    def verdict(self):
        self.settle()
        return "".join(self.texts("#report header .answer"))

    def notice(self):
        self.settle()
        return " ".join(self.texts("#notice p"))

    def click(self, selector, text=""):
        """With the mouse, so that it fails on what is covered."""
        x, y = self.browser.evaluate(
            f"""(e => {{
  e.scrollIntoView({{block: "center"}});
  const box = e.getBoundingClientRect();
  return [box.x + box.width / 2, box.y + box.height / 2];
}})({self.find(selector, text)})"""
        )
        for kind in ("mousePressed", "mouseReleased"):
            self.browser.call(
                "Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1
            )

    def fill(self, values):
        for name, text in values.items():
            self.type(f"#field-{name}", text)

    def type(self, selector, text):
        is_typed = self.browser.evaluate(
            f"""(e => {{
  e.focus();
  if (e.select) return e.select(), true;
  e.value = {json.dumps(text)};
  e.dispatchEvent(new Event("change"));
}})({self.find(selector)})"""
        )
        if is_typed:
            self.browser.call("Input.insertText", text=text)

    def drop(self, *paths):
        """Returns once the page has answered, or has said why not."""
        self.settle()
        self.browser.evaluate("document.getElementById('notice').append(new Comment('before'))")
        data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            self.browser.call("Input.dispatchDragEvent", type=kind, x=600, y=300, data=data)
        self.wait_for("document.getElementById('notice').lastChild?.data != 'before'")
        self.settle()

    def download(self, label, selector="#downloads button"):
        """The name and the text of the file that a button saves."""
        self.settle()
        self.click(selector, label)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            paths = list(self._downloads.iterdir())
            if len(paths) == 1 and paths[0].suffix != ".crdownload" and paths[0].name[0] != ".":
                text = paths[0].read_text()
                paths[0].unlink()
                return paths[0].name, text
            assert time.monotonic() < deadline, "nothing was downloaded"
            time.sleep(0.02)

    def result(self):
        assert self.verdict(), self.notice()
        return json.loads(self.download("JSON")[1])

    def copied(self):
        permissions = ["clipboardReadWrite", "clipboardSanitizedWrite"]
        self.browser.call("Browser.grantPermissions", permissions=permissions)
        return self.browser.evaluate("navigator.clipboard.readText()")

    def share(self):
        self.settle()
        self.click("#share")
        self.wait_for("document.getElementById('status').textContent.includes('Link copied')")
        return self.copied().split("#")[1]


def assert_same(found, expected, where="result"):
    """Equal, but for the last digits of numbers, since the two builds have different libms."""
    if isinstance(expected, dict):
        assert list(found) == list(expected), where
        for key in expected:
            assert_same(found[key], expected[key], f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, item in enumerate(expected):
            assert_same(found[index], item, f"{where}[{index}]")
    elif isinstance(expected, float):
        assert math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-12), (where, found, expected)
    else:
        assert found == expected, (where, found, expected)
