"""What updates in PyTorch's operations share: the rate, and weights that round once a step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from meshwright._dtypes import at_least_fp32
from meshwright.optim._backends.interface import Part
from meshwright.optim._backends.joined import cut, join, joined_copy


def rate_of(part: Part[Any], lr: float) -> float | torch.Tensor:
    rate = lr * part.lr_ratios[0]
    return rate if part.lr is None else rate * part.lr


def decay_cautiously(
    values: torch.Tensor, update: torch.Tensor, share: float | torch.Tensor
) -> None:
    """Decays only the elements that the update, which is subtracted, does not push outwards."""
    values.sub_((values * update).ge_(0).mul_(values).mul_(share))


@contextmanager
def precise_weights(part: Part[Any]) -> Iterator[tuple[torch.Tensor, list[torch.Tensor]]]:
    """The masters, or else the weights in at least fp32, so that a step rounds once.

    It is given joined and one by one, and stored afterwards if the step is taken.
    """
    weights, masters = part.weights, part.masters()
    if masters:
        rounded, joined = join(weights), join(masters)
        # A weight that its master no longer rounds to has been written by someone else.
        torch.where(joined.to(rounded.dtype) == rounded, joined, rounded, out=joined)
        values = cut(joined, weights)
    else:
        joined, values = joined_copy(weights, at_least_fp32(weights[0].dtype))
    before = None if part.taken is None else joined.clone()
    yield joined, values
    if part.taken is not None and before is not None:
        joined.copy_(torch.where(part.taken, joined, before))
    if len(masters) > 1:  # A single one was not copied.
        torch._foreach_copy_(masters, values)
    torch._foreach_copy_(weights, values)
