"""The back end that runs on our CPU kernels."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from meshwright import _running
from meshwright._dtypes import KERNEL_DTYPES
from meshwright.optim._backends.interface import AdamWPart, MuonPart, Part, Unit
from meshwright.optim._backends.muon_phases import step_across_ranks
from meshwright.optim._sharding.matrix_exchange import Exchange
from meshwright.optim._state.spec import EXP_AVG, EXP_AVG_SQ, MOMENTUM
from meshwright.optim._step.settings import MuonSettings

# A recent PyTorch lets C++ read a tensor's description without a capsule.
_LENDS_TENSORS = _running.lends_tensors(torch.Tensor)


class NativeBackend:
    """Crosses into C++ once for the scan, and once for all the units that it is given."""

    def __init__(self) -> None:
        self._kernels = _running.NativeBackend()

    def finite(self, parts: Sequence[Part[Any]]) -> list[torch.Tensor]:
        capsules = _capsules([gradient for part in parts for gradient in part.gradients])
        finite = self._kernels.all_finite(capsules, torch.get_num_threads())
        return [torch.tensor(finite, device="cpu")]

    def update(self, units: Sequence[Unit]) -> None:
        parts = [part for unit in units for part in unit]
        muon = [_muon_lists(part) for part in parts if isinstance(part.settings, MuonSettings)]
        adamw = [_adamw_lists(p) for p in parts if not isinstance(p.settings, MuonSettings)]
        self._kernels.update(muon, adamw, torch.get_num_threads())

    def update_shards(self, unit: Sequence[MuonPart], exchange: Exchange) -> Iterator[None]:
        return step_across_ranks(self, unit, exchange, torch.float32)

    def advance(self, part: MuonPart) -> list[torch.Tensor]:
        directions = _fp32_like(part.weights)
        self._kernels.advance(_muon_lists(part), _capsules(directions), torch.get_num_threads())
        return directions

    def orthogonalize(
        self, directions: Sequence[torch.Tensor], options: Sequence[_running.MuonOptions]
    ) -> list[torch.Tensor]:
        inputs = _capsules([d if d.dtype in KERNEL_DTYPES else d.float() for d in directions])
        updates = _fp32_like(directions)
        self._kernels.orthogonalize(options, inputs, _capsules(updates), torch.get_num_threads())
        return updates

    def apply(self, part: MuonPart, updates: Sequence[torch.Tensor]) -> None:
        self._kernels.apply(_muon_lists(part), _capsules(updates), torch.get_num_threads())


def _capsules(tensors: Sequence[torch.Tensor]) -> Sequence[Any]:
    return tensors if _LENDS_TENSORS else list(map(to_dlpack, tensors))


def _fp32_like(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    return [tensor.new_empty(tensor.shape, dtype=torch.float32) for tensor in tensors]


def _muon_lists(part: MuonPart) -> Any:
    return (
        part.settings.options,
        _capsules(part.weights),
        _capsules(part.gradients),
        _capsules(part.state(MOMENTUM)),
        _capsules(part.masters()),
        part.lr_ratios,
    )


def _adamw_lists(part: AdamWPart) -> Any:
    return (
        part.settings,
        _capsules(part.weights),
        _capsules(part.gradients),
        _capsules(part.state(EXP_AVG)),
        _capsules(part.state(EXP_AVG_SQ)),
        _capsules(part.masters()),
        part.lr_ratios,
        part.count_step(),
    )
