"""The iteration against float64 and against torch.optim.Muon, and training with it."""

import functools
import statistics

import pytest
import torch

from meshwright.optim import Muon
from meshwright.optim._backends import newton_schulz
from meshwright.optim._step.settings import muon_settings
from muon_support import (
    ROUNDING,
    each_backend,
    error,
    expected_update,
    interpreted,
    needs_gpu,
    orthogonalize,
    parameters,
    random,
    update_of,
)
from tiny_transformer import train
from torch_release import needs_torch_muon

UNSCALED = {"momentum": 0, "nesterov": False, "weight_decay": 0}
BOUND = 1.2024  # The most that five default steps make of any singular value up to 1.


def with_spectrum(shape, values, seed):
    left = torch.linalg.qr(random(shape[0], len(values), seed=seed)).Q
    right = torch.linalg.qr(random(shape[1], len(values), seed=seed + 100)).Q
    return left * values @ right.T


@functools.cache
def gradients():
    """By kind, and all wide, so that the shape factor is 1."""
    shapes = list(enumerate([(32, 32), (24, 96), (48, 128), (40, 200), (128, 200)]))
    model, _ = train(Muon, seed=0, steps=10)
    return {
        "gaussian": [random(*shape, seed=i) for i, shape in shapes],
        "power law": [with_spectrum(s, 1 / torch.arange(1, s[0] + 1), i) for i, s in shapes],
        "rank 1": [with_spectrum(shape, torch.ones(1), i) for i, shape in shapes],
        "rank 8": [with_spectrum(shape, torch.ones(8), i) for i, shape in shapes],
        "real": [p.grad.T if len(p) > p.shape[1] else p.grad for p in model.matrices()],
    }


@functools.cache
def errors_of_pytorch(kind):
    matrices = gradients()[kind]
    return [error(update_of(torch.optim.Muon, g, **UNSCALED), orthogonalize(g)) for g in matrices]


ON_AN_ACCELERATOR = pytest.param("tensor on an accelerator", marks=pytest.mark.accelerator)
ON_A_GPU = pytest.param("triton on an accelerator", marks=[pytest.mark.accelerator, needs_gpu])
INTERPRETED = pytest.param("triton", marks=[interpreted, pytest.mark.run_all])


@pytest.mark.parametrize(
    "variant", ["native", "tensor", "tensor in bf16", INTERPRETED, ON_AN_ACCELERATOR, ON_A_GPU]
)
@needs_torch_muon
def test_bounded_and_no_less_accurate_than_pytorch(variant, monkeypatch):
    kinds, backend = gradients(), variant.split()[0]
    device = torch.accelerator.current_accelerator() if "accelerator" in variant else "cpu"
    if variant == "tensor in bf16":  # As on an accelerator.
        monkeypatch.setattr(newton_schulz, "iteration_dtype", lambda device: torch.bfloat16)
    ours, theirs = [], []
    for kind, matrices in kinds.items():
        theirs += errors_of_pytorch(kind)
        for gradient in matrices:
            update = update_of(Muon, gradient.to(device), backend=backend, **UNSCALED).cpu()
            assert torch.linalg.matrix_norm(update, 2) < BOUND + 0.05, kind
            ours.append(error(update, orthogonalize(gradient)))
        medians = (statistics.median(each[-len(matrices) :]) for each in (ours, theirs))
        print("{}, {}: {:.1e}, and PyTorch {:.1e}".format(variant, kind, *medians))
    assert statistics.median(ours) <= statistics.median(theirs)


@pytest.mark.parametrize(("name", "bound"), [("simple", BOUND), ("quintic", 1.146)])
def test_the_tensor_gram_form_stays_bounded_in_bf16(name, bound):
    """Small matrices whose rows differ in size give the factor its widest range."""
    defaults = Muon(parameters([(2, 2)]), ns_coefficients=name).defaults
    steps = muon_settings(defaults).options.iteration
    for rows in 2, 5, 12:
        stack = random(500, rows, 3 * rows) * (2 * random(500, rows, 1, seed=1)).exp()
        updates = newton_schulz.iterate(
            newton_schulz.normalized(stack, torch.bfloat16), steps, [2, 2, 1]
        )
        assert torch.linalg.matrix_norm(updates.float(), 2).max() < bound + 0.05


@pytest.mark.parametrize("name", ["simple", "quintic", "polar_express"])
def test_the_tensor_gram_form_needs_no_restart_in_fp32(name):
    steps = muon_settings(
        Muon(parameters([(2, 2)]), ns_coefficients=name).defaults
    ).options.iteration
    for rank in 1, 2, 24:
        stack = (
            random(20, 24, rank) * torch.arange(1.0, rank + 1) ** -3 @ random(20, rank, 73, seed=1)
        )
        exact, ours, plain = (
            newton_schulz.iterate(newton_schulz.normalized(stack.double(), dtype), steps, lengths)
            for dtype, lengths in (
                (torch.float64, [1] * 5),
                (torch.float32, [5]),
                (torch.bfloat16, [1] * 5),
            )
        )
        print(name, rank, max(map(error, ours, exact)), max(map(error, plain, exact)))
        assert max(map(error, ours, exact)) < max(map(error, plain, exact)) / 16


@each_backend
@pytest.mark.parametrize("shape", [(128, 300), (300, 128)])
def test_the_gram_form_matches_float64(backend, shape):
    gradient = random(*shape)
    assert error(update_of(Muon, gradient, backend=backend), expected_update(gradient)) < ROUNDING


@functools.cache
def final_loss(muon_class, seed):
    return statistics.mean(train(muon_class, seed, steps=150)[1][-30:])


@pytest.mark.run_all
@each_backend
@needs_torch_muon
def test_a_small_transformer_reaches_pytorchs_loss(backend):
    ours = [final_loss(functools.partial(Muon, backend=backend), seed) for seed in range(3)]
    theirs = [final_loss(torch.optim.Muon, seed) for seed in range(3)]
    assert max(theirs) < 2.5  # From 4.85, so the comparison is of models that have learned.
    assert statistics.mean(ours) < 1.01 * statistics.mean(theirs)
