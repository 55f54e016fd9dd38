"""What a back end is given, and what it does with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final, Generic, Protocol, TypeVar

import torch

from meshwright._running import AdamWOptions, MuonOptions
from meshwright.optim._state.spec import MASTER, STEP, State
from meshwright.optim._step.settings import MuonSettings

MOMENTUM: Final = "momentum_buffer"
EXP_AVG: Final = "exp_avg"
EXP_AVG_SQ: Final = "exp_avg_sq"

SettingsT = TypeVar("SettingsT")


@dataclass
class Part(Generic[SettingsT]):
    """For one step, parameters of one group, device and dtype. The tensors are this rank's."""

    settings: SettingsT
    params: list[torch.Tensor]
    weights: list[torch.Tensor]
    gradients: list[torch.Tensor]
    lr_ratios: list[float]
    states: list[State] = field(default_factory=list)  # Only while the state is resident.

    def state(self, key: str) -> list[torch.Tensor]:
        return [state[key] for state in self.states]

    def masters(self) -> list[torch.Tensor]:
        """One for each weight, or none at all."""
        return self.state(MASTER) if MASTER in self.states[0] else []

    def count_step(self) -> list[int]:
        """Advances the step counts, and returns what they were."""
        counts = self.state(STEP)
        taken = torch.stack(counts).long().tolist()
        torch._foreach_add_(counts, 1)
        return taken


MuonPart = Part[MuonSettings]
AdamWPart = Part[AdamWOptions]
Unit = Sequence[Part[Any]]
"""Parts whose matrices may share batches: all are Muon's with one iteration, or all AdamW's."""


class Backend(Protocol):
    def finite(self, parts: Sequence[Part[Any]]) -> list[torch.Tensor]:
        """Boolean scalars, all true if every gradient is finite. Waits for no device."""

    def update(self, units: Sequence[Unit]) -> None:
        """The whole step."""

    def advance(self, part: MuonPart) -> list[torch.Tensor]:
        """Muon's first stage: updates the momenta, and returns the directions, to be only read."""

    def orthogonalize(
        self, directions: Sequence[torch.Tensor], options: Sequence[MuonOptions]
    ) -> list[torch.Tensor]:
        """The second: the updates, shape factor included. All options have one iteration."""

    def apply(self, part: MuonPart, updates: Sequence[torch.Tensor]) -> None:
        """The third: decays the weights and subtracts the updates."""


def travel_dtype(device: torch.device) -> torch.dtype:
    """The type of directions and updates between ranks: as precise as any iteration there."""
    return torch.float32 if device.type == "cpu" else torch.bfloat16
