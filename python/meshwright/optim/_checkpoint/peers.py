"""The ranks that save and load together."""

import pickle
import uuid
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore

from meshwright import _running
from meshwright.optim._sharding.local_tensors import is_dtensor

Result = TypeVar("Result")

# What a failure on one rank is on the others: the first of these that it is an instance of.
_FAILURES = _running.DamagedCheckpoint, FileNotFoundError, OSError, RuntimeError


class Peers:
    """The ranks that some process groups reach from this one, as the axes of a grid do.

    Without groups it is this process alone, and torch.distributed need not be initialised.
    """

    def __init__(self, groups: Iterable[dist.ProcessGroup | None]) -> None:
        self.groups = list(dict.fromkeys(group for group in groups if group is not None))
        self.rank = dist.get_rank() if self.groups else 0

    @classmethod
    def sharing(cls, params: Iterable[torch.Tensor], group: dist.ProcessGroup | None) -> "Peers":
        """The ranks that hold shards or replicas of `params`."""
        meshes = dict.fromkeys(param.device_mesh for param in params if is_dtensor(param))
        return cls([*(axis for mesh in meshes for axis in mesh.get_all_groups()), group])

    def gather(self, value: Result) -> dict[int, Result]:
        """Each rank's value, in the order of their global ranks."""
        values = {self.rank: value}
        for group in self.groups:
            found: list[Any] = [None] * group.size()
            dist.all_gather_object(found, values, group=group)
            values = {rank: value for part in found for rank, value in part.items()}
        return dict(sorted(values.items()))

    def agree(self, action: Callable[[], Result]) -> dict[int, Result]:
        """Gathers the results of `action`. If it fails on any rank, this raises on all.

        All raise the same kind of error, that of the lowest rank that failed, and so act alike.
        """
        try:
            result = action()
        except Exception as error:
            kind = next((kind for kind in _FAILURES if isinstance(error, kind)), ValueError)
            failure = _first_failure(self.gather((kind, str(error))))
            if failure is None or type(failure) is kind:
                raise
            raise failure from error
        outcomes: dict[int, tuple[Any, Any]] = self.gather((None, result))
        if failure := _first_failure(outcomes):
            raise failure
        return {rank: value for rank, (_, value) in outcomes.items()}

    def on_all(self, action: Callable[[], Result]) -> Result:
        """The same, but the result stays on this rank."""
        results = []
        self.agree(lambda: results.append(action()))
        return results[0]


def _first_failure(outcomes: dict[int, tuple[Any, Any]]) -> Exception | None:
    failures = (kind(f"on rank {rank}: {text}") for rank, (kind, text) in outcomes.items() if kind)
    return next(failures, None)


class BackgroundPeers(Peers):
    """The same ranks, for another thread: they talk over a gloo group that nothing else uses.

    Collectives from two threads on one group could meet in another order on each rank. And
    dist.new_group would need every rank of the job, also those that do not save.
    """

    def __init__(self, peers: Peers) -> None:
        super().__init__(peers.groups)
        names = peers.gather(uuid.uuid4().hex)
        self._ranks = list(names)
        self._group: Any = None
        if len(names) > 1:
            job_store = dist.distributed_c10d._get_default_store()
            store = PrefixStore(f"meshwright/{names[self._ranks[0]]}", job_store)
            place = self._ranks.index(self.rank), len(names)
            self._group = dist.ProcessGroupGloo(store, *place, dist.default_pg_timeout)

    def gather(self, value: Result) -> dict[int, Result]:
        if self._group is None:
            return {self.rank: value}
        message = pickle.dumps(value)
        lengths = self._all_gather(len(message).to_bytes(8, "little"))
        longest = max(int.from_bytes(length, "little") for length in lengths)
        messages = self._all_gather(message.ljust(longest))
        return dict(zip(self._ranks, map(pickle.loads, messages), strict=True))

    def _all_gather(self, message: bytes) -> list[bytearray]:
        buffers = [bytearray(message) for _ in range(len(self._ranks) + 1)]
        own, *found = (torch.frombuffer(buffer, dtype=torch.uint8) for buffer in buffers)
        self._group.allgather([found], [own]).wait()
        return buffers[1:]


class Committee:
    """The ranks of one checkpoint. Those that share their parameters form a stage."""

    def __init__(self, sharing: Peers, wider: dist.ProcessGroup | None) -> None:
        self.peers = Peers([*sharing.groups, wider])
        own_stage = min(sharing.gather(None)) if sharing.groups else self.peers.rank
        stage_of = self.peers.gather(own_stage)
        stages = sorted(set(stage_of.values()))
        self.rank = list(stage_of).index(self.peers.rank)
        self.stage, self.stages = stages.index(own_stage), len(stages)
