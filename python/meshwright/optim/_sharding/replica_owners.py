"""Ranks that hold the same parameters, as under DDP: one updates each, and tells the others."""

from collections import defaultdict, deque
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist

from meshwright import _running
from meshwright.optim._sharding.carriers import carrier
from meshwright.optim._sharding.local_tensors import is_dtensor, local_part

# Large enough that a message's latency is lost in its transfer.
BUCKET_BYTES = 32 << 20
# From this size, copying a weight into a bucket and out again outlasts a message's latency.
_SENT_ALONE_BYTES = 4 << 20
# The buckets under way at once, which bounds the memory that they take.
_IN_FLIGHT = 4

Cost = tuple[Hashable, float]
"""What is counted, such as FLOPs or elements, and how much of it. Each is balanced apart."""


class _Broadcast(NamedTuple):
    work: dist.Work
    buffer: torch.Tensor | None  # None for a weight that is sent in place.
    weights: list[torch.Tensor]
    pieces: list[torch.Tensor]  # To be copied into `weights`. Empty on the owner.


def is_ignored_by_ddp(param: torch.Tensor) -> bool:
    """Each rank then has values of its own in it, as in its own experts."""
    return bool(getattr(param, "_ddp_ignored", False))


def buckets_of(sizes: Sequence[int]) -> list[list[int]]:
    """The indices of `sizes`, in runs of up to a bucket's bytes. A larger size stands alone."""
    return _running.plan_units([(0, 0, 0, size, BUCKET_BYTES, 1) for size in sizes])


class Replicas:
    def __init__(self, group: dist.ProcessGroup) -> None:
        if dist.get_rank(group) < 0:
            raise ValueError("this rank is not in process_group; pass the group that it is in")
        self._group = group
        self._owners: dict[torch.Tensor, int | None] = {}
        self._loads: dict[Hashable, list[float]] = {}
        self.release()

    def __getstate__(self) -> dict[str, object]:
        return {name: vars(self)[name] for name in ("_group", "_owners", "_loads")}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.release()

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

    def keep_only(self, ids: Container[int]) -> None:
        self._owners = {param: owner for param, owner in self._owners.items() if id(param) in ids}
        if not self._owners:
            self._loads = {}

    def knows(self, param: torch.Tensor) -> bool:
        return param in self._owners

    def owner(self, param: torch.Tensor) -> int | None:
        """None if every rank updates its own part."""
        return self._owners[param]

    def is_here(self, owner: int | None) -> bool:
        return owner in (None, self._group.rank())

    def send(self, owner: int, params: Sequence[torch.Tensor]) -> None:
        """Starts to copy `params` from their owner to the other ranks."""
        if self._group.size() == 1:
            return
        alike = defaultdict(list)
        for weight in filter(torch.Tensor.numel, map(local_part, params)):
            is_carried = carrier(self._group, weight.device) == weight.device
            if weight.nbytes >= _SENT_ALONE_BYTES and weight.is_contiguous() and is_carried:
                self._under_way.append(_Broadcast(self._broadcast(weight, owner), None, [], []))
            else:
                alike[weight.dtype, weight.device].append(weight)
        for weights in alike.values():
            for bucket in buckets_of([weight.nbytes for weight in weights]):
                self._send_bucket(owner, [weights[index] for index in bucket])

    def finish(self) -> None:
        """Waits for all that was sent."""
        while self._under_way:
            self._finish_oldest()

    def forget_unfinished(self) -> None:
        """What a failed step left under way must not reach weights that were restored since."""
        self._under_way: deque[_Broadcast] = deque()
        self._buckets_under_way = 0

    def release(self) -> None:
        self.forget_unfinished()
        self._spare_buffers: list[torch.Tensor] = []

    def _is_replicated(self, param: torch.Tensor) -> bool:
        """False for a DTensor whose mesh reaches into the group: its ranks hold other shards."""
        if is_ignored_by_ddp(param):
            return False
        if not is_dtensor(param):
            return True
        mesh_ranks = set(param.device_mesh.mesh.flatten().tolist())
        return len(mesh_ranks.intersection(dist.get_process_group_ranks(self._group))) == 1

    def _broadcast(self, tensor: torch.Tensor, owner: int) -> dist.Work:
        work = dist.broadcast(tensor, group=self._group, group_src=owner, async_op=True)
        assert work is not None
        return work

    def _send_bucket(self, owner: int, weights: list[torch.Tensor]) -> None:
        while self._buckets_under_way == _IN_FLIGHT:
            self._finish_oldest()
        size = sum(weight.nbytes for weight in weights)
        buffer = self._buffer(size, carrier(self._group, weights[0].device))
        flat = buffer[:size].view(weights[0].dtype)
        cuts = flat.split_with_sizes([weight.numel() for weight in weights])
        pieces = [cut.view(weight.shape) for cut, weight in zip(cuts, weights, strict=True)]
        if self.is_here(owner):
            torch._foreach_copy_(pieces, weights)
            pieces = []
        self._under_way.append(_Broadcast(self._broadcast(flat, owner), buffer, weights, pieces))
        self._buckets_under_way += 1

    def _finish_oldest(self) -> None:
        work, buffer, weights, pieces = self._under_way.popleft()
        self._buckets_under_way -= buffer is not None
        work.wait()
        if pieces:
            torch._foreach_copy_(weights, pieces)
        # On a CPU, fresh pages would cost more than the copy.
        if buffer is not None and buffer.device.type == "cpu":
            self._spare_buffers.append(buffer)

    def _buffer(self, size: int, device: torch.device) -> torch.Tensor:
        if device.type == "cpu" and self._spare_buffers:
            spare = self._spare_buffers.pop()
            if len(spare) >= size:
                return spare
        return torch.empty(size, dtype=torch.uint8, device=device)
