from unittest import mock

import pytest
import torch
import torch.distributed as dist

from given_gradients import relative_error
from meshwright.optim._backends import newton_schulz
from meshwright.parallel import apply_plan
from planned_models import (
    check_gradients,
    loss_in_one_process,
    new_model,
    optimizer_in_one_process,
    own_batch,
    whole,
    write_config,
    write_plan,
)
from torch_release import needs_apply_plan

pytestmark = needs_apply_plan

QWEN2 = {
    "model_type": "qwen2",
    "use_sliding_window": True,
    "sliding_window": 3,
    "max_window_layers": 1,
}
CASES = {
    "dp": ({}, {"overlap_grad_reduce": True}),
    "dp-without-overlap": (
        {"model_type": "mistral", "sliding_window": 4},
        {"overlap_grad_reduce": False},
    ),
    "tp": ({"attention_bias": True, "pad_token_id": 70}, {"tp": 2, "sequence_parallel": False}),
    "tp-sequence-recompute": (
        {"model_type": "qwen3", "tie_word_embeddings": False, "attention_bias": True},
        {"tp": 2, "sequence_parallel": True, "recompute": "full"},
    ),
    "pp": ({}, {"pp": 2}),
    "pp-uneven": (
        QWEN2,
        {"pp": 2, "layout": "Ett|L", "recompute": "full", "recompute_num_layers": 1},
    ),
    "pp-interleaved": ({}, {"pp": 2, "layout": "E|tt||L"}),
}


@pytest.mark.filterwarnings("ignore:stage 2 .* is empty")
@pytest.mark.parametrize("case", CASES)
def test_gradients_equal_those_of_one_process(ranks, tmp_path, case):
    config = write_config(tmp_path, **CASES[case][0])
    held = ranks.run(2, check_gradients, config, write_plan(config, 2, **CASES[case][1]))
    names = {name for name, _ in new_model(config).named_parameters(remove_duplicate=False)}
    assert set(held[0]) | set(held[1]) == names
    assert len(held[0]) + len(held[1]) == len(names) * (1 if case.startswith("pp") else 2)


def test_eager_attention(ranks, tmp_path):
    config = write_config(tmp_path, **QWEN2)
    ranks.run(2, check_gradients, config, write_plan(config, 2, pp=2), attention="eager")


@pytest.mark.parametrize(
    "options", [{"tp": 2, "recompute": "full"}, {"pp": 2}, {"hook": "bf16"}], ids=str
)
def test_bf16_stays_near_fp32(ranks, tmp_path, options):
    config = write_config(tmp_path)
    # A few roundings of 2^-8.
    ranks.run(2, check_gradients, config, write_plan(config, 2, **options), 0.03, autocast=True)


# In bf16, as on some hosts, a gradient's last bits turn roundings that the iteration amplifies.
@mock.patch.object(newton_schulz, "iteration_dtype", mock.Mock(return_value=torch.float32))
def check_optimizer(config, plan):
    single = new_model(config)
    before = {name: value.clone() for name, value in single.state_dict().items()}
    # Rank 0's weights hold, wherever another rank has a copy of them.
    seed = 0 if plan.name == "pp.json" else dist.get_rank()
    parallel = apply_plan(new_model(config, seed), plan)
    ours = parallel.make_optimizer(backend="tensor")
    reference = optimizer_in_one_process(single, parallel.plan, backend="tensor")
    for step in range(2):
        reference.zero_grad()
        loss_in_one_process(single, step).backward()
        reference.step()
        parallel.forward_backward(*own_batch(step, parallel))
        ours.step()
    for name, parameter in parallel.module.named_parameters():
        expected = single.get_parameter(name) - before[name]
        assert relative_error(whole(parameter) - before[name], expected) < 0.003, name


@pytest.mark.parametrize("axis", ["dp", "tp", "pp"])
@pytest.mark.parametrize("optimizer", ["muon", "adam"])
def test_the_plans_optimizer_takes_the_steps_of_one_process(ranks, tmp_path, axis, optimizer):
    config = write_config(tmp_path)
    options = {axis: 2, "optimizer": optimizer, "swap_optimizer": optimizer == "muon"}
    ranks.run(2, check_optimizer, config, write_plan(config, 2, f"{axis}.json", **options))


def check_skip(config, plan):
    parallel = apply_plan(new_model(config), plan)
    optimizer = parallel.make_optimizer()
    if dist.get_rank() == 0:
        parallel._stages[0].aliases[-1].register_hook(lambda gradient: gradient * torch.inf)
    parallel.forward_backward(*own_batch(0, parallel))
    with pytest.warns(RuntimeWarning, match="finite"):
        optimizer.step()
    return optimizer.skipped_steps


def test_all_stages_skip_a_step_that_one_must_skip(ranks, tmp_path):
    config = write_config(tmp_path)
    assert ranks.run(2, check_skip, config, write_plan(config, 2, pp=2)) == [1, 1]
