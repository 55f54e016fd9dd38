"""Whatever we print, Megatron starts; and the judge refuses what Megatron would."""

import json

import pytest

from megatron_judge import Refused, require_accepted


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
