"""TP 2 x PP 2 x DP 2 with Muon, against one process."""

import functools

import pytest
import torch.distributed as dist

import meshwright
from meshwright.parallel import apply_plan
from planned_models import (
    loss_in_one_process,
    new_model,
    optimizer_in_one_process,
    own_batch,
    whole,
    write_config,
    write_plan,
)
from torch_release import needs_apply_plan

# A run takes over half a minute of CPU, mostly in DTensor's Python, and a test may need two.
pytestmark = [pytest.mark.run_all, pytest.mark.timeout(1200), needs_apply_plan]

STEPS = 10
MODEL = {
    "num_hidden_layers": 8,
    "hidden_size": 512,
    "intermediate_size": 256,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}
# Two iterations exercise as much as five, in less time.
OPTIMIZER = {"lr": 1e-3, "ns_steps": 2, "adjust_lr_fn": "match_rms_adamw"}
SPLIT = {"tp": 2, "pp": 2, "optimizer": "muon", "sequence_parallel": True}
LAYOUTS = {"plain": "Ettt|tttttL", "interleaved": "Et|ttt|tt|ttL"}


def losses_of(config, plan):
    parallel = apply_plan(new_model(config), plan, start_powerSGD_iter=2)
    groups = meshwright.groups(world_size=8, tp=2, pp=2, rank_order=parallel.plan.rank_order).groups
    for axis in ("tp", "pp", "dp"):
        assert dist.get_process_group_ranks(parallel.mesh.get_group(axis)) in groups[axis]
    optimizer, losses = parallel.make_optimizer(**OPTIMIZER), []
    for step in range(STEPS):
        losses.append(parallel.forward_backward(*own_batch(step % 2, parallel)).item())
        optimizer.step()
    optimizer.close()
    sums = {name: whole(p).double().sum().item() for name, p in parallel.module.named_parameters()}
    return losses, sums


def losses_of_one_process(config, plan):
    model, losses = new_model(config), []
    optimizer = optimizer_in_one_process(model, meshwright.load_plan(plan), **OPTIMIZER)
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = loss_in_one_process(model, step % 2)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_config(tmp_path_factory.mktemp("model"), **MODEL)


@pytest.fixture(scope="module")
def run(ranks, config):
    @functools.cache
    def run(layout, hook, overlap, swap):
        options = {"hook": hook, "overlap_grad_reduce": overlap, "swap_optimizer": swap}
        order = "tp-cp-ep-dp-pp" if layout == "plain" else "tp-cp-ep-pp-dp"
        plan = write_plan(config, 8, **SPLIT, **options, layout=LAYOUTS[layout], rank_order=order)
        results = ranks.run(8, losses_of, config, plan, timeout=500)
        # Replicas, and the two copies of the tied embedding, have not drifted apart.
        sums = {}
        for _, held in results:
            for name, total in held.items():
                assert sums.setdefault(name, total) == total, name
        assert sums["lm_head.weight"] == sums["model.embed_tokens.weight"]
        return results[0][0]

    yield run
    ranks.stop(8)


@pytest.fixture(scope="module")
def expected(ranks, config):
    (losses,) = ranks.run(1, losses_of_one_process, config, write_plan(config, 1, optimizer="muon"))
    assert losses[-1] < losses[1] / 2  # Two batches are learned by heart, so a wrong step shows.
    return losses


@pytest.mark.parametrize("swap", [False, True], ids=["resident", "swap"])
@pytest.mark.parametrize("overlap", [False, True], ids=["serial", "overlap"])
@pytest.mark.parametrize("hook", ["none", "fp16"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_losses_equal_those_of_one_process(run, expected, layout, hook, overlap, swap):
    losses = run(layout, hook, overlap, swap)
    # Newton-Schulz runs in bf16, where the last bits of a gradient can turn a rounding.
    assert losses == pytest.approx(expected, rel=2**-7)
    assert losses == run(layout, hook, False, False)


def test_power_sgd_learns(run, expected):
    losses = run("interleaved", "powersgd", True, True)
    assert losses[:3] == pytest.approx(expected[:3], rel=2**-7)
    assert losses[-1] < losses[3]
