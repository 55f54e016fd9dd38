"""Which plans and models apply_plan takes, and where it puts a rank."""

import shlex

import pytest
import torch
import torch.distributed as dist
from torch.torch_version import TorchVersion

import meshwright
from meshwright.parallel import apply_plan
from meshwright.parallel.ranks import device_index
from planned_models import (
    global_batch,
    loss_in_one_process,
    new_model,
    own_batch,
    write_config,
    write_plan,
)
from torch_release import needs_apply_plan

JOB = {
    "device": "h100-sxm",
    "nodes": 1,
    "devices_per_node": 2,
    "seq_length": 8,
    "global_batch_size": 8,
}


def check_sources(config):
    result = meshwright.plan(
        config, **JOB, framework="pytorch", output=config.with_name(f"{dist.get_rank()}.json")
    )
    losses = set()
    for source in (result, result.plans[0], str(config.with_name(f"{dist.get_rank()}.json"))):
        parallel = apply_plan(new_model(config), source)
        assert parallel.mesh.shape == (result.plans[0].pp, result.plans[0].dp, result.plans[0].tp)
        losses.add(parallel.forward_backward(*own_batch(0, parallel)).item())
    assert len(losses) == 1
    with pytest.raises(ValueError, match=r"tokens must have shape \[\d, 8\]"):
        parallel.forward_backward(torch.zeros(3, 8), torch.zeros(3, 8))


def check_own_loop(config, plan):
    """The schedule alone finishes the gradients, those of the tied embedding too."""
    single = new_model(config)
    loss_in_one_process(single, 0).backward()
    (part,), mesh, schedule = apply_plan(new_model(config), plan)
    tokens, labels = global_batch(0)
    if mesh.get_local_rank("pp") == 0:
        schedule.step(tokens.contiguous())
    else:
        schedule.step(target=labels)
    for name, parameter in part.named_parameters():
        torch.testing.assert_close(parameter.grad, single.get_parameter(name).grad)


@needs_apply_plan
def test_the_parts_mesh_and_schedule_serve_a_loop_of_ones_own(ranks, tmp_path):
    config = write_config(tmp_path)
    ranks.run(2, check_own_loop, config, write_plan(config, 2, pp=2))


@needs_apply_plan
def test_takes_a_result_a_plan_or_a_file(ranks, tmp_path):
    ranks.run(2, check_sources, write_config(tmp_path))


@needs_apply_plan
def test_another_frameworks_plan_is_refused_with_a_command_that_works(tmp_path, command):
    config = write_config(tmp_path)
    with pytest.raises(ValueError, match="is for megatron; make one with: ") as refusal:
        apply_plan(new_model(config), write_plan(config, 2, framework="megatron"))
    program, *words = shlex.split(str(refusal.value).partition("with: ")[2])
    assert program == "meshwright"
    assert command(*words, cwd=tmp_path).returncode == 0
    assert meshwright.load_plan(tmp_path / "plan.json").job.framework == "pytorch"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 3}, "plan is for another model"),
        ({"hidden_size": 256}, "another model: hidden_size is 256 here and 128 in the plan"),
        ({"vocab_size": 200}, "another model: vocab_size is 200 here and 131 in the plan"),
        ({"tie_word_embeddings": False}, "another model: tie_word_embeddings"),
        ({"vocab_size": 132}, "plan is for 2 ranks"),  # A token was added, and the plan serves.
        ({"num_key_value_heads": 1}, "TP of 2 must divide num_key_value_heads, which is 1"),
        ({"model_type": "gpt2"}, "not a GPT2LMHeadModel"),
        ({}, "plan is for 2 ranks, but the job has 1; launch with torchrun"),
    ],
)
@needs_apply_plan
def test_a_plan_for_another_job_is_refused(tmp_path, changes, message):
    plan = write_plan(write_config(tmp_path), 2, tp=2)
    with pytest.raises(ValueError, match=message):
        apply_plan(new_model(write_config(tmp_path, **changes)), plan, device_type="cpu")


@pytest.mark.parametrize("release", ["2.7.1", "2.8.0+cu128"])
def test_an_old_pytorch_is_refused_first(monkeypatch, release):
    monkeypatch.setattr(torch, "__version__", TorchVersion(release))
    with pytest.raises(RuntimeError, match=r"needs PyTorch 2\.9 or later, but this is 2\.[78]"):
        apply_plan(torch.nn.Linear(1, 1), "no such file")


@needs_apply_plan
def test_what_is_not_a_plan_is_refused():
    with pytest.raises(TypeError, match="a plan cannot be a dict"):
        apply_plan(torch.nn.Linear(1, 1), {"tp": 2})


@pytest.mark.parametrize(
    ("visible", "indices"),
    [
        (None, [2, 0, 3, 1]),
        ("2,0,3,1", [0, 1, 2, 3]),
        ("3, 2, 1, 0", [1, 3, 0, 2]),
        ("4,5,6,7", [2, 0, 3, 1]),
    ],
)
def test_the_device_order_is_applied_once(visible, indices):
    exported = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
    for rank, index in enumerate(indices):
        environment = exported | {"LOCAL_RANK": str(rank)}
        assert device_index([2, 0, 3, 1], ["CUDA_VISIBLE_DEVICES"], environment, 4) == index


def test_a_node_that_differs_from_the_plans_is_refused():
    with pytest.raises(ValueError, match="sees 1"):
        device_index([0, 1], [], {"LOCAL_RANK": "0"}, 1)
    with pytest.raises(ValueError, match="--nproc-per-node 2"):
        device_index([0, 1], [], {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}, 2)
