"""The decisions of a step that all ranks must share."""

import zlib
from collections.abc import Sequence

import torch
import torch.distributed as dist

from meshwright.optim._sharding.carriers import carrier

_DIFFERENT_PARAMETERS = (
    "the ranks differ over which parameters have gradients; give the optimizer the same "
    "parameters on each, and the process_group over which gradients are averaged"
)


def all_finite(
    flags: Sequence[torch.Tensor],
    params: Sequence[torch.Tensor],
    groups: Sequence[dist.ProcessGroup],
) -> bool:
    """Whether `flags` are true on every rank that `groups` reach. Reads from a device once."""
    finite = _all(flags, params[0].device)
    if not groups:
        return bool(finite)
    everywhere, least, negated_most = _vote(finite, params, groups).tolist()
    if least != -negated_most:
        raise RuntimeError(_DIFFERENT_PARAMETERS)
    return bool(everywhere)


def all_finite_on_device(
    flags: Sequence[torch.Tensor],
    params: Sequence[torch.Tensor],
    groups: Sequence[dist.ProcessGroup],
) -> torch.Tensor:
    """The same as a boolean scalar, which is never read."""
    finite = _all(flags, params[0].device)
    if not groups:
        return finite
    everywhere, least, negated_most = _vote(finite, params, groups).unbind()
    torch._assert_async(least == -negated_most, _DIFFERENT_PARAMETERS)
    return everywhere != 0


def unanimous(agrees: bool, device: torch.device, groups: Sequence[dist.ProcessGroup]) -> bool:
    if not groups:
        return agrees
    return bool(_least(torch.full((1,), agrees, dtype=torch.int32, device=device), groups))


def _all(flags: Sequence[torch.Tensor], device: torch.device) -> torch.Tensor:
    finite = flags[0].to(device) if flags else torch.ones((), dtype=torch.bool, device=device)
    for flag in flags[1:]:
        finite = finite & flag.to(device)
    return finite


def _vote(
    finite: torch.Tensor, params: Sequence[torch.Tensor], groups: Sequence[dist.ProcessGroup]
) -> torch.Tensor:
    # Ranks that differ over which parameters have gradients would wait for each other for ever.
    pattern = zlib.crc32(bytes(param.grad is None for param in params)) >> 1
    # Filled on the device, since a CUDA graph cannot copy from unpinned memory.
    votes = finite.new_full((3,), pattern, dtype=torch.int32)
    votes[0].copy_(finite)
    votes[2].neg_()
    return _least(votes, groups)


def _least(votes: torch.Tensor, groups: Sequence[dist.ProcessGroup]) -> torch.Tensor:
    for group in groups:
        votes = votes.to(carrier(group, votes.device))
        dist.all_reduce(votes, dist.ReduceOp.MIN, group=group)
    return votes
