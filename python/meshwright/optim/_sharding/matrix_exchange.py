"""Assembles sharded matrices on their owners, and returns each rank its slice of the results.

Each transfer is a generator, which pauses once a collective has started and waits for it when it is
resumed. Meanwhile the caller works on another unit.
"""

import itertools
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from meshwright import _running
from meshwright.optim._sharding.carriers import carrier
from meshwright.optim._sharding.shard_indices import Coordinate, Shard, own_coordinate, shard_at

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import DTensor

Result = TypeVar("Result")
Transfer = Generator[None, None, Result]
_ENDED = object()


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

    def run(
        self, held: dict[int, torch.Tensor], wire: torch.dtype, device: torch.device
    ) -> Transfer[dict[int, torch.Tensor]]:
        sent, received = self._totals(self._sent), self._totals(self._received)
        outgoing, incoming = (
            torch.empty(sum(sizes), dtype=wire, device=carrier(self._group, device))
            for sizes in (sent, received)
        )
        if pieces := self._cut(outgoing, self._sent):
            targets = [piece.view(held[number].shape) for number, piece in pieces.items()]
            torch._foreach_copy_(targets, [held[number] for number in pieces])
        held = {number: held[number] for number in self._staying}
        yield from _pause(
            dist.all_to_all_single(incoming, outgoing, received, sent, self._group, async_op=True)
        )
        return self._cut(incoming.to(device), self._received) | held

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
        self, held: dict[int, torch.Tensor], wire: torch.dtype, device: torch.device
    ) -> Transfer[list[tuple[_Message, torch.Tensor]]]:
        for hop in self._hops:
            held = yield from hop.run(held, wire, device)
        # What stayed here is rounded like what travelled, or replicas would drift apart.
        return [(m, held[n].reshape(m.shard.shape).to(wire)) for n, m in self.arrivals.items()]


def _pause(work: dist.Work | None) -> Iterator[None]:
    assert work is not None  # Only a rank outside the group gets None.
    yield
    work.wait()


def _on_device(shard: Shard, device: torch.device) -> Shard:
    """Indices on the host would be copied at each use, which a CUDA graph cannot hold."""
    selection = (i if isinstance(i, slice) else i.to(device) for i in shard.selection)
    return Shard(tuple(selection), shard.shape)


class Exchange:
    """For the parameters of one unit, which lie on one mesh. Every rank of it takes part."""

    def __init__(self, params: Sequence["DTensor"], costs: Sequence[float]) -> None:
        mesh, device = params[0].device_mesh, params[0].device
        coordinates = list(itertools.product(*map(range, mesh.shape)))
        ranks, _ = _running.assign_owners(costs, [0.0] * len(coordinates))
        owners = [coordinates[rank] for rank in ranks]
        here = own_coordinate(mesh)
        inward, outward = [], []
        for index, (param, owner) in enumerate(zip(params, owners, strict=True)):
            copied = [dim for dim, how in enumerate(param.placements) if how.is_replicate()]
            for coordinate in coordinates:
                shard = shard_at(param, coordinate)
                shard = _on_device(shard, device) if owner == here else shard
                outward.append(_Message(index, owner, coordinate, shard))
                # Of equal copies of a shard, the owner needs only the one in line with it.
                if all(coordinate[dim] == owner[dim] for dim in copied):
                    inward.append(_Message(index, coordinate, owner, shard))
        self.owned = [index for index, owner in enumerate(owners) if owner == here]
        self._shapes = [param.shape for param in params]
        self._device = device
        self._groups = [group for group in mesh.get_all_groups() if group.size() > 1]
        self._inward, self._outward = _Route(mesh, inward), _Route(mesh, outward)

    def take_largest(self, values: torch.Tensor) -> Iterator[None]:
        """Leaves each element's maximum over the mesh."""
        for group in self._groups:
            yield from _pause(dist.all_reduce(values, dist.ReduceOp.MAX, group, async_op=True))

    def assemble(
        self, shards: Sequence[torch.Tensor], wire: torch.dtype
    ) -> Transfer[list[torch.Tensor]]:
        """From this rank's shard of every matrix to the whole of those that it owns."""
        held = {n: shards[message.matrix] for n, message in self._inward.departures.items()}
        arrived = yield from self._inward.deliver(held, wire, self._device)
        wholes = {
            index: torch.empty(self._shapes[index], dtype=wire, device=self._device)
            for index in self.owned
        }
        for message, piece in arrived:
            wholes[message.matrix][message.shard.selection] = piece
        return list(wholes.values())

    def scatter(
        self, wholes: Sequence[torch.Tensor], wire: torch.dtype
    ) -> Transfer[list[torch.Tensor]]:
        """The way back."""
        by_index = dict(zip(self.owned, wholes, strict=True))
        held = {
            n: by_index[m.matrix][m.shard.selection] for n, m in self._outward.departures.items()
        }
        return [piece for _, piece in (yield from self._outward.deliver(held, wire, self._device))]


def overlap(steps: Iterable[Iterator[None]]) -> None:
    """Runs the steps of units as a pipeline, in an order that is the same on every rank.

    At each turn one more starts, and each that is under way goes on to its next pause, the newest
    first. So a unit's matrices have set out before the arithmetic of the unit ahead of it begins.
    """
    waiting = iter(steps)
    under_way: list[Iterator[None]] = []
    while under_way := [*itertools.islice(waiting, 1), *under_way]:
        under_way = [step for step in under_way if next(step, _ENDED) is not _ENDED]
