import json
import shlex
from pathlib import Path

import pytest

import meshwright
from browser import CUT_OFF, SHOWN, Browser, find_chromium

ROOT = Path(__file__).resolve().parents[3]
HOSTILE = "</script><b id=x>\"'&amp;{0}<!--" + "w" * 80
SMALL = ["--device", "mi250x", "--nodes", 1, "--seq-length", "8k", "--global-batch-size", 32]
LARGE = [
    "--device",
    "h100-sxm",
    "--nodes",
    2048,
    "--seq-length",
    "8k",
    "--global-batch-size",
    "16k",
]
LAUNCH = (
    "--seq-length 8192 --micro-batch-size 4 --global-batch-size 64 --bf16 --use-flash-attn "
    "--use-distributed-optimizer --tensor-model-parallel-size {}"
)
CHECK = ["check", "-", "--model", "llama-3.1-8b", "--device", "h100-sxm", "--nodes", 1]
LORA = ["qwen3-32b", "--device", "l40s", "--devices", 2, "--framework", "transformers"]
LORA += ["--seq-length", "2k", "--global-batch-size", 16, "--lora-rank", 16]
DECODE = ["--device", "h100-sxm", "--nodes", 1, "--phase", "decode", "--cached-tokens", "8k"]

# A page's name, then its command, standard input and verdict.
PAGES = {
    "8 devices": (["plan", "llama-3.1-8b", *SMALL, "--cp", 1, "--top", 3], None, "Fits"),
    "16384 devices": (
        ["simulate", "llama-3.1-405b", *LARGE, "--tp", 8, "--cp", 2, "--pp", 64],
        None,
        "Fits",
    ),
    "a whole run": (["plan", *LORA, "--tokens", "20m", "--price-per-device-hour", 2], None, "Fits"),
    "no plan": (["plan", "llama-3.1-405b", *SMALL, "--tp", 8], None, "No plan"),
    "too full": (CHECK, LAUNCH.format(1), "Does not fit"),
    "refused": (CHECK, LAUNCH.format(3), "Would be refused"),
    "inference": (["simulate", "llama-3.1-8b", *DECODE, "--cp-sweep", "1,2"], None, "Fits"),
    "experts on links": (
        ["simulate", "deepseek-v2-lite", *SMALL, "--ep", 4, "--pp", 2, "--engine", "links"],
        None,
        "Does not fit",
    ),
    "order": (["order", "--ppu-num-per-node", 16, "--tp", 2, "--pp", 4], None, "Reordered"),
}

# The width of every character: a condensed font, a wide one, and one far wider than any for text.
FONT_EMS = [0.45, 0.65, 1.0]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = find_chromium()
    if program is None:
        pytest.skip("Chromium is not installed")
    running = Browser(program, tmp_path_factory.mktemp("profile"))
    yield running
    running.close()


@pytest.fixture(scope="module")
def pages(command, tmp_path_factory):
    """The file and the JSON result of each of PAGES."""
    folder = tmp_path_factory.mktemp("reports")
    made = {}
    for name, (arguments, text, _) in PAGES.items():
        path = folder / f"{name}.html"
        finished = command(*arguments, "--json", "--report", path, input=text)
        assert finished.returncode in (0, 1), finished.stderr
        made[name] = path, json.loads(finished.stdout)
    return made


def texts(browser, selector):
    return browser.evaluate(SHOWN.format(selector) + ".map(e => e.textContent)")


def click(browser, selector, index=0):
    event = "new MouseEvent('click', {bubbles: true})"
    browser.evaluate(f"{SHOWN.format(selector)}[{index}].dispatchEvent({event})")


@pytest.mark.parametrize("name", PAGES)
def test_a_page_stands_alone_and_fits_every_screen(browser, pages, name):
    path = pages[name][0]
    assert path.stat().st_size < 500_000
    browser.open(path)
    assert texts(browser, ".answer") == [PAGES[name][2]]
    backgrounds = set()
    for width, scheme in ((1280, "light"), (360, "dark")):
        browser.set_screen(width, scheme)
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        assert browser.evaluate(CUT_OFF) == []
        backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    # A number that is not one, in a chart, is logged as an error too.
    assert browser.seen("Log.entryAdded", "Runtime.exceptionThrown") == []
    requests = browser.seen("Network.requestWillBeSent")
    assert [event["request"]["url"] for event in requests] == [path.as_uri()]


@pytest.mark.parametrize("name", PAGES)
def test_every_view_of_a_page_fits_a_phone_in_any_font(browser, pages, name):
    browser.set_screen(360, "light")
    browser.open(pages[name][0])
    for ems in FONT_EMS:
        browser.set_font(ems)
        for view in [None, *range(len(texts(browser, "tbody[data-pick], .tabs button")))]:
            if view is not None:
                click(browser, "tbody[data-pick], .tabs button", view)
            assert browser.evaluate(CUT_OFF) == [], ems
            assert browser.evaluate("document.documentElement.scrollWidth") <= 360, ems


def test_picking_a_plan_shows_its_figures_and_copies_its_flags(browser, pages):
    path, result = pages["8 devices"]
    browser.open(path)
    browser.call(
        "Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"]
    )
    for index, picker in ((0, ".ranking tbody tr"), (2, ".ranking tbody tr"), (1, ".point")):
        plan = result["plans"][index]
        click(browser, picker, index)
        assert texts(browser, ".tile strong")[0] == f"{plan['step_seconds']:.2f} s"
        needed = [rank["peak_gib"] + rank["reserve_gib"] for rank in plan["memory_by_rank"]]
        assert texts(browser, ".total") == [f"{gib:.1f}" for gib in needed]
        click(browser, ".copy", 1)
        copied = browser.evaluate("navigator.clipboard.readText()")
        assert shlex.split(copied.replace("\\\n", "")) == plan["megatron_args"]


