"""Relates the state on this rank to the whole tensor that a checkpoint speaks of."""

import dataclasses

import torch
import torch.distributed as dist

from meshwright import _running
from meshwright._dtypes import dtype_name
from meshwright.optim._sharding.carriers import carrier
from meshwright.optim._sharding.local_tensors import is_dtensor, local_part
from meshwright.optim._sharding.shard_indices import own_coordinate, shard_at
from meshwright.optim._state.spec import STEP, Slot


def state_infos(slot: Slot, dtypes: dict[str, torch.dtype]) -> dict[str, _running.TensorInfo]:
    """This rank's part of the state of a parameter, as a file names it."""
    infos = {}
    for key, dtype in dtypes.items():
        like = slot.spec.like(slot.param, key)
        shape, piece = ([], []) if key == STEP else (list(like.shape), local_runs(like))
        name = f"state.{slot.number}.{key}"
        infos[key] = _running.TensorInfo(name, dtype_name(dtype), shape, piece)
    return infos


def local_runs(param: torch.Tensor) -> list[list[tuple[int, int]]]:
    """For each dimension, the local indices as (start, length) pairs; [] for a plain tensor."""
    return [_runs_of(index) for index in _local_index(param)]


def cut_like(whole: torch.Tensor, param: torch.Tensor) -> torch.Tensor:
    """The elements of a plain tensor of the global shape that this rank holds of `param`."""
    for dim, index in enumerate(_local_index(param)):
        whole = whole[(slice(None),) * dim + (index,)]
    return whole


def assembled(tensor: torch.Tensor) -> torch.Tensor:
    """The whole of a DTensor, on every rank of its mesh. A plain tensor is returned as it is."""
    if not is_dtensor(tensor):
        return tensor
    if all(getattr(how, "split_factor", 1) == 1 for how in tensor.placements):
        return tensor.full_tensor()
    # In PyTorch 2.9, full_tensor() silently misplaces rows that FSDP2 over TP has cut unevenly.
    local = local_part(tensor)
    whole = local.new_full(tensor.shape, -0.0)  # Adding it changes no bit, not even of a zero.
    if is_first_replica(tensor):
        whole[_local_index(tensor)] = local
    for group in tensor.device_mesh.get_all_groups():
        whole = whole.to(carrier(group, whole.device))
        dist.all_reduce(whole, group=group)
    return whole.to(local.device)


def place_like(local: torch.Tensor, param: torch.Tensor) -> torch.Tensor:
    """`local` itself, wrapped as a DTensor if `param` is one."""
    if not is_dtensor(param):
        return local
    from torch.distributed.tensor import DTensor

    # DTensor.from_local would copy a mirror to the device of the mesh.
    assert param._spec.tensor_meta is not None
    meta = param._spec.tensor_meta._replace(dtype=local.dtype)
    return DTensor(local, dataclasses.replace(param._spec, tensor_meta=meta), requires_grad=False)


def is_first_replica(param: torch.Tensor) -> bool:
    """False if an earlier rank of a DTensor's mesh holds the same elements."""
    if not is_dtensor(param):
        return True
    places = zip(param.placements, own_coordinate(param.device_mesh), strict=True)
    return not any(how.is_replicate() and rank > 0 for how, rank in places)


def _local_index(param: torch.Tensor) -> tuple[slice | torch.Tensor, ...]:
    if not is_dtensor(param):
        return ()
    index, shape = shard_at(param, own_coordinate(param.device_mesh))
    if shape != local_part(param).shape:
        raise ValueError(
            f"a DTensor of shape {tuple(param.shape)} with placements {param.placements} must have "
            f"the local shape {shape} here, but has {tuple(local_part(param).shape)}; shard it "
            "with distribute_tensor, parallelize_module or fully_shard"
        )
    return index


def _runs_of(index: slice | torch.Tensor) -> list[tuple[int, int]]:
    if isinstance(index, slice):
        return [(index.start, index.stop - index.start)]
    # Within a run, an index is ahead of its position by a constant.
    leads = index - torch.arange(len(index), device=index.device)
    _, lengths = torch.unique_consecutive(leads, return_counts=True)
    starts = index[lengths.cumsum(0) - lengths]
    return list(zip(starts.tolist(), lengths.tolist(), strict=True))
