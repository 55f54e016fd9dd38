"""Sharing a question, and opening what others shared."""

import json
import random
from pathlib import Path

import pytest

from planner_page import link_to, pack

ROOT = Path(__file__).resolve().parents[2]
JOB = {"model": "gpt2", "device": "h100-sxm", "nodes": "1", "seq-length": "1k"}
JOB["global-batch-size"] = "8"
WHOLE = link_to("plan", JOB)
HOSTILE = "</main><img id=x src=x onerror=window.ran=1>\"'&amp;{0}<!--<script>ran=1</script>"
BAD_LINKS = {
    "cut short": (WHOLE[:-3], "damaged"),
    "one letter changed": (WHOLE[:60] + ("B" if WHOLE[60] == "A" else "A") + WHOLE[61:], "damaged"),
    "no link": ("plan%zz", "damaged"),
    "not a question": (pack(b"null"), "damaged"),
    "not text": (link_to("plan", {"model": {"toString": 1}}), "damaged"),
    "too long": ("v1." + "A" * 70_000, "larger than the limit"),
    "a bomb": (pack(b" " * 40_000_000), "larger than the limit"),
    "another command": (link_to("constructor", {}), "a command that this page does not have"),
    "another option": (link_to("plan", JOB | {"__proto__": "1"}), "--__proto__, which this page"),
    "a folder as a file": (link_to("check", {"file": ".."}, {"..": b"x"}), "name of a file"),
}


def test_a_link_brings_back_the_form_its_files_and_the_answer(page, tmp_path):
    page.open(WHOLE)
    model = tmp_path / "模型 é.json"
    model.write_text((ROOT / "presets/models/qwen3-4b.json").read_text(), encoding="utf-16")
    page.drop(model)
    page.fill({"lora-rank": "8", "tokens": "1b"})
    before = page.result()
    page.open(page.share())
    assert page.result() == before
    assert (page.value("model"), page.value("lora-rank")) == (model.name, "8")


def test_a_script_is_in_its_own_link_only_and_never_in_the_address_unasked(page):
    script = (ROOT / "examples/pretrain.sh").read_text()
    page.open(WHOLE)
    plain = page.share()
    page.click("#commands button", "Check")
    page.fill({"file": script})
    before = page.result()
    assert page.browser.evaluate("location.href") == page.address
    with_script = page.share()
    assert "holds your script" in page.texts("#status")[0]
    page.click("#commands button", "Plan")
    assert page.share() == plain
    page.open(with_script)
    assert page.result() == before
    assert page.value("file") == script


def test_a_reload_keeps_the_question(page):
    page.open(WHOLE)
    page.fill({"seq-length": "512"})
    before = page.result()
    page.browser.open_address(page.address)
    page.wait_for(page.find("#report .answer"))
    assert page.result() == before


def test_a_link_pasted_into_an_open_page_is_followed(page):
    page.open(WHOLE)
    page.browser.evaluate(f"location.hash = '{link_to('simulate', JOB | {'nodes': '3'})}'")
    page.wait_for("document.getElementById('field-nodes').value == '3'")
    assert page.texts("#commands [aria-current=true]") == ["Simulate"]


def test_a_pasted_link_leaves_no_field_naming_a_file_that_is_gone(page):
    page.open(WHOLE)
    page.drop(ROOT / "examples/pretrain.sh")
    page.browser.evaluate(f"location.hash = '{WHOLE}'")
    page.wait_for(page.find("#report h1", "gpt2"))
    page.click("#commands button", "Check")
    assert "Paste a launch script" in page.notice()


def test_the_answer_after_quick_edits_is_to_the_last(page):
    page.open(WHOLE)
    for nodes in ("8", "1", "4", "2"):
        page.fill({"global-batch-size": "64", "nodes": nodes})
        page.browser.evaluate("new Promise(done => setTimeout(done, 270))")  # A search has begun.
    assert page.result()["cluster"]["nodes"] == 2


@pytest.mark.parametrize("kind", BAD_LINKS)
def test_a_bad_link_gets_a_message_and_the_page_still_works(page, kind):
    link, message = BAD_LINKS[kind]
    page.open(link)
    assert message in page.notice()
    assert page.verdict() == ""
    page.click("#examples button", "LoRA")
    assert page.verdict() == "Fits"


def test_files_too_large_for_a_link_are_said_to_be(page):
    page.open(link_to("check", {"device": "h100-sxm"}))
    page.fill({"file": "# " + random.Random(0).randbytes(60_000).hex()})
    page.settle()
    page.click("#share")
    page.wait_for(page.find("#notice", "too large for a link"))


def assert_nothing_ran(page):
    assert page.browser.evaluate("[window.ran ?? 0, document.querySelectorAll('img').length]") == [
        0,
        0,
    ]


def test_text_from_a_link_stays_text(page):
    name = HOSTILE.replace("/", "") + ".json"
    files = {
        name: (ROOT / "presets/models/gpt2.json").read_bytes(),
        "device.json": json.dumps({"name": HOSTILE, "base": "h100-sxm"}).encode(),
    }
    page.open(link_to("plan", JOB | {"model": name, "device": "device.json"}, files))
    assert page.texts("#report h1") == [f"{name[:-5]} on 8 x {HOSTILE} (1 node)"]
    assert_nothing_ran(page)

    for option in ("model", "framework", "tokens", "layout"):
        page.open(link_to("plan", JOB | {option: HOSTILE}))
        assert page.value(option) == HOSTILE
        assert "<" in page.notice()
        assert_nothing_ran(page)

    flag = "--<img/src=x/onerror=ran=1>"
    script = (ROOT / "examples/pretrain.sh").read_text().replace("--bf16", f"--bf16 '{flag}'")
    page.open(link_to("check", {"file": "a.sh", "device": "h100-sxm"}, {"a.sh": script.encode()}))
    assert page.verdict()
    assert "<img" in page.texts("#report")[0]
    assert_nothing_ran(page)
