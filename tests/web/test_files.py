"""Files that are dropped on the page."""

import json
import shlex
from pathlib import Path

import pytest

from planner_page import assert_same, link_to, words_of

ROOT = Path(__file__).resolve().parents[2]
CONFIG = (ROOT / "presets/models/qwen3-4b.json").read_text()
CLUSTER = {"device": "h100-sxm", "nodes": "1"}
JOB = CLUSTER | {"seq-length": "2k", "global-batch-size": "8"}
SAVED = {
    "plain": str.encode,
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
}
TRAINER_YAML = """model_name_or_path: Qwen/Qwen3-4B
stage: sft
finetuning_type: lora
lora_rank: 8
cutoff_len: 2048
per_device_train_batch_size: 1
bf16: true
deepspeed: configs/zero.json
"""


@pytest.fixture
def planning(page):
    page.open(link_to("plan", JOB | {"model": "qwen3-0.6b"}))
    return page


@pytest.mark.parametrize("way", SAVED)
def test_a_config_as_people_save_it_gives_the_clean_result(planning, native, tmp_path, way):
    (tmp_path / "mine.json").write_text(CONFIG)
    expected = native("plan", "mine.json", *words_of(JOB))
    (tmp_path / "mine.json").write_bytes(SAVED[way](CONFIG))
    planning.drop(tmp_path / "mine.json")
    assert_same(planning.result(), expected)


@pytest.mark.parametrize("way", SAVED)
def test_a_script_reaches_the_planner_as_it_was_saved(planning, native, tmp_path, way):
    text = (ROOT / "examples/pretrain.sh").read_text()
    (tmp_path / "job.sh").write_bytes(SAVED[way](text))
    planning.drop(tmp_path / "job.sh")
    assert_same(planning.result(), native("check", "job.sh", "--device=h100-sxm"))
    assert planning.value("file") == text


def test_a_config_and_a_device_file_each_find_their_field(planning, tmp_path):
    (tmp_path / "config.json").write_text(CONFIG)
    (tmp_path / "ours.json").write_text(json.dumps({"name": "ours", "base": "h200-sxm"}))
    planning.drop(tmp_path / "ours.json", tmp_path / "config.json")
    assert planning.texts("#report h1") == ["model on 8 x ours (1 node)"]
    planning.click(".file-row button")
    assert "needs --device" in planning.notice()


