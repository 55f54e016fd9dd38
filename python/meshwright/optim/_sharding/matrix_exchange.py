"""Assembles sharded matrices on their owners, and returns each rank its slice of the results."""

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
import torch.distributed as dist

from meshwright import _running
from meshwright.optim._backends.interface import travel_dtype
from meshwright.optim._sharding.shard_indices import Coordinate, Shard, own_coordinate, shard_at

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import DTensor


class _Message(NamedTuple):
    matrix: int
    source: Coordinate
    target: Coordinate
    shard: Shard

    def place(self, hops: int) -> Coordinate:
        """Where it is after travelling along the mesh's first `hops` dimensions."""
        return self.target[:hops] + self.source[hops:]


class _Hop:
    """This rank's part in one all-to-all, along one dimension of the mesh."""

    def __init__(self, mesh: "DeviceMesh", dim: int, messages: Sequence[_Message]) -> None:
        here = own_coordinate(mesh)
        self._group = mesh.get_group(dim)
        self._sent: list[list[int]] = [[] for _ in range(mesh.size(dim))]
        self._received: list[list[int]] = [[] for _ in range(mesh.size(dim))]
        self._sizes: dict[int, int] = {}
        self._staying: list[int] = []
        for number, message in enumerate(messages):
            if message.place(dim) == message.place(dim + 1) == here:
                self._staying.append(number)
                continue
            if message.place(dim) == here:
                self._sent[message.target[dim]].append(number)
                self._sizes[number] = math.prod(message.shard.shape)
            if message.place(dim + 1) == here:
                self._received[message.source[dim]].append(number)
                self._sizes[number] = math.prod(message.shard.shape)

    def run(self, held: dict[int, torch.Tensor], like: torch.Tensor) -> dict[int, torch.Tensor]:
        sent, received = self._totals(self._sent), self._totals(self._received)
        outgoing, incoming = like.new_empty(sum(sent)), like.new_empty(sum(received))
        for number, piece in self._cut(outgoing, self._sent).items():
            piece.view(held[number].shape).copy_(held[number])
        dist.all_to_all_single(incoming, outgoing, received, sent, group=self._group)
        return self._cut(incoming, self._received) | {n: held[n] for n in self._staying}

    def _totals(self, by_peer: list[list[int]]) -> list[int]:
        return [sum(self._sizes[number] for number in numbers) for numbers in by_peer]

    def _cut(self, flat: torch.Tensor, by_peer: list[list[int]]) -> dict[int, torch.Tensor]:
        numbers = list(itertools.chain(*by_peer))
        pieces = flat.split_with_sizes([self._sizes[number] for number in numbers])
        return dict(zip(numbers, pieces, strict=True))


class _Route:
    """Delivers messages one mesh dimension at a time, so it needs only the mesh's own groups."""

    def __init__(self, mesh: "DeviceMesh", messages: Sequence[_Message]) -> None:
        here = own_coordinate(mesh)
        self.departures = {n: m for n, m in enumerate(messages) if m.source == here}
        self.arrivals = {n: m for n, m in enumerate(messages) if m.target == here}
        self._hops = [
            _Hop(mesh, dim, messages)
            for dim in range(mesh.ndim)
            if any(message.source[dim] != message.target[dim] for message in messages)
        ]

    def deliver(
        self, held: dict[int, torch.Tensor], like: torch.Tensor
    ) -> list[tuple[_Message, torch.Tensor]]:
        for hop in self._hops:
            held = hop.run(held, like)
        # What stayed here is rounded like what travelled, or replicas would drift apart.
        return [(m, held[n].reshape(m.shard.shape).to(like)) for n, m in self.arrivals.items()]


class Exchange:
    """For the parameters of one unit, which lie on one mesh. Every rank of it takes part."""

    def __init__(self, params: Sequence["DTensor"], costs: Sequence[float]) -> None:
        mesh, device = params[0].device_mesh, params[0].device
        coordinates = list(itertools.product(*map(range, mesh.shape)))
        ranks, _ = _running.assign_owners(costs, [0.0] * len(coordinates))
        owners = [coordinates[rank] for rank in ranks]
        inward, outward = [], []
        for index, (param, owner) in enumerate(zip(params, owners, strict=True)):
            copied = [dim for dim, how in enumerate(param.placements) if how.is_replicate()]
            for coordinate in coordinates:
                shard = shard_at(param, coordinate)
                outward.append(_Message(index, owner, coordinate, shard))
                # Of equal copies of a shard, the owner needs only the one in line with it.
                if all(coordinate[dim] == owner[dim] for dim in copied):
                    inward.append(_Message(index, coordinate, owner, shard))
        here = own_coordinate(mesh)
        self.owned = [index for index, owner in enumerate(owners) if owner == here]
        self._shapes = [param.shape for param in params]
        self._like = torch.empty(0, dtype=travel_dtype(device), device=device)
        self._inward, self._outward = _Route(mesh, inward), _Route(mesh, outward)

    def assemble(self, shards: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """From this rank's shard of every matrix to the whole of those that it owns."""
        held = {n: shards[message.matrix] for n, message in self._inward.departures.items()}
        wholes = {index: self._like.new_empty(self._shapes[index]) for index in self.owned}
        for message, piece in self._inward.deliver(held, self._like):
            wholes[message.matrix][message.shard.selection] = piece
        return list(wholes.values())

    def scatter(self, wholes: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """The way back."""
        by_index = dict(zip(self.owned, wholes, strict=True))
        held = {
            n: by_index[m.matrix][m.shard.selection] for n, m in self._outward.departures.items()
        }
        return [piece for _, piece in self._outward.deliver(held, self._like)]
