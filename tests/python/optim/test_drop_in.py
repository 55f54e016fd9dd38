"""Muon and AdamW in the place of their twins in torch.optim."""

import copy
import inspect
import math

import pytest
import torch

from meshwright.optim import AdamW, Muon
from muon_support import (
    BF16_ROUNDING,
    ROUNDING,
    SIMPLE,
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
from torch_release import needs_torch_muon

SHAPES = [(24, 8), (8, 24), (24, 8), (1, 16)]


@needs_torch_muon
def test_the_arguments_and_defaults_are_pytorchs():
    theirs = list(inspect.signature(torch.optim.Muon).parameters.values())
    ours = list(inspect.signature(Muon).parameters.values())
    assert [(p.name, p.default) for p in ours[: len(theirs)]] == [
        (p.name, p.default) for p in theirs
    ]
    assert all(p.kind is p.KEYWORD_ONLY for p in ours[len(theirs) :])


@with_triton_in_full_runs
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nesterov": False, "momentum": 0.8, "weight_decay": 0},
        {"adjust_lr_fn": "match_rms_adamw", "ns_steps": 3},
        {"ns_coefficients": (2, -1.5, 0.5)},
        {"adjust_lr_fn": "spectral_unclamped"},
    ],
)
@needs_torch_muon
def test_scheduled_steps_follow_pytorch(backend, options):
    start, ours, theirs = parameters(SHAPES), parameters(SHAPES), parameters(SHAPES)
    mine = Muon(ours, torch.tensor(0.1), backend=backend, **options)
    try:
        reference = torch.optim.Muon(theirs, 0.1, **options)
    except ValueError as refusal:
        pytest.skip(f"this PyTorch is too old: {refusal}")
    for optimizer in mine, reference:
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=10)
        for step in range(3):
            run_steps(optimizer, [step])
            scheduler.step()
    for before, a, b in zip(start, ours, theirs, strict=True):
        assert error(a - before, b - before) < 2 * BF16_ROUNDING
        torch.testing.assert_close(mine.state[a], reference.state[b])


@with_triton_in_full_runs
@needs_torch_muon
def test_state_dicts_load_in_both_directions(backend):
    ours, theirs = Muon(parameters(SHAPES), backend=backend), torch.optim.Muon(parameters(SHAPES))
    unbroken = torch.optim.Muon(parameters(SHAPES))
    run_steps(unbroken, range(3))
    run_steps(theirs, [0])
    ours.load_state_dict(theirs.state_dict())
    run_steps(ours, [1])
    theirs.load_state_dict(ours.state_dict())
    run_steps(theirs, [2])
    torch.testing.assert_close(theirs.state_dict()["state"], unbroken.state_dict()["state"])


@with_triton_in_full_runs
def test_a_closure_runs_with_gradients_and_a_parameter_without_one_is_left_alone(backend):
    used, unused = parameters([(4, 6), (4, 6)])
    before = used.detach().clone(), unused.detach().clone()

    def closure():
        loss = used.square().sum()
        loss.backward()
        return loss

    assert Muon([used, unused], backend=backend).step(closure) == before[0].square().sum()
    assert not torch.equal(used, before[0])
    assert torch.equal(unused, before[1])


@with_triton_in_full_runs
def test_grad_scaler_unscales_and_skips(backend):
    param, slope = parameter(torch.zeros(6, 20)), random(6, 20)
    optimizer, scaler = Muon([param], lr=1, backend=backend), torch.amp.GradScaler("cpu")
    for factor in math.inf, 1:
        optimizer.zero_grad()
        with torch.autocast("cpu"):
            scaler.scale((param * slope).sum() * factor).backward()
            scaler.step(optimizer)
        scaler.update()
    assert error(-param, expected_update(slope)) < rounding_of(backend)
    torch.testing.assert_close(optimizer.state[param]["momentum_buffer"], 0.05 * slope)


@with_triton_too
def test_autograd_notices_a_step_between_forward_and_backward(backend):
    param = parameter(random(4, 4), random(4, 4))
    loss = param.square().sum()
    Muon([param], backend=backend).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@with_triton_in_full_runs
def test_a_copy_steps_as_the_original_does(backend):
    original = Muon(parameters(SHAPES), backend=backend)
    run_steps(original, [0])
    twin = copy.deepcopy(original)
    for optimizer in original, twin:
        run_steps(optimizer, [1])
    torch.testing.assert_close(
        twin.param_groups[0]["params"], original.param_groups[0]["params"], rtol=0, atol=0
    )


