"""What a launch needs beyond flags that parse: its variables, its files, and a device's rules."""

import itertools
import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

import meshwright

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PRESETS = Path(__file__).parents[3] / "presets" / "models"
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
    [problem] = checked(plan.megatron_args, tmp_path, "v100-sxm").problems
    assert "does not fit" in problem.message
    by_default = [word for word in plan.megatron_args if word != "--no-moe-grouped-gemm"]
    assert checked(by_default, tmp_path, "v100-sxm").problems[0].fix == "use --no-moe-grouped-gemm"


def test_check_names_a_variable_that_the_job_needs_and_the_script_lacks(tmp_path):
    words = [
        "train.py",
        *meshwright.simulate("qwen3-8b", device="a100-80g", **JOB, tp=2).megatron_args,
    ]
    lack = "this job needs UB_SKIPMC=1, which the launch does not set"
    assert lack in checked(words, tmp_path, "a100-80g").warnings
    assert lack not in checked(["UB_SKIPMC=1", *words], tmp_path, "a100-80g").warnings
    assert lack not in checked(words, tmp_path, "h100-sxm").warnings


def test_the_balancing_loss_is_explained_and_missed(tmp_path):
    plan = meshwright.simulate("qwen3-30b-a3b", device="h100-sxm", **JOB, ep=8)
    # 0.001 for the mean of 48 layers, each with 8 experts a token.
    assert any("0.000167 gives the strength" in note for note in plan.launch_notes)
    words = plan.megatron_args
    at = words.index("--moe-aux-loss-coeff")
    for flags, is_missed in ((words, False), (words[:at] + words[at + 2 :], True)):
        warnings = checked(flags, tmp_path, "h100-sxm").warnings
        assert any("no balancing loss" in warning for warning in warnings) == is_missed


def test_latent_attention_gains_nothing_from_tp_overlap():
    plain, asked = (
        meshwright.simulate("deepseek-v2-lite", device="h100-sxm", **JOB, tp=4, tp_comm_overlap=on)
        for on in (False, True)
    )
    assert asked.step_seconds == plain.step_seconds
    assert any("treated as off" in note for note in asked.launch_notes)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"ep": 40}, "DeepEP takes only some products"),
        ({"precision": "fp16"}, "no fp16 kernels"),
        ({"device": "a100-80g", "ep": 16}, "only within one node"),
    ],
)
def test_deepep_has_limits_of_its_own(change, rule):
    job = {"device": "h100-sxm", "nodes": 10, "seq_length": 4096, "global_batch_size": 80, "ep": 8}
    assert meshwright.simulate("deepseek-v2", **job, dispatcher="deepep").step_seconds > 0
    with pytest.raises(ValueError, match=rule):
        meshwright.simulate("deepseek-v2", **(job | change), dispatcher="deepep")


def test_a_saved_plan_opens_though_a_rule_has_come_to_refuse_it(tmp_path):
    path = tmp_path / "plan.json"
    meshwright.simulate(
        "mixtral-8x7b", device="h100-sxm", **JOB, ep=8, precision="fp16", output=path
    )
    path.write_text(path.read_text().replace('"dispatcher": "alltoall"', '"dispatcher": "deepep"'))
    assert meshwright.load_plan(path).job.dispatcher == "deepep"
    with pytest.raises(ValueError, match="no fp16 kernels"):
        meshwright.simulate(plan=path)


def test_cp_must_cut_the_table_of_yarn():
    job = {"device": "h100-sxm", "nodes": 3, "seq_length": 6144, "global_batch_size": 24, "cp": 3}
    assert meshwright.simulate("qwen3-8b", **job).step_seconds > 0
    with pytest.raises(ValueError, match="--cp is 3 and that length is 4096"):
        meshwright.simulate("deepseek-v2-lite", **job)


def changed(name, folder, **keys):
    config = json.loads((PRESETS / f"{name}.json").read_text()) | keys
    (folder / "config.json").write_text(json.dumps(config))
    return meshwright.simulate(folder / "config.json", device="h100-sxm", **JOB, ep=8)


def test_latent_heads_that_triton_cannot_index_are_rotated_unfused(tmp_path):
    assert "--no-rope-fusion" not in changed("deepseek-v2-lite", tmp_path).megatron_args
    words = changed("deepseek-v2-lite", tmp_path, qk_nope_head_dim=192).megatron_args
    words.remove("--no-rope-fusion")
    assert checked(words, tmp_path, "h100-sxm").problems[0].fix == "add --no-rope-fusion"


