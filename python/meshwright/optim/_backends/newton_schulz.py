"""The batched Newton-Schulz iteration, in PyTorch's operations."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import cast

import torch

from meshwright import _running
from meshwright._dtypes import at_least_fp32
from meshwright.optim._backends.joined import cut, join

Normalize = Callable[[torch.Tensor, torch.dtype], torch.Tensor]


def batch_elements(device: torch.device) -> int:
    on_host = device.type == "cpu"
    return _running.HOST_BATCH_ELEMENTS if on_host else _running.DEVICE_BATCH_ELEMENTS


def iteration_dtype(device: torch.device) -> torch.dtype:
    """bf16, except on a CPU that would have to emulate it."""
    if device.type != "cpu":
        return torch.bfloat16
    has_onednn = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    return torch.bfloat16 if has_onednn and _running.host_multiplies_bf16() else torch.float32


def norms(batch: torch.Tensor, order: float = 2) -> torch.Tensor:
    """Of each matrix. On a CPU a row at a time: one long sum is neither accurate nor threaded."""
    if batch.device.type == "cpu":
        batch = torch.linalg.vector_norm(batch, order, dim=2, keepdim=True)
    return cast(torch.Tensor, torch.linalg.vector_norm(batch, order, dim=(1, 2), keepdim=True))


def _largest(batch: torch.Tensor) -> torch.Tensor:
    if batch.device.type != "cpu":
        return norms(batch, math.inf)
    # A CPU's infinity norm is not vectorised.
    return torch.maximum(batch.amax((1, 2), keepdim=True), -batch.amin((1, 2), keepdim=True))


def normalized(batch: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Each matrix scaled to norm 1 in at least fp32, and then rounded. Zero stays zero."""
    precise = at_least_fp32(batch.dtype)
    tiny = torch.finfo(precise).tiny
    # Dividing by the largest element first keeps the sum of squares in range.
    batch = batch / _largest(batch).to(precise).clamp_min_(tiny)
    result = batch if dtype == precise else torch.empty_like(batch, dtype=dtype)
    return torch.div(batch, norms(batch).clamp_min_(tiny), out=result)


def orthogonalize(
    directions: Sequence[torch.Tensor],
    options: Sequence[_running.MuonOptions],
    normalize: Normalize = normalized,
) -> list[torch.Tensor]:
    """The updates, shape factor included. All `options` have one iteration."""
    stacks = [d.reshape(each.stack(d.shape)) for d, each in zip(directions, options, strict=True)]
    updates = orthogonalize_stacks(stacks, options, normalize)
    return [update.reshape(d.shape) for update, d in zip(updates, directions, strict=True)]


def orthogonalize_stacks(
    wholes: Sequence[torch.Tensor],
    options: Sequence[_running.MuonOptions],
    normalize: Normalize = normalized,
) -> list[torch.Tensor]:
    """The same for stacks of matrices that are yet to be split."""
    stacks: list[torch.Tensor] = []
    by_factor = defaultdict(list)
    for whole, each in zip(wholes, options, strict=True):
        for stack in whole.split_with_sizes(each.split, dim=1) if each.split else [whole]:
            factor = each.shape_factor(*stack.shape[1:]) if stack.numel() else 0.0
            by_factor[factor].append(len(stacks))
            stacks.append(stack)
    for factor, indices in by_factor.items():
        updates = _in_batches([stacks[i] for i in indices], options[0], factor, normalize)
        for index, update in zip(indices, updates, strict=True):
            stacks[index] = update
    results = iter(stacks)
    return [join(list(islice(results, len(each.split) or 1)), dim=1) for each in options]


def _in_batches(
    stacks: list[torch.Tensor], options: _running.MuonOptions, factor: float, normalize: Normalize
) -> list[torch.Tensor]:
    device = stacks[0].device
    dtype = iteration_dtype(device)
    if factor == 0:
        return [stack.new_zeros(stack.shape, dtype=dtype) for stack in stacks]
    rounding = _running.Rounding.fp32 if dtype == torch.float32 else _running.Rounding.bf16
    shapes = [(len(stack), stack.shape[1], stack.shape[2]) for stack in stacks]
    results: list[list[torch.Tensor]] = [[] for _ in stacks]
    for members in _running.plan_batches(shapes, batch_elements(device)):
        pieces = [
            stacks[i] if count == len(stacks[i]) else stacks[i][first : first + count]
            for i, first, count in members
        ]
        batch = normalize(join(pieces).contiguous(), dtype)
        lengths = options.segments(*batch.shape[1:], triangles=False, rounding=rounding)
        batch = iterate(batch, options.iteration, lengths, factor)
        for (i, _, _), piece in zip(members, cut(batch, pieces), strict=True):
            results[i].append(piece)
    return [join(pieces) for pieces in results]


def iterate(
    batch: torch.Tensor, steps: Sequence[Sequence[float]], lengths: Sequence[int], factor: float = 1
) -> torch.Tensor:
    """Iterates on normalised matrices, with a restart after each of `lengths` steps.

    The last GEMM applies `factor`, which costs neither a pass nor a rounding.
    """
    wide, remaining = batch.shape[1] <= batch.shape[2], iter(steps)
    with _without_autocast(batch.device.type):
        for number, length in enumerate(lengths, 1):
            gram = torch.bmm(batch, batch.mT) if wide else torch.bmm(batch.mT, batch)
            shift, rest = _segment_factor(gram, list(islice(remaining, length)))
            left, right = (rest, batch) if wide else (batch, rest.mT)
            scale = factor if number == len(lengths) else 1
            batch = torch.baddbmm(batch, left, right, beta=shift * scale, alpha=scale)
    return batch if steps else batch * factor


def _without_autocast(device: str) -> AbstractContextManager[object]:
    available = torch.amp.autocast_mode.is_autocast_available(device)
    return torch.autocast(device, enabled=False) if available else nullcontext()


def _segment_factor(
    gram: torch.Tensor, steps: Sequence[Sequence[float]]
) -> tuple[float, torch.Tensor]:
    """The matrix that carries X through `steps`, as a multiple of I and the rest."""
    a, b, c = steps[0]
    factor = rest = _quadratic(gram, b, c)
    shift = a
    for next_a, b, c in steps[1:]:
        gram = torch.baddbmm(gram, rest, gram, beta=a)
        gram = torch.baddbmm(gram, gram, rest, beta=a)
        if shift:
            # Keeping I apart through two steps would leave a small factor as the difference of two
            # matrices a dozen times larger, and in bf16 that can diverge.
            factor.diagonal(dim1=1, dim2=2).add_(shift)
        a, rest, shift = next_a, _quadratic(gram, b, c), 0
        factor = torch.baddbmm(factor, rest, factor, beta=a)
    return shift, factor


def _quadratic(gram: torch.Tensor, b: float, c: float) -> torch.Tensor:
    # Given an alpha of 0, PyTorch's oneDNN path returns without applying beta.
    return gram * b if c == 0 else torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
