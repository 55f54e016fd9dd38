"""What `plan` offers when nothing fits, and the folder that --write-launch fills."""

import json
import os

import pytest

TWO_CARDS = [
    "--device",
    "rtx-4090",
    "--devices",
    2,
    "--seq-length",
    2048,
    "--global-batch-size",
    16,
]
ONE_NODE = ["--device", "h100", "--nodes", 1, "--seq-length", 4096, "--global-batch-size", 16]
TRANSFORMERS = ["--framework", "transformers"]
LORA = ["llama-3.1-8b", *TWO_CARDS, *TRANSFORMERS, "--lora-rank", 16]
KINDS = ["loss", "sharding", "offload", "framework", "lora"]


def answer(command, *words):
    return json.loads(command("plan", *words, "--top", 1, "--json").stdout)


@pytest.mark.parametrize(
    ("job", "kind", "option"),
    [
        (["qwen3-32b", *ONE_NODE[:5], 6144, *ONE_NODE[6:], *TRANSFORMERS], "loss", "--fused-cross"),
        (["qwen3-14b", *ONE_NODE, "--framework", "pytorch", "--dp", 8], "sharding", "parameters"),
        (["llama-3.1-8b", *TWO_CARDS, *TRANSFORMERS], "offload", "-cpu-offload"),
        (["llama-3.1-8b", *TWO_CARDS, "--framework", "pytorch"], "framework", "--framework"),
        (["llama-3.1-8b", *TWO_CARDS, "--host-memory-gib", 32], "lora", "--lora-rank 16"),
        (["qwen3-32b", *TWO_CARDS, "--host-memory-gib", 32], "lora", "--base-precision nf4"),
    ],
)
def test_each_way_gives_the_plan_that_it_promises(command, job, kind, option):
    result = answer(command, *job)
    ways = result["shortfall"]["ways"]
    kinds = [way["kind"] for way in ways]
    assert kinds == sorted(kinds, key=KINDS.index)
    assert kinds[0] == kind
    assert option in " ".join(ways[0]["options"])
    for way in ways:
        assert " ".join(way["options"]) in result["error"]["fix"]
        assert answer(command, *job, *way["options"])["plans"] == [way["plan"]]


def test_a_part_of_a_node_is_told_of_devices(command):
    assert "use --devices 8," in answer(command, "llama-3.1-8b", *TWO_CARDS)["error"]["fix"]


def test_no_framework_is_offered_that_lacks_the_model(command):
    ways = answer(command, "gemma-2-9b", *TWO_CARDS, "--host-memory-gib", 32)["shortfall"]["ways"]
    assert ways
    assert all(way["plan"]["job"]["framework"] != "torchtitan" for way in ways)


def test_the_text_names_the_sharding_and_the_files(command):
    text = command("plan", *LORA).stdout
    for part in ("LoRA of rank 16", "sharding", "FSDP", "--write-launch FOLDER", "exec accelerate"):
        assert part in text
    assert "Flags for" not in text
    text = command(
        "plan", "llama-3.1-8b", *TWO_CARDS, *TRANSFORMERS, "--parameter-cpu-offload"
    ).stdout
    assert "Offload takes" in text
    assert "export OMP_NUM_THREADS" in text


def test_the_folder_holds_the_files_and_keeps_what_was_edited(command, tmp_path):
    folder, saved = tmp_path / "new" / "launch", tmp_path / "plan.json"
    plan = answer(command, *LORA, "--write-launch", folder, "--output", saved)["plans"][0]
    files = plan["launch"]["files"]
    assert {path.name: path.read_text() for path in folder.iterdir()} == files
    assert os.access(folder / "launch.sh", os.X_OK)
    (folder / "train.py").write_text("mine")
    assert "kept as" in command("simulate", "--plan", saved, "--write-launch", folder).stderr
    found = {path.name: path.read_text() for path in folder.iterdir()}
    assert found == files | {"train.py.~1~": "mine"}


def test_a_plan_file_cannot_write_outside_the_folder(command, tmp_path):
    saved = tmp_path / "plan.json"
    command("plan", *LORA, "--output", saved)
    saved.write_text(saved.read_text().replace('"train.py":', '"../train.py":'))
    command("simulate", "--plan", saved, "--write-launch", tmp_path / "launch")
    assert not (tmp_path / "train.py").exists()


def test_a_lora_job_is_offered_qlora_in_plain_figures(command):
    job = "--seq-length 8k --global-batch-size 256 --lora-rank 16 --framework transformers"
    done = command("plan", "qwen3-32b", "--device", "l40s", "--devices", 2, *job.split(), "--json")
    fix = json.loads(done.stdout)["error"]["fix"]
    assert "quantize the frozen weights (QLoRA), with --base-precision nf4" in fix
    assert "e+0" not in fix