def test_no_flag_gives_the_latents_their_own_epsilon(tmp_path):
    gaps = changed("deepseek-v2-lite", tmp_path, rms_norm_eps=1e-5).model_gaps
    assert "No flag gives this model's epsilon of 1e-06 in the latents' norms." in gaps


def test_yarn_on_a_part_of_each_head_is_a_gap(tmp_path):
    yarn = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 32768}
    plan = changed("glm-4.5-air", tmp_path, rope_scaling=yarn, num_nextn_predict_layers=0)
    assert value_of(plan, "--position-embedding-type") == "rope"
    assert "No flag gives this model's YaRN rotary scaling." in plan.model_gaps


def test_the_initial_weights_and_the_rotary_layout_are_not_dropped(tmp_path):
    plan = changed("deepseek-v2-lite", tmp_path, initializer_range=0.006, rope_interleave=False)
    assert value_of(plan, "--init-method-std") == "0.006"
    assert any("rope_interleave" in gap for gap in plan.model_gaps)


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


@pytest.mark.parametrize("framework", ["torchtitan", "transformers", "megatron"])
@pytest.mark.parametrize(("device", "devices"), [("h100-sxm", 12), ("gb200", 76)])
def test_a_launch_script_starts_one_rank_a_device(framework, device, devices, tmp_path):
    """The last of 12 H100s' hosts is half full, and 19 GB200 hosts take two segments of 10."""
    job = {"seq_length": 1024, "global_batch_size": devices, "lora_rank": 8}
    plan = meshwright.simulate(
        "qwen3-8b", device=device, devices=devices, framework=framework, **job
    )
    for launcher in ("torchrun", "accelerate", "megatron"):
        (tmp_path / launcher).write_text('#!/bin/sh\necho "$@" ranks $NPROC_PER_NODE hosts $NNODES')
        (tmp_path / launcher).chmod(0o755)
    hosts = plan.cluster.nodes

    def ranks_on(host):
        variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "MASTER_ADDR": "localhost"}
        words = subprocess.check_output(
            ["sh", "-c", plan.launch.files["launch.sh"]],
            env=variables | {"NODE_RANK": str(host)},
            text=True,
        ).split()
        after = dict(itertools.pairwise(words))
        if framework == "transformers":
            return int(after.get("--num_processes", devices)) // hosts
        assert int(after.get("--nnodes") or after["hosts"]) == hosts
        return int(after.get("--nproc-per-node") or after["ranks"])

    ranks = [ranks_on(host) for host in range(hosts)]
    assert sum(ranks) == devices
    assert set(ranks[:-1]) == {plan.cluster.devices_per_node}


@pytest.mark.parametrize(
    ("model", "device", "options", "script"),
    [
        ("qwen3-8b", "h100-sxm", {"precision": "fp8-mlp", "pp": 2}, "pretrain_gpt.py"),
        ("qwen3-8b", "ascend-910b", {"pp": 2, "schedule": "dualpipev"}, "pretrain_gpt.py"),
        ("nemotron-h-56b", "b200-sxm", {"tp": 8}, "pretrain_hybrid.py"),
    ],
)
def test_megatrons_launch_script_passes_the_plans_flags(model, device, options, script, tmp_path):
    plan = meshwright.simulate(model, device=device, **JOB, **options, write_launch=tmp_path)
    (tmp_path / "torchrun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / "torchrun").chmod(0o755)
    variables = {"NODE_RANK": "0", "MASTER_ADDR": "localhost", "MEGATRON_DIR": "/src"}
    words = subprocess.check_output(
        [tmp_path / "launch.sh", "--lr", "1"],
        env=variables | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        text=True,
    ).splitlines()
    flags = [word.removeprefix(f"{tmp_path}/") for word in words]
    assert flags[flags.index(f"/src/{script}") + 1 :] == [*plan.megatron_args, "--lr", "1"]
    read = meshwright.check(tmp_path / "launch.sh", model=model, device=device)
    assert (read.slips, read.cluster.nodes, read.tp, read.pp) == ([], 2, plan.tp, plan.pp)
