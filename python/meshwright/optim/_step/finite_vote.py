"""The one decision of a step that all ranks must share: whether to take it."""

import zlib
from collections.abc import Sequence

import torch
import torch.distributed as dist


def all_finite(
    flags: Sequence[torch.Tensor],
    params: Sequence[torch.Tensor],
    groups: Sequence[dist.ProcessGroup],
) -> bool:
    """Whether `flags` are true on every rank that `groups` reach. Reads from a device once."""
    device = params[0].device
    finite = torch.ones((), dtype=torch.bool, device=device)
    for flag in flags:
        finite &= flag.to(device)
    if not groups:
        return bool(finite)
    # Ranks that differ over which parameters have gradients would wait for each other for ever.
    pattern = zlib.crc32(bytes(param.grad is None for param in params)) >> 1
    votes = torch.tensor([1, pattern, -pattern], dtype=torch.int32, device=device)
    votes[0] = finite
    for group in groups:
        dist.all_reduce(votes, dist.ReduceOp.MIN, group=group)
    everywhere, least, negated_most = votes.tolist()
    if least != -negated_most:
        raise RuntimeError(
            "the ranks differ over which parameters have gradients; give the optimizer the same "
            "parameters on each, and the process_group over which gradients are averaged"
        )
    return bool(everywhere)