def test_the_rest_of_a_models_folder_is_left_aside(planning, tmp_path):
    files = {"README.md": "# A model", "config.json": CONFIG, "tokenizer_config.json": "{}"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    planning.drop(*(tmp_path / name for name in files))
    assert planning.value("model") == "config.json"
    assert planning.verdict() == "Fits"


def test_a_script_is_checked_whatever_is_dropped_with_it(planning, tmp_path):
    (tmp_path / "zero.json").write_text('{"zero_optimization": {"stage": 3}}')
    planning.drop(ROOT / "examples/pretrain.sh", tmp_path / "zero.json")
    assert planning.verdict() == "Runs"


def test_a_device_file_with_a_mistake_is_told_of_that_mistake(planning, native, tmp_path):
    (tmp_path / "ours.json").write_text('{"name": "ours", "base": "h100-sxm", "memory_gb": 96}')
    error = native("plan", "qwen3-0.6b", *words_of(JOB | {"device": "ours.json"}))["error"]
    planning.drop(tmp_path / "ours.json")
    assert planning.notice() == f"{error['message']} Fix: {error['fix']}"


def test_a_topology_finds_its_field_but_a_log_that_holds_one_is_checked(planning, tmp_path):
    table = "\tGPU0\tGPU1\nGPU0\t X \tNV4\nGPU1\tNV4\t X \n\n"
    (tmp_path / "topo.txt").write_text(table)
    planning.drop(tmp_path / "topo.txt")
    assert planning.texts("#report h1") == ["qwen3-0.6b on 2 x h100-sxm (1 node)"]
    (tmp_path / "log.txt").write_text(table + (ROOT / "tests/launches/log.txt").read_text())
    planning.drop(tmp_path / "log.txt")
    assert planning.texts("#commands [aria-current=true]") == ["Check"]


@pytest.mark.parametrize(
    "name", ["9.41\u202fAM\u00a0copy.json", " mine.json", "--output=mine.json"]
)
def test_an_odd_name_is_a_files_name_in_the_page_and_in_its_command(
    planning, native, tmp_path, name
):
    (tmp_path / name).write_text(CONFIG)
    planning.drop(tmp_path / name)
    shown = shlex.split(planning.texts("#command-line pre")[0].replace("\\\n", ""))
    assert_same(planning.result(), native(*shown[1:]))


def test_a_plan_file_gives_way_to_the_next_question(planning, tmp_path):
    (tmp_path / "plan.json").write_text(planning.download("Plan file")[1])
    (tmp_path / "mine.json").write_text(CONFIG)
    planning.drop(tmp_path / "plan.json")
    planning.drop(tmp_path / "mine.json")
    assert planning.verdict(), planning.notice()
    planning.drop(tmp_path / "plan.json")
    planning.click("#commands button", "Plan")
    planning.click("#commands button", "Simulate")
    assert planning.verdict(), planning.notice()


def test_a_file_that_a_yaml_names_can_be_put_at_its_path(page, native, tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/zero.json").write_text('{"zero_optimization": {"stage": 3}}')
    (tmp_path / "sft.yaml").write_text(TRAINER_YAML)
    page.open(link_to("check", CLUSTER))
    page.drop(tmp_path / "configs/zero.json", tmp_path / "sft.yaml")
    assert page.value("file") == TRAINER_YAML
    page.type(".file-row input", "configs/zero.json")
    page.click("#about")
    result = page.result()
    assert result["dp_sharding"] == "parameters"
    assert_same(result, native("check", "sft.yaml", *words_of(CLUSTER)))


def test_a_file_can_be_chosen_for_one_field(planning, tmp_path):
    (tmp_path / "chosen.txt").write_text(CONFIG)
    picker = "document.querySelector('.field:has(#field-model) [type=file]')"
    handle = planning.browser.call("Runtime.evaluate", expression=picker)["result"]["objectId"]
    files = [str(tmp_path / "chosen.txt")]
    planning.browser.call("DOM.setFileInputFiles", objectId=handle, files=files)
    planning.wait_for(planning.find("#report h1", "chosen on 8"))


BAD_FILES = {
    "cut short": ("config.json", CONFIG[:200]),
    "deep JSON": ("config.json", "[" * 100_000),
    "deep YAML": ("job.yaml", "model: " + "[" * 50_000),
    "deep block YAML": ("job.yaml", "model:\n" + "- " * 20_000 + "x"),
    "deep substitutions": ("job.sh", "X=" + "$(" * 50_000),
    "deep arithmetic": (
        "job.sh",
        "X=$((" + "(" * 50_000 + "1" + ")" * 50_000 + "))\ntorchrun --tp $X",
    ),
    "endless calls": ("job.sh", "f() { if true; then for x in 1; do f; done; fi; }; f"),
    "2^32 bytes of words": ("job.sh", "echo {1..204522253}"),
    "weights": ("model.safetensors", "\0\1\2\3"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_gets_the_commands_error(planning, native, tmp_path, kind):
    name, text = BAD_FILES[kind]
    (tmp_path / name).write_text(text)
    words = ["plan", *words_of(JOB)] if name == "config.json" else ["check", "--device=h100-sxm"]
    error = native(*words, name)["error"]
    planning.drop(tmp_path / name)
    assert planning.notice() == f"{error['message']} Fix: {error['fix']}"


def test_a_file_past_the_limit_is_refused_and_the_answer_stays(planning, tmp_path):
    with (tmp_path / "huge.log").open("wb") as file:
        file.truncate((16 << 20) + 1)
    planning.drop(tmp_path / "huge.log")
    assert "huge.log is larger than the limit of 16 MiB" in planning.notice()
    assert planning.verdict() == "Fits"


def test_a_hub_id_that_is_not_built_in_asks_for_its_config(planning):
    planning.fill({"model": "someone/their-model"})
    assert "never uses the network" in planning.notice()
    assert "drop it on this page" in planning.notice()
