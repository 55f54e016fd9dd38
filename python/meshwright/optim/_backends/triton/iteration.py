"""Newton-Schulz in fp16 on a batch: which GEMMs to launch, and in which tiles.

With R = X X^T and Z = b R + c R^2, a step is X <- (Z + a I) X. The Gram form carries R and the
product Q of those factors through a segment of steps, and only then touches X. a I is not rounded
into Z: each GEMM adds its share to the fp32 sums.
"""

import array
import functools
from itertools import islice
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from meshwright import _running, _triton
from meshwright.optim._backends.triton import gemm_kernels
from meshwright.optim._backends.triton.tables import Uploads

Steps = list[list[float]]

# 128 x 256 would spill registers.
_ON_CHIP_EDGE = 128
# Up to this side, tiles of 128 would be too few to fill a GPU, and mostly on the diagonal.
_SMALL_TILE_SIDE = 256
_TILE_DEPTH = 64


class Tiling(NamedTuple):
    """Fixed by the architecture and the shape, so nothing is tuned and the batch has no say."""

    rows: int
    columns: int
    warps: int
    stages: int
    descriptors: bool


@functools.cache
def architecture_of(device: torch.device) -> str:
    if _triton.is_interpreted():
        return "interpreter"
    target = triton.runtime.driver.active.get_current_target()
    return f"sm_{target.arch}" if target.backend == "cuda" else str(target.arch)


def tiling_for(architecture: str, side: int, symmetric: bool) -> Tiling:
    # Elsewhere a descriptor's loads are emulated, and lose the asynchronous copies.
    descriptors = architecture in ("sm_90", "sm_100", "sm_103")
    stages = 2 if architecture.startswith("gfx") else 3
    if side <= _SMALL_TILE_SIDE:
        return Tiling(64, 64, 4, stages, descriptors)
    if descriptors:
        return Tiling(128, 128, 8, 4, True) if symmetric else Tiling(128, 256, 8, 3, True)
    return Tiling(128, 128, 8, stages, descriptors)


class Norms(NamedTuple):
    """Where the GEMMs find the norm of each X."""

    table: torch.Tensor
    square_unit: float


def iterate(
    x: torch.Tensor, norms: Norms, options: _running.MuonOptions, uploads: Uploads
) -> torch.Tensor:
    """Normalises and orthogonalises wide matrices. `x` is overwritten, and may be the result."""
    _, rows, columns = x.shape
    steps = options.iteration or [[1.0, 0.0, 0.0]]
    if columns <= _ON_CHIP_EDGE:
        return _on_chip(x, norms, steps, uploads)
    lengths = options.segments(rows, columns, triangles=True, rounding=_running.Rounding.fp16)
    gemms, remaining, spare = _Gemms(x.device, norms), iter(steps), torch.empty_like(x)
    for number, length in enumerate(lengths or [1]):
        is_first = number == 0
        gram = gemms.symmetric(x, x, norm_power=2 * is_first)
        factor, shift = _segment_factor(gemms, gram, list(islice(remaining, length)))
        gemms.launch(factor, x, spare, False, (1.0, 0.0, shift, 0.0), int(is_first))
        x, spare = spare, x
    return x


def _segment_factor(
    gemms: "_Gemms", gram: torch.Tensor, steps: Steps
) -> tuple[torch.Tensor, float]:
    """Q, as a matrix and a multiple of I."""
    a, b, c = steps[0]
    rest = gemms.symmetric(gram, gram, alpha=c, beta=b)
    factor, shift = rest, a
    for next_a, b, c in steps[1:]:
        gram = gemms.symmetric(gemms.symmetric(gram, rest, beta=a), rest, beta=a)
        a, rest = next_a, gemms.symmetric(gram, gram, alpha=c, beta=b)
        # From here Q holds its I: kept apart, a small Q would be the difference of large terms.
        factor, shift = gemms.symmetric(factor, rest, beta=a, gamma=shift, delta=a * shift), 0.0
    return factor, shift


class _Gemms:
    def __init__(self, device: torch.device, norms: Norms) -> None:
        self._architecture, self._norms = architecture_of(device), norms

    def symmetric(
        self,
        a: torch.Tensor,
        b: torch.Tensor,
        alpha: float = 1.0,
        beta: float = 0.0,
        gamma: float = 0.0,
        delta: float = 0.0,
        norm_power: int = 0,
    ) -> torch.Tensor:
        """alpha A B^T + beta A + gamma B + delta I, which the caller knows to be symmetric."""
        count, rows, _ = a.shape
        d = a.new_empty(count, rows, rows)
        self.launch(a, b, d, True, (alpha, beta, gamma, delta), norm_power)
        return d

    def launch(
        self,
        a: torch.Tensor,
        b: torch.Tensor,
        d: torch.Tensor,
        symmetric: bool,
        factors: tuple[float, float, float, float],
        norm_power: int,
    ) -> None:
        count, rows, columns = d.shape
        tiling = tiling_for(self._architecture, rows, symmetric)
        down, across = -(-rows // tiling.rows), -(-columns // tiling.columns)
        tiles = down * (down + 1) // 2 if symmetric else down * across
        a_tiles = b_tiles = None
        if tiling.descriptors:
            b_tile = [tiling.columns, _TILE_DEPTH] if symmetric else [_TILE_DEPTH, tiling.columns]
            a_tiles = TensorDescriptor.from_tensor(a, [1, tiling.rows, _TILE_DEPTH])
            b_tiles = TensorDescriptor.from_tensor(b, [1, *b_tile])
        gemm_kernels.gemm[(count * tiles,)](
            *(a, b, d, a_tiles, b_tiles, rows, columns, _loop_bound(a.shape[2])),
            *(*factors, *self._norms, norm_power),
            *(symmetric, tiling.rows, tiling.columns, _TILE_DEPTH),
            num_warps=tiling.warps,
            num_stages=tiling.stages,
            enable_fp_fusion=True,
        )


def _on_chip(x: torch.Tensor, norms: Norms, steps: Steps, uploads: Uploads) -> torch.Tensor:
    count, rows, columns = x.shape
    edge = _ON_CHIP_EDGE if columns > _ON_CHIP_EDGE // 2 else _ON_CHIP_EDGE // 2
    numbers = array.array("d", [number for step in steps for number in step])
    coefficients = uploads.table([numbers.tobytes()], x.device)
    # AMD's warps are twice as wide, and eight would each get too few registers.
    warps = 4 if architecture_of(x.device).startswith("gfx") else edge // 16
    gemm_kernels.iterate_on_chip[(count,)](
        *(x, rows, columns, coefficients, _loop_bound(len(steps)), *norms, edge),
        num_warps=warps,
        num_stages=1,
        enable_fp_fusion=True,
    )
    return x


def _loop_bound(count: int) -> Any:
    """Under NumPy 2.4, the interpreter of Triton 3.6 can only loop up to a constant."""
    return tl.constexpr(count) if _triton.is_interpreted() else count
