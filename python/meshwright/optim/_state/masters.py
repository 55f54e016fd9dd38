"""Keeps master weights and weights in agreement across a save and a load."""

from collections.abc import Collection, Mapping, Sequence

import torch
import torch.distributed as dist

from meshwright.optim._sharding.local_tensors import local_part
from meshwright.optim._state.spec import MASTER, Keeps, Slot, State


def refresh_master(param: torch.Tensor, state: State) -> None:
    """Takes over the elements of the weight that something other than a step has changed.

    A step does the same. Without it, loading a save would undo the change.
    """
    if MASTER not in state:
        return
    weight = local_part(param)
    master = state[MASTER].to(weight.device)
    rounded = master.to(weight.dtype)
    if not _are_equal(rounded, weight):
        state[MASTER].copy_(torch.where(rounded == weight, master, weight))


def share_weights(
    slots: Sequence[Slot], written: Mapping[int, Collection[int]], group: dist.ProcessGroup
) -> None:
    """Broadcasts the weights that their owners wrote. `written` has slot numbers by rank."""
    for rank in dist.get_process_group_ranks(group):
        for slot in (slots[number] for number in written.get(rank, ())):
            weight = local_part(slot.param)
            if slot.spec.keeps is not Keeps.LOCAL and weight.numel():
                dense = weight.contiguous()
                dist.broadcast(dense, rank, group)
                weight.copy_(dense)


def _are_equal(left: torch.Tensor, right: torch.Tensor) -> bool:
    """Compares eight bytes at a time where it can, which is several times quicker."""
    tensors = left, right
    if all(t.is_contiguous() and t.nbytes % 8 == 0 and t.storage_offset() == 0 for t in tensors):
        left, right = (tensor.view(-1).view(torch.int64) for tensor in tensors)
    return torch.equal(left, right)
