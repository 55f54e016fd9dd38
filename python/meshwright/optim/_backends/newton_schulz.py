"""The batched Newton-Schulz iteration, in PyTorch's operations."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import cast

import torch

from meshwright import _running

Normalize = Callable[[torch.Tensor], torch.Tensor]


def batch_elements(device: torch.device) -> int:
    on_host = device.type == "cpu"
    return _running.HOST_BATCH_ELEMENTS if on_host else _running.DEVICE_BATCH_ELEMENTS


def iteration_dtype(device: torch.device) -> torch.dtype:
    """bf16, except on a CPU that would have to emulate it."""
    if device.type != "cpu":
        return torch.bfloat16
    has_onednn = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    return torch.bfloat16 if has_onednn and _running.host_multiplies_bf16() else torch.float32


def norms(batch: torch.Tensor) -> torch.Tensor:
    """Of each matrix. A row at a time, since one long sum is neither accurate nor threaded."""
    rows = torch.linalg.vector_norm(batch, dim=2, keepdim=True)
    return cast(torch.Tensor, torch.linalg.vector_norm(rows, dim=1, keepdim=True))


def normalized(batch: torch.Tensor) -> torch.Tensor:
    """Each matrix scaled to norm 1, in at least fp32. Zero stays zero."""
    dtype = torch.promote_types(batch.dtype, torch.float32)
    tiny = torch.finfo(dtype).tiny
    # Dividing by the largest element first keeps the sum of squares in range.
    largest = torch.maximum(batch.amax((1, 2), keepdim=True), -batch.amin((1, 2), keepdim=True))
    batch = batch / largest.to(dtype).clamp_min_(tiny)
    return batch.div_(norms(batch).clamp_min_(tiny))


def orthogonalize(
    directions: Sequence[torch.Tensor],
    options: Sequence[_running.MuonOptions],
    normalize: Normalize = normalized,
) -> list[torch.Tensor]:
    """The updates, shape factor included. All `options` have one iteration."""
    stacks: list[torch.Tensor] = []
    by_factor = defaultdict(list)
    for direction, each in zip(directions, options, strict=True):
        whole = direction.reshape(each.stack(direction.shape))
        for stack in whole.split_with_sizes(each.split, dim=1) if each.split else [whole]:
            factor = each.shape_factor(*stack.shape[1:]) if stack.numel() else 0.0
            by_factor[factor].append(len(stacks))
            stacks.append(stack)
    for factor, indices in by_factor.items():
        updates = _in_batches([stacks[i] for i in indices], options[0], factor, normalize)
        for index, update in zip(indices, updates, strict=True):
            stacks[index] = update
    results = iter(stacks)
    return [
        _join(list(islice(results, len(each.split) or 1)), dim=1).reshape(direction.shape)
        for direction, each in zip(directions, options, strict=True)
    ]


def _in_batches(
    stacks: list[torch.Tensor], options: _running.MuonOptions, factor: float, normalize: Normalize
) -> list[torch.Tensor]:
    device, steps = stacks[0].device, options.iteration
    dtype = iteration_dtype(device)
    if factor == 0:
        return [stack.new_zeros(stack.shape, dtype=dtype) for stack in stacks]
    shapes = [(len(stack), stack.shape[1], stack.shape[2]) for stack in stacks]
    results: list[list[torch.Tensor]] = [[] for _ in stacks]
    for members in _running.plan_batches(shapes, batch_elements(device)):
        pieces = [stacks[i][first : first + count] for i, first, count in members]
        batch = normalize(_join(pieces, dim=0).contiguous()).to(dtype)
        batch = iterate(batch, steps, options.steps_per_segment(*batch.shape[1:]), factor)
        pieces = list(batch.split_with_sizes([count for _, _, count in members]))
        for (i, _, _), piece in zip(members, pieces, strict=True):
            results[i].append(piece)
    return [_join(pieces, dim=0) for pieces in results]


def _join(tensors: list[torch.Tensor], dim: int) -> torch.Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, dim)


def iterate(
    batch: torch.Tensor, steps: Sequence[Sequence[float]], length: int, factor: float = 1
) -> torch.Tensor:
    """Iterates on normalised matrices, with a restart after every `length` steps.

    The last product applies `factor`, which costs neither a pass nor a rounding.
    """
    wide = batch.shape[1] <= batch.shape[2]
    with _without_autocast(batch.device.type):
        for first in range(0, len(steps), length):
            gram = torch.bmm(batch, batch.mT) if wide else torch.bmm(batch.mT, batch)
            shift, rest = _segment_factor(gram, steps[first : first + length])
            left, right = (rest, batch) if wide else (batch, rest.mT)
            scale = factor if first + length >= len(steps) else 1
            batch = torch.baddbmm(batch, left, right, beta=shift * scale, alpha=scale)
    return batch if steps else batch * factor


def _without_autocast(device: str) -> AbstractContextManager[object]:
    available = torch.amp.autocast_mode.is_autocast_available(device)
    return torch.autocast(device, enabled=False) if available else nullcontext()


def _segment_factor(
    gram: torch.Tensor, steps: Sequence[Sequence[float]]
) -> tuple[float, torch.Tensor]:
    """The matrix that carries X through one or two steps, as a multiple of I and the rest."""
    a, b, c = steps[0]
    first = _quadratic(gram, b, c)
    if len(steps) == 1:
        return a, first
    gram = torch.baddbmm(gram, first, gram, beta=a)
    gram = torch.baddbmm(gram, gram, first, beta=a)
    # Keeping I apart through two steps would leave a small factor as the difference of two
    # matrices a dozen times larger, and in bf16 that can diverge.
    first.diagonal(dim1=1, dim2=2).add_(a)
    a, b, c = steps[1]
    return 0, torch.baddbmm(first, _quadratic(gram, b, c), first, beta=a)


def _quadratic(gram: torch.Tensor, b: float, c: float) -> torch.Tensor:
    # Given an alpha of 0, PyTorch's oneDNN path returns without applying beta.
    return gram * b if c == 0 else torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
