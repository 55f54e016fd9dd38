"""What a launch needs beyond flags that parse: its variables, its files, and a device's rules."""

import json
import shlex

import pytest

import meshwright

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

JOB = {"nodes": 2, "seq_length": 4096, "global_batch_size": 64}
JOB_OPTIONS = ("--nodes", 2, "--seq-length", 4096, "--global-batch-size", 64)


def value_of(plan, flag):
    return plan.megatron_args[plan.megatron_args.index(flag) + 1]


def checked(words, folder, device):
    script = folder / "train.sh"
    script.write_text(shlex.join(words))
    return meshwright.check(script, device=device, nodes=2)


@pytest.mark.parametrize("spelling", ["allgather", "all_gather"])
def test_gathering_cp_is_printed_as_transformer_engine_spells_it(spelling, tmp_path):
    plan = meshwright.simulate("qwen3-8b", device="h100-sxm", **JOB, cp=2, cp_comm_type=spelling)
    assert (plan.cp_comm_type, value_of(plan, "--cp-comm-type")) == ("allgather", "all_gather")
    assert checked(plan.megatron_args, tmp_path, "h100-sxm").ok
    misspelt = [word.replace("all_gather", "allgather") for word in plan.megatron_args]
    [problem] = checked(misspelt, tmp_path, "h100-sxm").problems
    assert problem.fix == "use --cp-comm-type all_gather"


@pytest.mark.parametrize(
    ("device", "exports"),
    [
        ("a100-80g", {"CUDA_DEVICE_MAX_CONNECTIONS": "1", "UB_SKIPMC": "1"}),
        ("h100-sxm", {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}),
        ("b200-sxm", {}),
    ],
)
def test_the_text_prints_the_variables_that_the_device_needs(command, device, exports):
    arguments = ("simulate", "qwen3-8b", "--device", device, *JOB_OPTIONS, "--tp", 2)
    plan = json.loads(command(*arguments, "--json").stdout)
    assert "--tp-comm-overlap" in plan["launch"]["arguments"]
    assert exports.items() <= plan["launch"]["environment"].items()
    printed = [line.strip() for line in command(*arguments).stdout.splitlines()]
    assert [line for line in printed if line.startswith("export")] == [
        f'export {name}="{value}"' for name, value in exports.items()
    ]


def test_volta_gets_unfused_attention_and_no_grouped_gemm(tmp_path):
    plan = meshwright.simulate("deepseek-v2-lite", device="v100-sxm", **JOB, ep=8)
    assert not plan.job.flash_attention
    assert "--moe-grouped-gemm" not in plan.megatron_args
    problems = checked([*plan.megatron_args, "--moe-grouped-gemm"], tmp_path, "v100-sxm").problems
    assert problems[0].fix == "drop --moe-grouped-gemm"


def test_mindspeed_fuses_the_permutation_only_for_all_to_all():
    for dispatcher, fuses in (("alltoall", True), ("allgather", False)):
        plan = meshwright.simulate(
            "mixtral-8x7b", device="ascend-910b", **JOB, ep=8, dispatcher=dispatcher
        )
        assert ("--moe-permute-fusion" in plan.megatron_args) == fuses


def test_a_file_that_the_flags_name_comes_with_them(command):
    arguments = ("simulate", "qwen3-8b", "--device", "h200-sxm", *JOB_OPTIONS)
    arguments += ("--precision", "fp8-mlp")
    files = json.loads(command(*arguments, "--json").stdout)["launch"]["files"]
    assert "*self_attention*" in files["fp8-mlp.yaml"]
    assert "*self_attention*" in command(*arguments).stdout


def test_the_vocabulary_does_not_follow_the_tokenizer():
    plan = meshwright.simulate("qwen3-8b", device="h100-sxm", **JOB, tp=4)
    assert value_of(plan, "--padded-vocab-size") == "152064"


def test_gaps_stand_beside_the_verdict_and_in_the_json_the_plan_file_and_the_page(
    command, tmp_path
):
    arguments = ("plan", "gemma-2-9b", "--device", "h100-sxm", *JOB_OPTIONS)
    outputs = ("--output", tmp_path / "plan.json", "--report", tmp_path / "plan.html")
    gaps = json.loads(command(*arguments, "--json").stdout)["plans"][0]["model_gaps"]
    assert "No flag gives this model's soft-capping of the logits at 30." in gaps
    above_the_table = command(*arguments, *outputs).stdout.split("\n\n")[0]
    assert all(gap in above_the_table for gap in gaps)
    assert meshwright.load_plan(tmp_path / "plan.json").model_gaps == gaps
    assert "soft-capping of the logits at 30" in (tmp_path / "plan.html").read_text()
