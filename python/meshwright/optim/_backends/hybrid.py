"""The back end for a CPU whose widest arithmetic only PyTorch's GEMMs use, as with AMX."""

import math
from collections.abc import Sequence

import torch

from meshwright import _running
from meshwright.optim._backends import newton_schulz
from meshwright.optim._backends.interface import Unit
from meshwright.optim._backends.muon_phases import step_in_stages
from meshwright.optim._backends.native import NativeBackend
from meshwright.optim._step.settings import MuonSettings

# Up to this size our kernels finish in less time than PyTorch takes to start its 15 GEMMs.
_SMALL_ELEMENTS = 1 << 13
# Within these norms, no square that matters leaves the range of fp32.
_LEAST_NORM, _MOST_NORM = 1e-12, 1e18


class HybridBackend(NativeBackend):
    """Our fused passes over memory, around PyTorch's GEMMs.

    The tensor back end alone makes more passes than torch.optim.Muon, and on a square matrix it
    saves no GEMMs to pay for them.
    """

    def update(self, units: Sequence[Unit]) -> None:
        super().update([unit for unit in units if not _has_large_matrices(unit)])
        for unit in filter(_has_large_matrices, units):
            step_in_stages(self, unit)

    def orthogonalize(
        self, directions: Sequence[torch.Tensor], options: Sequence[_running.MuonOptions]
    ) -> list[torch.Tensor]:
        return newton_schulz.orthogonalize(directions, options, _normalized)


def _has_large_matrices(unit: Unit) -> bool:
    """The largest matrices of a unit's parameters have one shape."""
    settings, shape = unit[0].settings, unit[0].weights[0].shape
    is_muon = isinstance(settings, MuonSettings)
    return is_muon and math.prod(settings.largest_matrix(shape)) > _SMALL_ELEMENTS


def _normalized(batch: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """On a CPU it costs nothing to look at the norms, and spare the usual ones a rescaling."""
    if batch.dtype == torch.float32:
        norms = newton_schulz.norms(batch)
        if all(_LEAST_NORM < norm < _MOST_NORM for norm in norms.flatten().tolist()):
            return batch.div_(norms).to(dtype)  # Native directions are copies, never the momenta.
    return newton_schulz.normalized(batch, dtype)
