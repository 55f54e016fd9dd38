"""PyTorch's own cases for Muon and AdamW. docs/muon.md lists each one that differs here."""

import copy
import importlib
import warnings
from contextlib import nullcontext

import pytest
import torch

from meshwright.optim import AdamW, Muon
from muon_support import error, gradient_for, parameters, run_steps
from torch_release import needs_torch_muon

OURS = {"Muon": Muon, "AdamW": AdamW}
SHAPES = [(12, 40), (40, 12), (5, 3)]
each_class = pytest.mark.parametrize(
    "name", [pytest.param("Muon", marks=needs_torch_muon), "AdamW"]
)

# What happens here instead of PyTorch's error: another error, or None.
DIFFERENCES = {
    "a param group cannot have duplicate parameters": ValueError,
    "only support 2D parameters": None,
    "lr as Tensor doesn't work with foreach & not capturable": None,
    "betas must be either both floats or both Tensors": None,
    r"betas\[0\] as a Tensor is not supported for capturable=False and foreach=True": None,
}


@pytest.fixture(scope="module")
def cases():
    with torch.backends.__allow_nonbracketed_mutation():  # The import freezes PyTorch's flags.
        return importlib.import_module("torch.testing._internal.common_optimizers")


def info_of(cases, name):
    return next(info for info in cases.optim_db if info.optim_cls.__name__ == name)


def options_of(cases, name):
    info = info_of(cases, name)
    inputs = cases._get_optim_inputs_including_global_cliquey_kwargs("cpu", torch.float32, info)
    return [each.kwargs for each in inputs]


def build(optimizer_class, options, dtype=torch.float32):
    params = parameters(SHAPES, dtype)
    if options.get("differentiable"):  # A leaf cannot be changed inside the graph.
        params = [param.clone() for param in params]
        for param in params:
            param.retain_grad()
    return optimizer_class(params, **copy.deepcopy(options)), params


def assert_follows(name, options, reference_options, dtype):
    (mine, ours), (reference, theirs) = (
        build(OURS[name], options, dtype),
        build(getattr(torch.optim, name), reference_options, dtype),
    )
    for optimizer in mine, reference:
        run_steps(optimizer, range(3))
        for param in optimizer.param_groups[0]["params"]:  # Small ones show amsgrad.
            param.grad = param.grad / 100
        optimizer.step()
    torch.testing.assert_close(mine.state_dict()["state"], reference.state_dict()["state"])
    for start, actual, expected in zip(parameters(SHAPES, dtype), ours, theirs, strict=True):
        # PyTorch's Muon iterates in bf16.
        assert error(actual - start, expected - start) < (0.05 if name == "Muon" else 1e-4)


@each_class
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_every_input_follows_pytorch(cases, name, dtype):
    inputs = options_of(cases, name)
    assert len(inputs) >= 7  # PyTorch 2.9 has that many for Muon.
    for options in inputs:
        assert_follows(name, options, options, dtype)


def test_the_capturable_inputs_follow_pytorch(cases):
    for each in info_of(cases, "AdamW").optim_inputs_func("cuda"):
        # PyTorch's takes capturable=True on accelerators only.
        assert_follows("AdamW", each.kwargs, each.kwargs | {"capturable": False}, torch.float32)


@each_class
def test_every_input_exchanges_state_with_pytorch(cases, name):
    for options in options_of(cases, name):
        if options.get("differentiable"):  # Tensors inside a graph cannot be copied.
            continue
        first, _ = build(getattr(torch.optim, name), options)
        run_steps(first, range(2))
        mine, last = build(OURS[name], options)[0], build(type(first), options)[0]
        mine.load_state_dict(first.state_dict())
        last.load_state_dict(mine.state_dict())
        run_steps(last, [2])
        run_steps(first, [2])
        states = [optimizer.state_dict()["state"] for optimizer in (first, last)]
        torch.testing.assert_close(*states, rtol=0, atol=0)


@each_class
def test_every_bad_input_is_refused_as_by_pytorch(cases, name):
    inputs = info_of(cases, name).optim_error_inputs_func("cpu", torch.float32)
    assert len(inputs) >= 8
    for case in inputs:
        given = case.optimizer_error_input
        expected = DIFFERENCES.get(given.desc, case.error_type)
        params = parameters(SHAPES) if given.params is None else given.params
        with warnings.catch_warnings(), pytest.raises(expected) if expected else nullcontext():
            warnings.simplefilter("error")
            optimizer = OURS[name](params, **given.kwargs)
            if case.error_on is cases.OptimizerErrorEnum.STEP_ERROR:
                optimizer.step()


@pytest.mark.parametrize(("amsgrad", "steps"), [(False, 2), (True, 1)])
def test_a_differentiable_step_has_pytorchs_derivatives(amsgrad, steps):
    """PyTorch's second step with amsgrad overwrites what the first one's backward needs."""

    def derivatives(optimizer_class):
        (weight,) = parameters([(4, 3)], torch.float64)
        lr = torch.tensor(0.1, dtype=torch.float64, requires_grad=True)
        gradients = [gradient_for(0, weight, step).requires_grad_() for step in range(steps)]
        stepped = weight.clone()
        optimizer = optimizer_class([stepped], lr=lr, amsgrad=amsgrad, differentiable=True)
        for gradient in gradients:
            stepped.grad = gradient
            optimizer.step()
        return torch.autograd.grad(stepped.square().sum(), [weight, lr, *gradients])

    torch.testing.assert_close(derivatives(AdamW), derivatives(torch.optim.AdamW))


def test_amsgrad_resumes_from_a_file_under_swap_and_cannot_start_later(tmp_path):
    def fresh(**options):
        params = parameters(SHAPES, torch.bfloat16)
        return AdamW(params, betas=(0.9, 0.5), maximize=True, master_weights=True, **options)

    unbroken, resumed = fresh(amsgrad=True), fresh(amsgrad=True, swap=tmp_path / "swap")
    run_steps(unbroken, range(2))
    unbroken.save_state_dict_to_file(tmp_path / "saved")
    resumed.load_state_dict_from_file(tmp_path / "saved")
    for optimizer in unbroken, resumed:
        run_steps(optimizer, [2])
    states = [optimizer.state_dict()["state"] for optimizer in (unbroken, resumed)]
    torch.testing.assert_close(*states, rtol=0, atol=0)
    with pytest.raises(ValueError, match="give amsgrad=True when you build it"):
        fresh().load_state_dict(unbroken.state_dict())
    with pytest.raises(ValueError, match='backend="auto"'):
        run_steps(fresh(backend="native"), [0])


def test_adamw_refuses_complex_parameters():
    with pytest.raises(RuntimeError, match="complex"):
        run_steps(AdamW(parameters(SHAPES, torch.complex64)), [0])
