"""Hands units to their back ends, and sends out weights as their owners finish them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from meshwright.optim._backends.interface import Backend, Part, Unit
from meshwright.optim._backends.muon_phases import step_in_stages
from meshwright.optim._sharding import replica_owners
from meshwright.optim._sharding.matrix_exchange import overlap
from meshwright.optim._step.unit_plan import Work


def scan(work: Sequence[Work]) -> list[torch.Tensor]:
    """Boolean scalars, all true if every gradient is finite."""
    by_backend: dict[Backend, list[Part[Any]]] = defaultdict(list)
    for unit, parts in work:
        by_backend[unit.kind.backend] += parts
    return [flag for backend, parts in by_backend.items() for flag in backend.finite(parts)]


def run(work: Sequence[Work], batch: bool, overlaps: bool) -> None:
    """Updates units whose state is resident."""
    sharded = [
        unit.kind.backend.update_shards(parts, unit.exchange(parts))
        for unit, parts in work
        if unit.kind.mesh is not None
    ]
    for steps in [sharded] if overlaps else [[step] for step in sharded]:
        overlap(steps)
    together: dict[Backend, list[Unit]] = defaultdict(list)
    for unit, parts in work:
        if unit.kind.mesh is not None:
            continue
        if unit.kind.in_stages:
            step_in_stages(unit.kind.backend, parts)
        elif batch:
            together[unit.kind.backend].append(parts)
        else:
            unit.kind.backend.update([parts])
    for backend, units in together.items():
        backend.update(units)


class Rounds:
    """In each round every owner updates about a bucket of weights, which travel during the next.

    Units without an owner come first. Every rank finds the same rounds, and so starts the same
    collectives in the same order.
    """

    def __init__(self, work: Sequence[Work], replicas: replica_owners.Replicas | None) -> None:
        self._replicas, self._sent = replicas, 1
        if replicas is not None:
            replicas.forget_unfinished()
        by_owner = defaultdict(list)
        for each in work:
            by_owner[each.unit.kind.owner].append(each)
        self._rounds: list[dict[int | None, list[Work]]] = [{None: by_owner.pop(None, [])}]
        for owner, units in by_owner.items():
            # By the whole parameters' bytes, since ranks that share a matrix have unequal shards.
            sizes = [sum(p.numel() * p.element_size() for p in each.params()) for each in units]
            for number, bucket in enumerate(replica_owners.buckets_of(sizes), 1):
                if number == len(self._rounds):
                    self._rounds.append({})
                self._rounds[number][owner] = [units[index] for index in bucket]

    def __iter__(self) -> Iterator[tuple[int, Work]]:
        """Each unit, after the number of its round."""
        for number, by_owner in enumerate(self._rounds):
            for units in by_owner.values():
                yield from ((number, each) for each in units)

    def send_before(self, number: int) -> None:
        """This rank has updated its weights of all rounds before that one."""
        for by_owner in self._rounds[self._sent : number]:
            for owner, units in by_owner.items():
                assert self._replicas is not None
                assert owner is not None
                self._replicas.send(owner, [param for each in units for param in each.params()])
        self._sent = max(self._sent, number)

    def finish(self) -> None:
        self.send_before(len(self._rounds))
        if self._replicas is not None:
            self._replicas.finish()
