import functools
import http.server
import json
import threading
from pathlib import Path

import pytest

from browser import Browser, find_chromium
from planner_page import PlannerPage

SITE = Path(__file__).resolve().parents[2] / "build-web" / "site"


@pytest.fixture(scope="session")
def site():
    assert (SITE / "engine.js").exists(), "the page is not built: run `make web`"
    return SITE


@pytest.fixture(scope="session")
def server(site):
    """Serves the page on loopback. `asked` has the path of every request that reached it."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        running.asked = asked
        running.address = f"http://127.0.0.1:{running.server_port}/"
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    program = find_chromium()
    assert program, "Chromium is not installed"
    running = Browser(program, tmp_path_factory.mktemp("profile"))
    yield running
    running.close()


@pytest.fixture
def page(browser, server, tmp_path_factory):
    browser.set_screen(1366, "light")
    yield PlannerPage(browser, server.address, tmp_path_factory.mktemp("downloads"))
    assert browser.seen("Runtime.exceptionThrown") == []


@pytest.fixture
def native(command, tmp_path):
    """The JSON of the command, run in the test's folder."""

    def run(*words):
        return json.loads(command(*words, "--json", cwd=tmp_path).stdout)

    return run
