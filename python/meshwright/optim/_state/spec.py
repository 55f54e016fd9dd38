"""What an optimizer keeps for one parameter."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

import torch

from meshwright.optim._sharding.local_tensors import reduced_like

MOMENTUM: Final = "momentum_buffer"
EXP_AVG: Final = "exp_avg"
EXP_AVG_SQ: Final = "exp_avg_sq"
MAX_EXP_AVG_SQ: Final = "max_exp_avg_sq"
MASTER: Final = "master_weight"
STEP: Final = "step"
OUTPUT_MOMENT: Final = "second_momentum_buffer"
# The tensors that any of our rules keeps.
BUFFER_NAMES = frozenset((MOMENTUM, EXP_AVG, EXP_AVG_SQ, MAX_EXP_AVG_SQ, OUTPUT_MOMENT, MASTER))

State = dict[str, torch.Tensor]


class Keeps(enum.Enum):
    """Whether this rank has state for its part of a parameter."""

    LOCAL = enum.auto()  # It has, as every rank has for its own part.
    OWNED = enum.auto()  # It has, alone among the replicas in the process group.
    NOTHING = enum.auto()  # Another replica is the owner.


@dataclass(frozen=True)
class StateSpec:
    """The state of one parameter. Its tensors are contiguous, and never DTensors."""

    buffers: Mapping[str, torch.dtype]  # These start as zeros.
    master: bool = False  # An fp32 copy of the weight, under MASTER.
    counts_steps: bool = False  # An fp32 scalar on the host, as PyTorch's, under STEP.
    keeps: Keeps = Keeps.LOCAL
    input_dims: tuple[int, ...] = ()  # OUTPUT_MOMENT has the size 1 in these.
    # This rank and the size of the process group, if each rank has values of its own in the weight.
    own_copy: tuple[int, int] | None = None

    def like(self, param: torch.Tensor, key: str) -> torch.Tensor:
        """A tensor that has the shape and the sharding of that buffer."""
        return reduced_like(param, self.input_dims) if key == OUTPUT_MOMENT else param

    def dtypes(self) -> dict[str, torch.dtype]:
        """The tensors that are sharded as the weight is, on whichever rank they lie."""
        return {**self.buffers, MASTER: torch.float32} if self.master else dict(self.buffers)

    def all_dtypes(self) -> dict[str, torch.dtype]:
        """The count as well."""
        return {STEP: torch.float32, **self.dtypes()} if self.counts_steps else self.dtypes()

    @cached_property
    def kept_names(self) -> frozenset[str]:
        """The keys of the state on this rank."""
        return frozenset(() if self.keeps is Keeps.NOTHING else self.all_dtypes())


class Slot(NamedTuple):
    """A parameter of an optimizer."""

    number: int  # Its place among all groups, and its key in a state_dict.
    name: str | None
    param: torch.Tensor
    spec: StateSpec

    def __str__(self) -> str:
        return f"parameter {self.number}" + (f" ({self.name})" if self.name else "")


class Chunk(NamedTuple):
    """Consecutive units of a step, with their state on their parameters' devices."""

    units: range
    states: list[list[State]]  # For each of `units`, for each of its parameters.
