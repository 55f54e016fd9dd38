"""Whatever we print, Megatron starts; and the judge refuses what Megatron would."""

import json
import math

import pytest

from megatron_judge import Refused, require_accepted, require_all_accepted
from megatron_on_cpu.releases import RELEASES
from random_jobs import MODELS, printed_plans


@pytest.mark.parametrize(
    "model", ["gpt2", "llama-3.1-70b", "qwen3-30b-a3b", "gpt-oss-20b", "deepseek-v2-lite"]
)
def test_a_sample_of_plans_is_accepted(command, model):
    require_all_accepted(printed_plans(command, model, count=6, seed=1))


@pytest.mark.run_all
@pytest.mark.timeout(900)
@pytest.mark.parametrize("model", MODELS)
def test_no_plan_of_the_sweep_is_refused(command, model):
    require_all_accepted(printed_plans(command, model, count=math.ceil(930 / len(MODELS))))


def simulated(command, model, *options, device="h100-sxm"):
    done = command(
        *("simulate", model, "--device", device, "--nodes", 1, "--seq-length", 1024),
        *("--global-batch-size", 32, "--json", *options),
    )
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("options", "spoiler", "message"),
    [
        ([], "--swigloo", "unrecognized arguments: --swigloo"),
        ([], "--sequence-par", "unrecognized arguments: --sequence-par"),
        ([], "--normalization RmsNorm", "invalid choice"),
        ([], "--global-batch-size 36", "must be divisible|not divisible"),
        ([], "--optimizer muon --fp16", "optimizer with fp16 is not supported"),
        ([], "--micro-batch-size 2", "differ.*micro_batch"),
        (["--tp", 2], "--ffn-hidden-size 14335", "14335 is not divisible by 2"),
        (["--pp", 2], "--num-layers 33", "must match num_layers 33"),
        (["--pp", 4, "--vpp", 2], "--global-batch-size 12", "remainder of M"),
        (
            [],
            "--num-experts 6 --expert-model-parallel-size 3",
            "not divisible by expert_tensor_model_pipeline_parallel",
        ),
    ],
)
def test_the_judge_refuses_spoiled_flags(command, options, spoiler, message):
    plan = simulated(command, "llama-3-8b", *options)
    if "--fp16" in spoiler:
        plan["megatron_args"].remove("--bf16")
    plan["megatron_args"] += spoiler.split()
    with pytest.raises(Refused, match=message):
        require_accepted(plan, 8)


def test_the_judge_reads_the_plans_environment_on_the_plans_device(command):
    plan = simulated(command, "llama-3-8b", "--tp", 2)
    require_accepted(plan, 8)
    del plan["environment"]["CUDA_DEVICE_MAX_CONNECTIONS"]
    with pytest.raises(Refused, match="CUDA_DEVICE_MAX_CONNECTIONS to 1"):
        require_accepted(plan, 8)
    require_accepted(plan, 8, "b200-sxm")


def test_the_judge_refuses_a_grouped_gemm_on_volta(command):
    plan = simulated(command, "mixtral-8x7b", "--ep", 8, "--precision", "fp16")
    require_accepted(plan, 8, "a100-80g")
    with pytest.raises(Refused, match="compute capability"):
        require_accepted(plan, 8, "v100-sxm")


@pytest.mark.parametrize(
    ("model", "options", "flag", "message"),
    [
        ("gpt-oss-20b", ["--ep", 8], "--no-bias-dropout-fusion", "not supported in TEGroupedMLP"),
        (
            "mixtral-8x7b",
            ["--tp", 2, "--no-tp-comm-overlap"],
            "--sequence-parallel",
            "also enabling",
        ),
    ],
)
def test_the_judge_meets_the_rules_of_expert_layers(command, model, options, flag, message):
    plan = simulated(command, model, *options)
    plan["megatron_args"].remove(flag)
    with pytest.raises(Refused, match=message):
        require_accepted(plan, 8)


@pytest.mark.run_all
@pytest.mark.parametrize("release", RELEASES[:-1])
def test_an_older_release_judges_too(command, release):
    plan = simulated(command, "qwen3-30b-a3b", "--pp", 2, "--vpp", 2, "--ep", 2)
    require_accepted(plan, 8, release=release)
    plan["megatron_args"] += ["--no-moe-grouped-gemm"]  # New in 0.21.
    with pytest.raises(Refused, match="unrecognized arguments"):
        require_accepted(plan, 8, release=release)


@pytest.mark.run_all
def test_a_release_without_a_parser_judges_with_its_config(command):
    plan = simulated(command, "qwen3-30b-a3b", "--ep", 2)
    plan["megatron_args"] += ["--use-mup"]  # New in 0.17.
    require_accepted(plan, 8, release="0.17.1")
    with pytest.raises(Refused, match="unexpected keyword argument 'use_mup'"):
        require_accepted(plan, 8, release="0.16.1")
