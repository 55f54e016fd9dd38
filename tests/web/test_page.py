"""What the page promises whatever it is asked: privacy, a live form, and any screen."""

import pytest

from browser import CUT_OFF
from planner_page import link_to

QUICK = {"model": "llama-3.1-8b", "device": "h100-sxm", "nodes": "1", "seq-length": "4k"}
QUICK |= {"global-batch-size": "64", "tokens": "1t", "price-per-device-hour": "2"}
# This would take many minutes.
ENDLESS = QUICK | {"model": "deepseek-v3", "nodes": "1024", "global-batch-size": "64k"}
ENDLESS |= {"exhaustive": "true"}


def test_nothing_but_the_pages_own_files_is_requested(page, server, site):
    page.browser.call("Network.clearBrowserCache")
    server.asked.clear()
    page.open(link_to("plan", QUICK))
    page.fill({"model": "someone/their-model"})
    page.settle()
    page.click("#examples button", "script")
    page.share()
    own = {"/", *(f"/{path.name}" for path in site.iterdir())}
    assert "/" in server.asked
    assert set(server.asked) <= own
    urls = [event["request"]["url"] for event in page.browser.seen("Network.requestWillBeSent")]
    assert all(url.startswith((server.address, "blob:", "data:")) for url in urls)
    assert page.browser.seen("Log.entryAdded") == []


def test_the_policy_stops_the_page_and_its_workers_from_connecting(page, server):
    page.open(link_to("plan", QUICK))
    attempt = f"fetch('{server.address}leak').then(() => 'sent', () => 'refused')"
    assert page.browser.evaluate(attempt) == "refused"
    worker = f'new Worker(URL.createObjectURL(new Blob(["{attempt}.then(postMessage)"])))'
    reply = f"new Promise(done => {worker}.onmessage = event => done(event.data))"
    assert page.browser.evaluate(reply) == "refused"
    assert "/leak" not in server.asked


def test_the_page_opens_from_a_disk(page, site):
    page.address = (site / "index.html").as_uri()
    page.open(link_to("plan", QUICK))
    assert page.verdict() == "Fits"
    assert page.browser.seen("Log.entryAdded") == []


def workers(page):
    targets = page.browser.call("Target.getTargets")["targetInfos"]
    return {target["targetId"] for target in targets if target["type"] == "worker"}


def test_the_form_works_during_a_search_and_a_new_question_ends_it(page):
    earlier = workers(page)  # Those of pages that the browser keeps for its back button.
    page.open(link_to("plan", ENDLESS), wait=False)
    page.browser.evaluate("new Promise(done => setTimeout(done, 1000))")
    page.click("#more summary")
    page.type("#filter", "exhaustive")
    assert page.texts("#others label") == ["--exhaustive"]
    assert page.texts("#status") == ["Searching…"]
    assert workers(page) - earlier

    page.click("#stop")
    assert page.texts("#status") == ["Stopped."]
    page.click("#again")
    assert page.texts("#status") == ["Searching…"]
    page.fill({"exhaustive": "", "model": "llama-3.1-8b", "nodes": "2", "global-batch-size": "64"})
    assert page.verdict() == "Fits"
    assert page.texts("#report h1") == ["llama-3.1-8b on 16 x h100-sxm (2 nodes)"]
    # One that was left searching would hold this until the test's timeout.
    while workers(page) - earlier:
        page.browser.evaluate("new Promise(done => setTimeout(done, 100))")


@pytest.mark.parametrize("example", ["70B", "LoRA", "cost", "script"])
def test_the_page_fits_every_screen(page, example):
    page.open(link_to("plan", QUICK))
    page.click("#examples button", example)
    page.click("#more summary")
    assert page.verdict()
    for width, scheme in ((1920, "light"), (1280, "dark"), (900, "light"), (360, "dark")):
        page.browser.set_screen(width, scheme)
        assert page.browser.evaluate("document.documentElement.scrollWidth") <= width
        assert page.browser.evaluate("(e => e.scrollWidth <= e.clientWidth)(byId('question'))")
        assert page.browser.evaluate(CUT_OFF) == [], width


def test_a_phone_shows_the_verdict_under_the_form(page):
    page.browser.set_screen(360, "light")
    page.open(link_to("plan", QUICK))
    assert page.texts("#glance .answer") == ["Fits"]
    page.click("#glance")
    page.wait_for("!document.getElementById('glance').checkVisibility()")
    assert page.browser.evaluate("scrollY") > 0