def test_picking_a_group_draws_it_before_and_after(browser, pages):
    def count(selector):
        return len(texts(browser, selector))

    browser.open(pages["order"][0])
    assert count(".hop") == 2 * 8
    click(browser, ".tabs button", 2)
    assert texts(browser, '.tabs [aria-current="true"]') == ["pp"]
    assert count(".hop") == 2 * 4 * 3
    assert (count("figure:first-child .gap"), count("figure + figure .gap")) == (4, 0)
    click(browser, ".groups tbody tr", 1)
    assert count(".hop") == 2 * 3
    click(browser, ".groups tbody tr", 1)
    assert count(".hop") == 2 * 4 * 3


def test_inference_shows_its_cache_and_its_sweep(browser, pages):
    path, result = pages["inference"]
    browser.open(path)
    assert f"KV cache {result['kv_cache_gib']:.1f}" in texts(browser, ".legend li")
    assert texts(browser, ".parts span") == [
        "compute",
        "GEMMs",
        "attention",
        "memory-bound",
        "exposed communication",
        "waiting",
    ]
    assert texts(browser, ".ranking td:first-child") == ["1", "2"]


def test_picking_a_fix_clears_the_alarm_and_shows_its_flags(browser, pages):
    path, result = pages["too full"]
    browser.open(path)
    assert (len(texts(browser, ".tile.over")), texts(browser, "pre")) == (1, [])
    click(browser, ".remark", 1)
    assert texts(browser, ".tile.over") == []
    assert texts(browser, ".tile strong")[0] == f"{result['fixes'][0]['step_seconds']:.2f} s"
    assert "--tensor-model-parallel-size" in texts(browser, "pre")[1]


def test_the_link_engine_adds_its_links_and_what_was_slowed(browser, tmp_path):
    path = tmp_path / "report.html"
    job = {"device": "h100-sxm", "nodes": 2, "seq_length": 4096, "global_batch_size": 8}
    result = meshwright.simulate("llama-3.1-8b", **job, tp=8, slow_link="0-8:50", report=path)
    browser.open(path)
    assert f"{result.healthy_step_seconds * 1000:.0f} ms without it" in texts(browser, ".note")[0]
    links = [use.link for use in result.busiest_links[:4]]
    assert texts(browser, ".plain td:first-child") == ["dp", "tp", *links]


def test_the_timeline_has_every_pass_of_a_short_step(browser, tmp_path):
    path = tmp_path / "report.html"
    job = {"device": "h100-sxm", "nodes": 1, "seq_length": 4096, "global_batch_size": 8}
    meshwright.simulate("llama-3.1-8b", **job, tp=2, pp=4, report=path)
    browser.set_screen(1280, "light")
    browser.open(path)
    first_rank = [1, 2, 3, 4, 1, 5, 2, 6, 3, 7, 4, 8, 5, 6, 7, 8]
    rows = browser.evaluate(
        SHOWN.format(".numbers text") + ".map(e => [e.y.baseVal[0].value, +e.textContent])"
    )
    assert len(rows) == 4 * 16
    assert [number for y, number in rows if y == min(rows)[0]] == first_rank


def test_text_from_a_users_file_stays_text(browser, command, tmp_path):
    model = tmp_path / f"{HOSTILE.replace('/', '')}.json"
    model.write_text((ROOT / "presets/models/gpt2.json").read_text())
    device = tmp_path / "device.json"
    device.write_text(json.dumps({"name": HOSTILE, "base": "h100-sxm"}))
    path = tmp_path / "report.html"
    job = ["--nodes", 1, "--seq-length", 1024, "--global-batch-size", 8]
    finished = command("simulate", model, "--device", device, *job, "--json", "--report", path)
    name = json.loads(finished.stdout)["model"]["name"]
    assert "<b id=x>" in name
    browser.set_screen(360, "light")
    browser.open(path)
    assert texts(browser, "h1") == [f"{name} on 8 x {HOSTILE} (1 node)"]
    assert HOSTILE in browser.evaluate("document.title")
    assert browser.evaluate("document.querySelectorAll('#x, script').length") == 1
    browser.set_font(max(FONT_EMS))
    assert browser.evaluate(CUT_OFF) == []


def test_a_report_that_cannot_be_written_is_one_clear_error(command, tmp_path):
    finished = command("order", "--device", "mi250x", "--report", tmp_path / "absent" / "page.html")
    assert finished.returncode == 2
    assert "cannot write" in finished.stderr


def test_warnings_stand_beside_the_verdict_and_a_switch_is_not_drawn(browser, command, tmp_path):
    job = ["gpt2", "--nodes", 1, "--seq-length", "2k", "--global-batch-size", 8]
    for device, pictures in (("h100-sxm", 0), ("mi250x", 1)):
        path = tmp_path / f"{device}.html"
        command("simulate", *job, "--device", device, "--report", path)
        browser.open(path)
        assert "past the 1,024 positions" in texts(browser, "header .warnings li")[0]
        assert len(texts(browser, "svg.node")) == pictures
        assert texts(browser, ".groups tbody tr")
    browser.set_screen(1280, "light")
    assert browser.evaluate("document.querySelector('header').offsetWidth") > 1000


def test_a_run_leads_with_its_length_and_cost_and_names_its_sharding(browser, pages):
    path, result = pages["a whole run"]
    run = result["plans"][0]["training"]
    browser.open(path)
    assert texts(browser, ".tile strong")[:2] == [
        f"{24 * run['days']:.1f} hours",
        f"{run['cost']:.2f}",
    ]
    assert {"Framework transformers", "Sharding FSDP"} < set(texts(browser, ".chips li"))
    assert texts(browser, "svg.node, .numbers") == []
