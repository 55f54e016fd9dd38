"""The ranks that save and load together."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from meshwright.optim._sharding.local_tensors import is_dtensor

Result = TypeVar("Result")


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
        """Gathers the results of `action`. If it fails on any rank, this raises on all."""
        try:
            result = action()
        except Exception as error:
            self.gather((OSError if isinstance(error, OSError) else ValueError, str(error)))
            raise
        outcomes: dict[int, tuple[Any, Any]] = self.gather((None, result))
        for rank, (failure, message) in outcomes.items():
            if failure is not None:
                raise failure(f"on rank {rank}: {message}")
        return {rank: value for rank, (_, value) in outcomes.items()}

    def on_all(self, action: Callable[[], Result]) -> Result:
        """The same, but the result stays on this rank."""
        results = []
        self.agree(lambda: results.append(action()))
        return results[0]
