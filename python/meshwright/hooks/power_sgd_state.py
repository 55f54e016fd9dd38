"""PowerSGD's options, counters and saved form."""

import logging
import operator
import warnings
from typing import Any, Literal

import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket

from .exchange import group_or_world
from .power_sgd_memory import PowerSGDMemory

_FORMAT_VERSION = 1
_BACKENDS = ("auto", "native", "tensor")
_OPTIONS = (
    "matrix_approximation_rank",
    "start_powerSGD_iter",
    "min_compression_rate",
    "use_error_feedback",
    "warm_start",
    "orthogonalization_epsilon",
    "random_seed",
    "compression_stats_logging_frequency",
    "batch_tensors_with_same_shape",
)
_COUNTERS = (
    "iter",
    "total_numel_before_compression",
    "total_numel_after_compression",
    "next_stats_report",
)

logger = logging.getLogger("meshwright.hooks")


class PowerSGDState:
    """The state of `powerSGD_hook` and `batched_powerSGD_hook`, with PyTorch's arguments.

    Each rank saves its own, whole or as `state_dict()`; both load with `torch.load`'s safe default.

    Args:
        process_group: The ranks to average over; None for all.
        matrix_approximation_rank: The rank of the factors. A higher one is more exact, and sends
            more.
        start_powerSGD_iter: Earlier steps use a plain all-reduce.
        min_compression_rate: A matrix that would shrink by no more than this factor is sent whole.
        use_error_feedback: Add what one step left out to the next.
        warm_start: Start each step from the factor that the last one found.
        orthogonalization_epsilon: Has no effect: a zero column is handled exactly.
        random_seed: The seed of the starting factors. It must be the same on every rank.
        compression_stats_logging_frequency: Steps between reports to the logger `meshwright.hooks`.
        batch_tensors_with_same_shape: Fewer launches on the tensor back end, whose last bits may
            then depend on the buckets.
        backend: "auto" uses the C++ kernels on the host and PyTorch's operations elsewhere.
    """

    def __init__(
        self,
        process_group: dist.ProcessGroup | None,
        matrix_approximation_rank: int = 1,
        start_powerSGD_iter: int = 1000,
        min_compression_rate: float = 2,
        use_error_feedback: bool = True,
        warm_start: bool = True,
        orthogonalization_epsilon: float = 0,
        random_seed: int = 0,
        compression_stats_logging_frequency: int = 10_000,
        batch_tensors_with_same_shape: bool = False,
        *,
        backend: Literal["auto", "native", "tensor"] = "auto",
    ) -> None:
        if backend not in _BACKENDS:
            raise ValueError(f"there is no backend {backend!r}; choose one of {_BACKENDS}")
        if start_powerSGD_iter <= 1 and (use_error_feedback or warm_start):
            raise ValueError(
                "start_powerSGD_iter must be above 1 with error feedback or warm start, as DDP "
                f"settles its buckets after the first step, but it is {start_powerSGD_iter}; use 2"
            )
        self.process_group = process_group
        self.matrix_approximation_rank = _whole(
            "matrix_approximation_rank", matrix_approximation_rank, 1
        )
        self.start_powerSGD_iter = start_powerSGD_iter
        self.min_compression_rate = _not_negative("min_compression_rate", min_compression_rate)
        self.use_error_feedback = use_error_feedback
        self.warm_start = warm_start
        self.orthogonalization_epsilon = _not_negative(
            "orthogonalization_epsilon", orthogonalization_epsilon
        )
        self.random_seed = _whole("random_seed", random_seed, 0)
        self.compression_stats_logging_frequency = max(1, compression_stats_logging_frequency)
        self.batch_tensors_with_same_shape = batch_tensors_with_same_shape
        self.backend = backend

        self.iter = 0
        self.total_numel_before_compression = 0
        self.total_numel_after_compression = 0
        self.next_stats_report = 0
        self._memory = PowerSGDMemory()
        # The global ranks of the group that the memory comes from, and which of them kept it.
        self._origin: dict[str, Any] | None = None

    def compression_stats(self) -> tuple[float, int, int]:
        """Returns the compression rate so far, and the numbers of elements before and after.

        The rate is 0 until a step has been compressed.
        """
        before, after = self.total_numel_before_compression, self.total_numel_after_compression
        return before / after if after else 0, before, after

    def maybe_increase_iter(self, bucket: GradBucket) -> None:
        """Counts a step when its last bucket passes."""
        if not bucket.is_last():
            return
        compressed = self.iter >= self.start_powerSGD_iter
        self.iter += 1
        if compressed and self.iter >= self.next_stats_report:
            message = "PowerSGD, step %d: compression rate %.1f, from %d elements to %d"
            logger.info(message, self.iter, *self.compression_stats())
            self.next_stats_report = self.iter + self.compression_stats_logging_frequency

    def state_dict(self) -> dict[str, Any]:
        """Returns a copy on the host of everything except the process group and the back end."""
        return {
            "format_version": _FORMAT_VERSION,
            **{name: _plain(getattr(self, name)) for name in _OPTIONS + _COUNTERS},
            "origin": self._origin,
            **self._memory.state_dict(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores a `state_dict()`, options included. If it raises, nothing has changed."""
        version = state_dict.get("format_version")
        if version != _FORMAT_VERSION:
            raise ValueError(
                f"a PowerSGD state must have format version {_FORMAT_VERSION}, not {version}; "
                "pass the result of PowerSGDState.state_dict(), or upgrade Meshwright"
            )
        try:
            loaded = PowerSGDState(None, **{name: state_dict[name] for name in _OPTIONS})
            values = {name: getattr(loaded, name) for name in _OPTIONS}
            values |= {name: state_dict[name] for name in _COUNTERS}
            values |= {"_origin": state_dict["origin"], "_memory": self._memory.loaded(state_dict)}
        except KeyError as missing:
            raise ValueError(f"the PowerSGD state lacks {missing}; load a complete one") from None
        vars(self).update(values)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.state_dict(), "backend": self.backend}

    def __setstate__(self, state: dict[str, Any]) -> None:
        PowerSGDState.__init__(self, None, backend=state["backend"])
        self.load_state_dict(state)

    def _checked_group(self) -> dist.ProcessGroup:
        """The process group, which must agree with the origin of a loaded state."""
        group = group_or_world(self.process_group)
        origin, rank = self._origin, dist.get_rank()
        if origin is not None and origin["group"] is not None and self.process_group is None:
            raise ValueError(
                f"this PowerSGD state was saved on the subgroup {origin['group']}, and a group "
                "cannot be saved; set its process_group after loading"
            )
        if origin is not None and origin["rank"] != rank:
            warnings.warn(
                f"rank {rank} loaded the PowerSGD state of rank {origin['rank']}, so its error "
                "feedback is another rank's; save and load one state for each rank",
                stacklevel=3,
            )
        if origin is None or origin["rank"] != rank:
            subgroup = group.size() < dist.get_world_size()
            members = dist.get_process_group_ranks(group) if subgroup else None
            self._origin = {"group": members, "rank": rank}
        return group


def _whole(name: str, value: int, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return operator.index(value)


def _not_negative(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} must be 0 or more, not {value!r}")
    return value


def _plain(value: Any) -> Any:
    """A NumPy scalar would keep the file from loading safely."""
    return value.item() if hasattr(value, "item") else value
