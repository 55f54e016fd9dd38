"""Inputs that go wrong in other implementations."""

import copy
import math

import pytest
import torch

from meshwright.optim import Muon
from muon_support import (
    assert_same,
    error,
    expected_update,
    parameter,
    parameters,
    random,
    rounding_of,
    run_steps,
    update_of,
    with_triton_in_full_runs,
    with_triton_too,
)


@with_triton_too
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_the_momentum_is_not_normalised_in_place(backend, dtype):
    ones = torch.ones(8, 5, dtype=dtype)
    param = parameter(ones, ones)
    optimizer = Muon([param], momentum=0.9, nesterov=False, backend=backend)
    optimizer.step()
    assert torch.equal(optimizer.state[param]["momentum_buffer"], torch.full_like(ones, 0.1))
    assert torch.equal(param.grad, ones)


@with_triton_too
@pytest.mark.parametrize("norm", [1, 1e-10, 1e21, 1e-30, 3e38])
def test_the_update_does_not_depend_on_the_size_of_the_gradient(backend, norm):
    gradient = random(12, 40)
    actual = update_of(Muon, gradient / gradient.norm() * norm, backend=backend)
    assert error(actual, expected_update(gradient)) < rounding_of(backend)


@with_triton_too
def test_a_zero_gradient_gives_a_zero_update_and_leaves_its_batch_alone(backend):
    gradient = torch.stack([torch.zeros(6, 20), random(6, 20)])
    actual = update_of(Muon, gradient, eps=0, backend=backend)
    assert not actual[0].any()
    assert error(actual[1], expected_update(gradient[1])) < rounding_of(backend)


def mixed_optimizer(backend):
    groups = [
        {"params": parameters([(8, 5), (8, 5)], torch.bfloat16) + parameters([(6, 9)])},
        {"params": parameters([(7,)], torch.float16), "use_muon": False},
    ]
    return Muon(groups, lr=0.01, master_weights=True, backend=backend)


def assert_equal_optimizers(actual, expected):
    def contents(optimizer):
        weights = [group["params"] for group in optimizer.param_groups]
        return weights, optimizer.state_dict()["state"]

    torch.testing.assert_close(contents(actual), contents(expected), rtol=0, atol=0)


@with_triton_in_full_runs
@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan])
@pytest.mark.parametrize("group", [0, 1])
def test_one_value_that_is_not_finite_skips_the_whole_step(backend, value, group):
    optimizer, unbroken = mixed_optimizer(backend), mixed_optimizer(backend)
    run_steps(optimizer, [0])
    run_steps(unbroken, [0])
    optimizer.param_groups[group]["params"][-1].grad.view(-1)[-1] = value
    with pytest.warns(RuntimeWarning, match="not finite") as caught:
        optimizer.step()
    assert caught[0].filename == __file__
    assert_equal_optimizers(optimizer, unbroken)
    run_steps(optimizer, [1])
    run_steps(unbroken, [1])
    assert_equal_optimizers(optimizer, unbroken)
    assert (optimizer.skipped_steps, unbroken.skipped_steps) == (1, 0)


@with_triton_in_full_runs
def test_masters_resume_bit_for_bit(backend):
    unbroken, resumed = mixed_optimizer(backend), mixed_optimizer(backend)
    run_steps(unbroken, [0])
    saved = copy.deepcopy(unbroken.state_dict())
    resumed.param_groups[0]["params"][2].data.copy_(unbroken.param_groups[0]["params"][2])
    resumed.load_state_dict(saved)
    run_steps(unbroken, [1])
    run_steps(resumed, [1])
    assert_equal_optimizers(resumed, unbroken)


@with_triton_in_full_runs
@pytest.mark.parametrize("experts", [(), (3,)])
def test_fused_rows_get_the_updates_of_separate_parameters(backend, experts):
    gradient, rows = random(*experts, 20, 4), [8, 8, 2, 2]
    fused = update_of(Muon, gradient, {"split": rows}, backend=backend)
    apart = [update_of(Muon, part, backend=backend) for part in gradient.split(rows, dim=-2)]
    assert_same(fused, torch.cat(apart, dim=-2), backend)


def test_rows_that_do_not_add_up_and_a_parameter_listed_twice_are_refused():
    (param,) = parameters([(20, 4)])
    with pytest.raises(ValueError, match=r"8\+8\+2 adds up to 18 rows.*20x4 has 20"):
        Muon([{"params": [param], "split": (8, 8, 2)}])
    with pytest.raises(ValueError, match="listed twice"):
        Muon([param, param])
    with pytest.raises(ValueError, match="listed twice"):
        Muon([("a", param), ("b", param)])
    with pytest.raises(ValueError, match="more than one parameter group"):
        Muon([{"params": [param]}, {"params": [param], "use_muon": False}])
