"""Tries every kind of kernel on a device, against the tensor back end."""

import math
from typing import Any

import torch

from meshwright import _running
from meshwright.optim._backends.interface import Backend, Part
from meshwright.optim._backends.tensor import TensorBackend
from meshwright.optim._backends.triton.backend import TritonBackend
from meshwright.optim._state.spec import EXP_AVG, EXP_AVG_SQ, MASTER, MOMENTUM, STEP
from meshwright.optim._step.settings import MuonSettings, Settings

# Both sizes of the kernel on chip, and both of the tiles. One is ragged, and two are turned.
_MATRICES = [(30, 50), (128, 96), (80, 144), (272, 320), (320, 272)]
_VECTORS = [(8200,), (3,)]
# The tensor back end's own error in bf16 is 0.02. A kernel that misses one tile is off by far more.
_ITERATION_TOLERANCE = 0.06
# Whatever the iteration does not reach differs by a few roundings in fp32, or one in 16 bits.
_PASS_TOLERANCE = 1e-4


def compare_with_tensor_backend(device: torch.device, dtype: torch.dtype) -> None:
    """Raises if a kernel does not compile, or gives another result."""
    muon = _running.MuonOptions(
        lr=1,
        weight_decay=0.5,  # Enough to show beside the iteration's rounding.
        momentum=0.9,
        nesterov=True,
        coefficients="simple",
        steps=5,
        scale="original",
        extra_scale_factor=1,
        split=[],
        flatten=False,
    )
    adamw = _running.AdamWOptions(lr=0.1, beta1=0.9, beta2=0.99, eps=1e-8, weight_decay=0.1)
    cases = [
        (MuonSettings(muon, None), _MATRICES, [MOMENTUM]),
        (adamw, _VECTORS, [EXP_AVG, EXP_AVG_SQ]),
    ]
    for case in cases:
        kernels = TritonBackend()
        actual, expected = (_stepped(b, *case, device, dtype) for b in (kernels, TensorBackend()))
        for name, ours, theirs in (
            ("weight", actual.weights, expected.weights),
            *((key, actual.state(key), expected.state(key)) for key in actual.states[0]),
        ):
            tolerance = max(_PASS_TOLERANCE, torch.finfo(ours[0].dtype).eps)
            if isinstance(actual.settings, MuonSettings) and name in ("weight", MASTER):
                tolerance = _ITERATION_TOLERANCE
            _require_close(name, ours, theirs, tolerance)
        passes = all(kernels.finite([actual]))
        actual.gradients[0].view(-1)[1] = math.inf
        if not passes or all(kernels.finite([actual])):
            raise ArithmeticError("the scan for infinities is wrong")


def _stepped(
    backend: Backend,
    settings: Any,
    shapes: Any,
    keys: list[str],
    device: torch.device,
    dtype: torch.dtype,
) -> Part[Settings]:
    generator = torch.Generator().manual_seed(0)

    def draw(scale: float, dtype: torch.dtype) -> list[torch.Tensor]:
        drawn = (
            torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
            for shape in shapes
        )
        return [(scale * values).to(device, dtype) for values in drawn]

    weights = draw(0.02, dtype)
    part = Part(settings, weights, weights, draw(1, dtype), [1.0] * len(shapes))
    part.states = [{STEP: torch.ones((), dtype=torch.float32, device="cpu")} for _ in shapes]
    for key in keys:
        for state, values in zip(part.states, draw(0.1, torch.float32), strict=True):
            state[key] = values.abs() if key == EXP_AVG_SQ else values
    if dtype != torch.float32:
        for state, weight in zip(part.states, weights, strict=True):
            state[MASTER] = weight.float()
    backend.update([[part]])
    return part


def _require_close(
    name: str, actual: list[torch.Tensor], expected: list[torch.Tensor], tolerance: float
) -> None:
    for ours, theirs in zip(actual, expected, strict=True):
        error = float((ours.float() - theirs.float()).norm() / theirs.float().norm())
        if not error < tolerance:
            raise ArithmeticError(
                f"a {name} of shape {tuple(ours.shape)} differs from the tensor back end's by "
                f"{error:.2g} of its norm"
            )
