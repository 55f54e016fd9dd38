"""Keeps master weights and weights in agreement across a save and a load."""

from collections.abc import Collection, Mapping, Sequence

import torch
import torch.distributed as dist

from meshwright.optim._sharding.carriers import carrier
from meshwright.optim._sharding.local_tensors import is_dtensor, local_part
from meshwright.optim._sharding.shard_indices import own_coordinate, shard_at
from meshwright.optim._state.holder import StateHolder
from meshwright.optim._state.spec import MASTER, Keeps, Slot, State


def refreshed_state(param: torch.Tensor, holder: StateHolder) -> State:
    """The state of `param`, whose master has taken over what others have changed in the weight.

    A step does the same. Without it, loading a save would undo the change.
    """
    state = holder.states[param]
    if MASTER not in state:
        return state
    weight = local_part(param)
    with holder.resident([state[MASTER]], to_write=False):
        master = state[MASTER].to(weight.device)
        rounded = master.to(weight.dtype)
        if _are_equal(rounded, weight):
            return state
        refreshed = torch.where(rounded == weight, master, weight)
        if holder.guard.is_borrowed:  # A write would reach the process that is training.
            return {**state, MASTER: refreshed}
        state[MASTER].copy_(refreshed)
    return state


def scale_weight(
    param: torch.Tensor, factors: torch.Tensor, master: torch.Tensor | None = None
) -> None:
    """Multiplies by `factors`, which broadcast to the global shape, and rounds once."""
    weight = local_part(param)
    held = shard_at(param, own_coordinate(param.device_mesh)).selection if is_dtensor(param) else ()
    for dim, index in enumerate(held):
        if factors.shape[dim] > 1:
            factors = factors[(slice(None),) * dim + (index,)]
    precise = weight if master is None else master
    precise.copy_(precise * factors.to(precise.device))
    if master is not None:
        weight.copy_(master)
    torch.autograd.graph.increment_version(param)


def share_weights(
    slots: Sequence[Slot], written: Mapping[int, Collection[int]], group: dist.ProcessGroup
) -> None:
    """Broadcasts the weights that their owners wrote. `written` has slot numbers by rank."""
    for rank in dist.get_process_group_ranks(group):
        for slot in (slots[number] for number in written.get(rank, ())):
            weight = local_part(slot.param)
            if slot.spec.keeps is not Keeps.LOCAL and weight.numel():
                dense = weight.to(carrier(group, weight.device)).contiguous()
                dist.broadcast(dense, rank, group)
                weight.copy_(dense)


def _are_equal(left: torch.Tensor, right: torch.Tensor) -> bool:
    """Compares eight bytes at a time where it can, which is several times quicker."""
    tensors = left, right
    if all(t.is_contiguous() and t.nbytes % 8 == 0 and t.storage_offset() == 0 for t in tensors):
        left, right = (tensor.view(-1).view(torch.int64) for tensor in tensors)
    return torch.equal(left, right)
