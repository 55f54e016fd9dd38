"""Lays tensors end to end along their first dimension, so that one operation serves them all."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from meshwright.optim._backends.interface import Part
from meshwright.optim._step.settings import MuonSettings


def joinable(part: Part[Any]) -> list[list[int]]:
    """The indices of parameters that can be joined, and that have one learning rate."""
    first_compared = 0 if isinstance(part.settings, MuonSettings) else 1
    alike = defaultdict(list)
    for index, (weight, ratio) in enumerate(zip(part.weights, part.lr_ratios, strict=True)):
        alike[weight.shape[first_compared:] if weight.ndim else index, ratio].append(index)
    return list(alike.values())


def join(tensors: Sequence[torch.Tensor], dim: int = 0) -> torch.Tensor:
    """A single tensor is not copied."""
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors), dim)


def cut(joined: torch.Tensor, like: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    if len(like) == 1:
        return [joined]
    return list(joined.split_with_sizes([tensor.shape[0] for tensor in like]))


def joined_copy(
    tensors: Sequence[torch.Tensor], dtype: torch.dtype
) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """A dense copy in `dtype`, and its pieces."""
    first = tensors[0]
    if len(tensors) == 1:
        joined = first.to(dtype, copy=True, memory_format=torch.contiguous_format)
        return joined, [joined]
    rows = sum(tensor.shape[0] for tensor in tensors)
    joined = first.new_empty((rows, *first.shape[1:]), dtype=dtype)
    pieces = cut(joined, tensors)
    torch._foreach_copy_(pieces, list(tensors))
    return joined, pieces
