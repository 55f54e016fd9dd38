"""Which elements of a DTensor lie on each rank of its mesh."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import torch

from meshwright.optim._sharding.local_tensors import local_part

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import DTensor

Coordinate = tuple[int, ...]


class Shard(NamedTuple):
    selection: tuple[slice | torch.Tensor, ...]  # Of the global tensor.
    shape: tuple[int, ...]


class _Cut(NamedTuple):
    """One placement's choice along a dimension of the tensor."""

    ranks: int
    rank: int
    interleaved: int  # Above 1 for _StridedShard, which cuts each of this many pieces.


def own_coordinate(mesh: "DeviceMesh") -> Coordinate:
    """By rank within each group, as collectives go; get_coordinate() can differ from that."""
    return tuple(mesh.get_local_rank(dim) for dim in range(mesh.ndim))


def shard_at(tensor: "DTensor", coordinate: Coordinate) -> Shard:
    cuts: list[list[_Cut]] = [[] for _ in tensor.shape]
    for how, ranks, rank in zip(
        tensor.placements, tensor.device_mesh.shape, coordinate, strict=True
    ):
        # is_shard() is false for the _StridedShard of FSDP2 over tensor parallelism.
        if (dim := getattr(how, "dim", None)) is not None:
            cuts[dim].append(_Cut(ranks, rank, getattr(how, "split_factor", 1)))
    kept = [_kept(size, tuple(along)) for size, along in zip(tensor.shape, cuts, strict=True)]
    return Shard(tuple(index for index, _ in kept), tuple(count for _, count in kept))


def held_indices(tensor: "DTensor") -> list[Sequence[int]]:
    """For each dimension, the indices that lie on this rank, which rise."""
    selection = shard_at(tensor, own_coordinate(tensor.device_mesh)).selection
    return [range(i.start, i.stop) if isinstance(i, slice) else i.tolist() for i in selection]


def require_known_layout(tensor: "DTensor") -> None:
    shard = shard_at(tensor, own_coordinate(tensor.device_mesh))
    scattered = sum(isinstance(index, torch.Tensor) for index in shard.selection)
    partial = any(how.is_partial() for how in tensor.placements)
    if partial or scattered > 1 or shard.shape != local_part(tensor).shape:
        raise ValueError(
            f"Muon cannot assemble a DTensor of shape {tuple(tensor.shape)} with placements "
            f"{tensor.placements} from a local shape of {tuple(local_part(tensor).shape)}; "
            "shard it with distribute_tensor, parallelize_module or fully_shard, on a mesh whose "
            "ranks are in the order of its process groups"
        )


def holds_whole_experts(tensor: "DTensor") -> bool:
    """Whether a stack is cut only between its matrices, which then need not travel."""
    dims = {getattr(how, "dim", None) for how in tensor.placements}
    return tensor.ndim == 3 and dims - {None} == {0}


def local_gradient(param: "DTensor") -> torch.Tensor:
    """Laid out as the parameter is: under sequence parallelism it may still be a partial sum."""
    gradient = cast("DTensor", param.grad)
    if gradient.placements != param.placements:
        gradient = gradient.redistribute(placements=param.placements)
        return local_part(gradient).clone()  # Waits for the collective, and is a plain tensor.
    return local_part(gradient)


@functools.lru_cache(maxsize=1 << 14)
def _kept(size: int, cuts: tuple[_Cut, ...]) -> tuple[slice | torch.Tensor, int]:
    """The indices that `cuts` leave of a dimension, as a slice if they are adjacent."""
    indices = torch.arange(size, device="cpu")
    for ranks, rank, interleaved in cuts:
        pieces = [_chunk(indices, interleaved, piece) for piece in range(interleaved)]
        indices = torch.cat([_chunk(piece, ranks, rank) for piece in pieces])
    count = len(indices)
    first = int(indices[0]) if count else 0
    if count == 0 or int(indices[-1]) == first + count - 1:
        return slice(first, first + count), count
    return indices, count


def _chunk(indices: torch.Tensor, count: int, number: int) -> torch.Tensor:
    """As torch.chunk cuts: equal pieces, of which the last are short or empty."""
    length = -(-len(indices) // count)
    return indices[number * length : (number + 1) * length]
