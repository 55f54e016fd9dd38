"""The page against the command."""

import json
import re
import shlex
from pathlib import Path

import pytest

from planner_page import assert_same, link_to, words_of

ROOT = Path(__file__).resolve().parents[2]


def form(text):
    return dict(pair.split("=") for pair in text.split())


JOB = "seq-length=4k global-batch-size=64"
SMALL = form(f"model=llama-3.1-8b device=h100-sxm nodes=1 {JOB}")
QUESTIONS = {
    "dense, with a budget": f"plan model=llama-3.1-70b device=h100-sxm nodes=8 {JOB} tokens=1t "
    "price-per-device-hour=2.5",
    "experts in fp8": f"plan model=qwen3-30b-a3b device=gb200 devices=32 {JOB} precision=fp8",
    "hybrid": f"plan model=nemotron-3-nano-30b-a3b device=h200-sxm nodes=2 {JOB}",
    "ordered devices": f"plan model=llama-3.1-8b device=ppu-810e nodes=1 {JOB}",
    "Muon": f"plan model=qwen3-8b device=ascend-910b nodes=1 {JOB} optimizer=muon "
    "swap-optimizer=true",
    "torchtitan": f"plan model=llama-3.1-8b device=mi250x nodes=2 {JOB} framework=torchtitan",
    "no plan": f"plan model=qwen3-32b device=l40s devices=2 {JOB}",
    "size": "size model=llama-3.1-8b device=h100-sxm seq-length=8k global-batch-size=512 "
    "tokens=1t days=30 price-per-device-hour=2.5",
    "past 32 bits": "simulate model=llama-3.1-405b device=h100-sxm nodes=2048 seq-length=128k "
    "global-batch-size=64k tp=8 cp=16 pp=16 tokens=15t",
    "links": f"simulate model=deepseek-v2-lite device=h800 nodes=2 {JOB} ep=8 pp=2 engine=links",
    "inference": "simulate model=llama-3.1-8b device=h100-sxm nodes=1 phase=decode "
    "cached-tokens=8k cp-sweep=1,2",
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_the_page_answers_as_the_command_does(page, native, name):
    command, text = QUESTIONS[name].split(maxsplit=1)
    page.open(link_to(command, form(text)))
    expected = native(command, *words_of(form(text)))
    assert_same(page.result(), expected)
    shown = shlex.split(page.texts("#command-line pre")[0].replace("\\\n", ""))
    assert native(*shown[1:]) == expected


@pytest.mark.parametrize(
    ("script", "device"),
    [
        ("examples/pretrain.sh", "h100-sxm"),
        ("examples/pretrain.sh", "a100-40g"),
        ("tests/launches/mindspeed.sh", "ascend-910b"),
        ("tests/launches/log.txt", "h100-sxm"),
    ],
)
def test_a_pasted_script_is_checked_as_the_command_does(page, native, tmp_path, script, device):
    text = (ROOT / script).read_text()
    (tmp_path / "pasted-script").write_text(text)
    page.open(link_to("plan", SMALL))
    page.click("#commands button", "Check")
    assert "Paste a launch script" in page.notice()
    page.fill({"device": device, "file": text})
    assert_same(page.result(), native("check", "pasted-script", "--device", device))


def test_a_new_user_learns_whether_a_32b_lora_fits_two_l40s(page, native):
    page.open()
    assert page.verdict() == "Fits"
    typed = form("model=Qwen/Qwen3-32B device=L40S devices=2 lora-rank=16 framework=transformers")
    page.fill(typed)
    assert page.verdict() == "No plan"
    page.click(".steps button", "nf4")
    assert page.verdict() == "Fits"
    assert page.value("base-precision") == "nf4"
    shown = shlex.split(page.texts("#command-line pre")[0].replace("\\\n", ""))
    assert {"Qwen/Qwen3-32B", "L40S", "nf4"} < set(shown)
    assert_same(page.result(), native(*shown[1:]))


def test_every_example_has_an_answer(page):
    page.open(link_to("plan", SMALL))
    verdicts = []
    for title in page.texts("#examples button"):
        page.click("#examples button", title)
        verdicts.append(page.verdict())
    assert all(verdicts)
    assert verdicts[:3] + verdicts[4:] == ["Fits", "Fits", "Fits", "Does not fit"]


def test_size_takes_over_the_job_and_leads_to_its_plan(page):
    page.open(link_to("plan", SMALL))
    page.click("#commands button", "Size")
    assert page.value("model") == "llama-3.1-8b"
    page.fill({"tokens": "100b", "days": "10", "max-nodes": "8"})
    nodes = page.result()["chosen"]["nodes"]
    page.click(".steps button", f"Plan on {nodes} nodes")
    result = page.result()
    assert result["cluster"]["nodes"] == nodes
    assert result["plans"][0]["training"]["tokens"] == 100e9


@pytest.mark.parametrize("name", ["plan", "size", "check", "simulate"])
def test_every_option_of_the_help_has_a_field(page, command, name):
    options = set(re.findall(r"^  --([a-z0-9-]+)(?= |$)", command(name, "--help").stdout, re.M))
    page.open(link_to(name, {}))
    page.click("#more summary")
    fields = page.browser.evaluate(
        "[...document.querySelectorAll('.field [name]')].map(e => e.name)"
    )
    assert len(fields) == len(set(fields))
    assert set(fields) - options == {"file" if name == "check" else "model"}
    assert options - set(fields) <= {"json", "help", "threads", "output", "report", "write-launch"}


def test_other_options_are_found_and_reach_the_planner(page, native):
    page.open(link_to("plan", SMALL))
    page.click("#more summary")
    pins = {"recompute": "selective", "recompute-modules": "core_attn, mlp", "tp": "2"}
    pins["overlap-grad-reduce"] = "false"
    page.fill(pins | {"devices": "16"})
    assert page.value("nodes") == ""
    page.type("#filter", "tensor_model")
    assert page.texts("#others label") == ["--tp"]
    assert len(page.texts("#changed")[0].split()) == len(pins)
    job = {name: text for name, text in SMALL.items() if name != "nodes"}
    assert_same(page.result(), native("plan", *words_of(job | pins), "--devices=16"))


@pytest.mark.parametrize(("name", "text"), [("seq-length", "4 k tokens"), ("device", "h100-sxn")])
def test_a_bad_field_gets_the_commands_error_and_is_marked(page, native, name, text):
    page.open(link_to("plan", SMALL))
    page.fill({name: text})
    error = native("plan", *words_of(SMALL | {name: text}))["error"]
    assert page.notice() == f"{error['message']} Fix: {error['fix']}"
    assert page.verdict() == ""
    faulty = "[...document.querySelectorAll('[aria-invalid=true]')].map(e => e.name)"
    assert page.browser.evaluate(faulty) == [name]


def test_what_is_downloaded_is_what_the_command_writes(page, native, tmp_path):
    job = SMALL | {"framework": "transformers"}
    outputs = ["--output=native.json", "--write-launch=launch", "--report=native.html"]
    native("plan", *words_of(job), *outputs)
    page.open(link_to("plan", job))
    assert page.download("Report")[1] == (tmp_path / "native.html").read_text()
    written = {path.name: path.read_text() for path in (tmp_path / "launch").iterdir()}
    assert written
    for name, text in written.items():
        assert page.download("", f".save[value='{name}']") == (name, text)
    name, text = page.download("Plan file")
    assert_same(json.loads(text), json.loads((tmp_path / "native.json").read_text()))

    (tmp_path / name).write_text(text)
    page.drop(tmp_path / name)
    assert_same(page.result(), native("simulate", "--plan", name))


def test_flags_are_copied_for_the_picked_plan(page):
    page.open(link_to("plan", SMALL))
    plans = page.result()["plans"]
    page.click(".ranking .dot", "2")
    page.click(".code:has(pre) .copy:not(#command-line *):is(.code:last-of-type *)")
    page.wait_for(page.find(".copy", "Copied"))
    assert shlex.split(page.copied().replace("\\\n", "")) == plans[1]["megatron_args"]


def test_a_trace_can_be_downloaded(page, native, tmp_path):
    job = SMALL | {"tp": "2", "pp": "2", "global-batch-size": "4", "trace": "trace.json"}
    native("simulate", *words_of(job))
    page.open(link_to("simulate", job))
    expected = json.loads((tmp_path / "trace.json").read_text())
    assert_same(json.loads(page.download("Trace")[1]), expected)
