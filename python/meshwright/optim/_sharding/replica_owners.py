"""Ranks that hold the same parameters, as under DDP: one updates each, and tells the others."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

import torch
import torch.distributed as dist

from meshwright import _running
from meshwright.optim._sharding.local_tensors import is_dtensor, local_part

# Large enough that a message's latency is lost in its transfer.
_BUCKET_BYTES = 32 << 20
# The buckets under way at once, which bounds the memory that they take.
_IN_FLIGHT = 4

Cost = tuple[Hashable, float]
"""What is counted, such as FLOPs or elements, and how much of it. Each is balanced apart."""


class Replicas:
    def __init__(self, group: dist.ProcessGroup) -> None:
        if dist.get_rank(group) < 0:
            raise ValueError("this rank is not in process_group; pass the group that it is in")
        self._group = group
        self._owners: dict[torch.Tensor, int | None] = {}
        self._loads: dict[Hashable, list[float]] = {}
        self._buffers: dict[tuple[int, torch.device], torch.Tensor] = {}

    def adopt(self, costs: Mapping[torch.Tensor, Cost]) -> None:
        """Finds owners for the parameters that have none. An owner never changes."""
        newcomers = defaultdict(list)
        for param, (measure, amount) in costs.items():
            if param not in self._owners:
                self._owners[param] = None
                if self._is_replicated(param):
                    newcomers[measure].append((param, amount))
        for measure, members in newcomers.items():
            loads = self._loads.get(measure, [0.0] * self._group.size())
            owners, self._loads[measure] = _running.assign_owners([c for _, c in members], loads)
            self._owners.update(zip((param for param, _ in members), owners, strict=True))

    def knows(self, param: torch.Tensor) -> bool:
        return param in self._owners

    def has_owner(self, param: torch.Tensor) -> bool:
        return self._owners[param] is not None

    def updates_here(self, param: torch.Tensor) -> bool:
        return self._owners[param] in (None, self._group.rank())

    def share(self, params: Sequence[torch.Tensor]) -> None:
        """Copies each of `params` from its owner to the other ranks."""
        if self._group.size() == 1:
            return
        buckets = self._buckets(params)
        for first in range(0, len(buckets), _IN_FLIGHT):
            window = buckets[first : first + _IN_FLIGHT]
            finishers = [self._start(slot, *bucket) for slot, bucket in enumerate(window)]
            for finish in finishers:
                finish()

    def release(self) -> None:
        self._buffers.clear()

    def _is_replicated(self, param: torch.Tensor) -> bool:
        """False for a DTensor whose mesh reaches into the group: its ranks hold other shards."""
        if not is_dtensor(param):
            return True
        mesh_ranks = set(param.device_mesh.mesh.flatten().tolist())
        return len(mesh_ranks.intersection(dist.get_process_group_ranks(self._group))) == 1

    def _buckets(self, params: Sequence[torch.Tensor]) -> list[tuple[int, list[torch.Tensor]]]:
        """Each owner's first bucket, then each one's second, so that all send at once."""
        alike = defaultdict(list)
        for param in params:
            if (owner := self._owners[param]) is not None and (weight := local_part(param)).numel():
                alike[owner, weight.dtype, weight.device].append(weight)
        series = []
        for (owner, _, _), weights in alike.items():
            members = [(0, 0, 0, weight.nbytes, _BUCKET_BYTES, 1) for weight in weights]
            series.append([(owner, [weights[i] for i in u]) for u in _running.plan_units(members)])
        return [bucket for turn in itertools.zip_longest(*series) for bucket in turn if bucket]

    def _start(self, slot: int, owner: int, weights: list[torch.Tensor]) -> Callable[[], None]:
        in_place = len(weights) == 1 and weights[0].is_contiguous()
        flat, pieces = (weights[0], []) if in_place else self._staging(slot, weights)
        sends = owner == self._group.rank()
        if pieces and sends:
            torch._foreach_copy_(pieces, weights)
        work = dist.broadcast(flat, group=self._group, group_src=owner, async_op=True)

        def finish() -> None:
            assert work is not None
            work.wait()
            if pieces and not sends:
                torch._foreach_copy_(weights, pieces)

        return finish

    def _staging(
        self, slot: int, weights: list[torch.Tensor]
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """A flat buffer and its pieces. On a CPU, fresh pages would cost more than the copy."""
        size, key = sum(weight.nbytes for weight in weights), (slot, weights[0].device)
        buffer = self._buffers.get(key)
        if buffer is None or len(buffer) < size:
            buffer = weights[0].new_empty(size, dtype=torch.uint8)
            if buffer.device.type == "cpu":
                self._buffers[key] = buffer
        flat = buffer[:size].view(weights[0].dtype)
        pieces = flat.split_with_sizes([weight.numel() for weight in weights])
        return flat, [piece.view(w.shape) for piece, w in zip(pieces, weights, strict=True)]
