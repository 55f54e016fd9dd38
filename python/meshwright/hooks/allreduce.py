"""The hook that compresses nothing."""

# DDP compares a hook's annotations with the real types, so no module of hooks may postpone them.
import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket

from .exchange import group_or_world


def allreduce_hook(
    process_group: dist.ProcessGroup | None, bucket: GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Averages the bucket over `process_group`, or over all ranks if that is None."""
    group = group_or_world(process_group)
    gradients = bucket.buffer()
    gradients.div_(group.size())  # Before the sum, which could overflow.
    summed: torch.futures.Future[list[torch.Tensor]]
    summed = dist.all_reduce(gradients, group=group, async_op=True).get_future()

    def result(done: torch.futures.Future[list[torch.Tensor]]) -> torch.Tensor:
        (values,) = done.value()
        return gradients if gradients.is_complex() else values  # Which would be pairs of reals.

    return summed.then(result)
