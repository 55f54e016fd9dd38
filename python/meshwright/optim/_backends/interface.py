"""What a back end is given, and what it does with it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import torch

from meshwright._running import AdamWOptions, MuonOptions
from meshwright.optim._state.spec import MASTER, STEP, State
from meshwright.optim._step.settings import MuonSettings

if TYPE_CHECKING:
    from meshwright.optim._sharding.matrix_exchange import Exchange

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
    group: int = 0  # Its index in param_groups.
    # A capturable step has these scalars on the device, and never reads them.
    lr: torch.Tensor | None = None  # In fp32. The lr of `settings` is then 1.
    taken: torch.Tensor | None = None  # False if the step must change nothing.

    def select(self, indices: Sequence[int]) -> "Part[SettingsT]":
        names = "params", "weights", "gradients", "lr_ratios", "states"
        chosen: dict[str, Any] = {n: [getattr(self, n)[i] for i in indices] for n in names}
        return replace(self, **chosen)

    def state(self, key: str) -> list[torch.Tensor]:
        return [state[key] for state in self.states]

    def masters(self) -> list[torch.Tensor]:
        """One for each weight, or none at all."""
        return self.state(MASTER) if MASTER in self.states[0] else []

    def count_step(self) -> list[int]:
        """Advances the step counts, and returns what they were."""
        counts = self.state(STEP)
        taken = [int(count) for count in torch.stack(counts).tolist()]
        torch._foreach_add_(counts, 1)
        return taken

    def corrections(self: "AdamWPart") -> list[tuple[float, float]]:
        """Advances the step counts t, and returns 1 - beta1^t and the root of 1 - beta2^t."""
        beta1, beta2 = self.settings.beta1, self.settings.beta2
        return [(1 - beta1 ** (t + 1), math.sqrt(1 - beta2 ** (t + 1))) for t in self.count_step()]

    def corrections_on_device(self: "AdamWPart") -> torch.Tensor:
        """The same in two rows, for a capturable step."""
        assert self.taken is not None
        counts = self.state(STEP)
        steps = torch.stack(counts) + 1
        torch._foreach_add_(counts, self.taken.float(), alpha=1)
        first, second = (
            -torch.expm1(steps * (math.log(beta) if beta > 0 else -math.inf))
            for beta in (self.settings.beta1, self.settings.beta2)
        )
        return torch.stack([first, second.sqrt()])


MuonPart = Part[MuonSettings]
AdamWPart = Part[AdamWOptions]
Unit = Sequence[Part[Any]]
"""Parts whose matrices may share batches: all are Muon's with one iteration, or all AdamW's."""


class Backend(Protocol):
    def finite(self, parts: Sequence[Part[Any]]) -> list[torch.Tensor]:
        """Boolean scalars, all true if every gradient is finite. Waits for no device."""

    def update(self, units: Sequence[Unit]) -> None:
        """The whole step."""

    def update_shards(self, unit: Sequence[MuonPart], exchange: "Exchange") -> Iterator[None]:
        """The whole step of sharded matrices. It pauses whenever a collective is under way."""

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