@with_triton_too
def test_options_changed_between_steps_take_effect(backend):
    param = parameter(torch.zeros(6, 20), random(6, 20))
    optimizer = Muon([param], lr=0, momentum=0, backend=backend)
    optimizer.step()
    optimizer.param_groups[0].update(lr=1, ns_steps=2, split=(2, 4))
    optimizer.step()
    expected = torch.cat([expected_update(part, SIMPLE[:2]) for part in param.grad.split((2, 4))])
    assert error(-param, expected) < rounding_of(backend)


@with_triton_in_full_runs
@pytest.mark.parametrize("in_muon", [False, True])
def test_adamw_follows_pytorch(backend, in_muon):
    shapes = [(), (5,), (0, 3), (300, 250), (2, 3, 4)]
    ours, theirs = parameters(shapes), parameters(shapes)
    options = {"lr": 0.01, "weight_decay": 0.2}
    if in_muon:
        mine = Muon([{"params": ours, "use_muon": False}], backend=backend, **options)
    else:
        mine = AdamW(ours, amsgrad=False, fused=True, backend=backend, **options)
    reference = torch.optim.AdamW(theirs, **options)
    run_steps(mine, range(4))
    run_steps(reference, range(4))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(mine.state_dict()["state"], reference.state_dict()["state"])


@with_triton_too
def test_adamw_steps_an_fp16_weight_whose_squared_gradient_underflows(backend):
    param = parameter(torch.zeros(4).half(), torch.full((4,), 1e-4).half())
    optimizer = AdamW([param], lr=0.25, backend=backend)
    for _ in range(4):
        optimizer.step()
    torch.testing.assert_close(param.data, torch.full((4,), -1.0).half(), atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": -1}, "lr must be finite and at least 0, but is -1"),
        ({"lr": torch.ones(2)}, "1-element"),
        ({"momentum": -0.1}, "momentum"),
        ({"weight_decay": math.nan}, "weight_decay"),
        ({"adjust_lr_fn": "orignal"}, "original"),
        ({"adjust_lr_fn": 0.2}, "extra_scale_factor"),
        ({"ns_steps": 100}, "from 0 to 99"),
        ({"ns_coefficients": (1, 2)}, "exactly 3"),
        ({"ns_coefficients": (1, 2, math.inf)}, "finite"),
        ({"ns_coefficients": "polar"}, "polar_express"),
        ({"backend": "cuda"}, "auto, native, tensor"),
    ],
)
def test_bad_options_are_refused_at_construction(options, message):
    with pytest.raises(ValueError, match=message):
        Muon(parameters(SHAPES), **options)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"params": [parameter(torch.ones(3))]}, "use_muon=False"),
        ({"split": 2}, "sequence of row counts"),
        ({"split": (4, 0)}, "positive"),
        ({"split": (2, 2), "split_concat_func": min}, "both"),
        ({"lr_ratio": -1}, "lr_ratio"),
        ({"use_muon": False, "betas": (0.9, 1)}, "below 1"),
        ({"split": (1, 1), "split_repeats": 0}, "split_repeats"),
    ],
)
def test_a_bad_group_is_refused_and_not_kept(group, message):
    optimizer = Muon(parameters(SHAPES))
    with pytest.raises(ValueError, match=message):
        optimizer.add_param_group({"params": parameters([(4, 4)]), **group})
    assert len(optimizer.param_groups) == 1


def test_sparse_and_complex_are_refused_before_anything_changes():
    good = parameter(torch.ones(4, 4), random(4, 4))
    sparse = parameter(torch.ones(4, 4), torch.eye(4).to_sparse())
    complex_ = parameter(torch.ones(4, 4).cfloat(), torch.ones(4, 4).cfloat())
    for bad, word in (sparse, "sparse"), (complex_, "complex"):
        with pytest.raises(RuntimeError, match=word):
            Muon([good, bad]).step()
    assert torch.equal(good, torch.ones(4, 4))


def test_float64_goes_to_the_tensor_back_end():
    gradient = random(6, 20, dtype=torch.float64)
    assert error(update_of(Muon, gradient), expected_update(gradient)) < ROUNDING
    with pytest.raises(ValueError, match='backend="auto"'):
        update_of(Muon, gradient, backend="native")


def test_an_old_triton_is_refused_by_its_release(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setattr(pytest.importorskip("triton"), "__version__", "3.5.1+git0a1b2c3")
    with pytest.raises(ValueError, match=r"need Triton 3\.6 or later, but this is 3\.5\.1"):
        run_steps(Muon(parameters(SHAPES), backend="triton"), [0])
