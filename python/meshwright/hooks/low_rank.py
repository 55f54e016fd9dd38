"""The two back ends of PowerSGD. compress/power_sgd.h describes the phases."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from meshwright import _running


class Matrix(NamedTuple):
    gradient: torch.Tensor  # (rows, columns)
    error: torch.Tensor | None  # (rows, columns)
    start: torch.Tensor  # (rank, columns)
    spare: torch.Tensor  # (rank, columns)
    p: torch.Tensor  # (rank, rows)
    q: torch.Tensor  # (rank, columns)


class NativePhases:
    def __init__(self, matrices: Sequence[Matrix]) -> None:
        self._threads = torch.get_num_threads()
        self._matrices = [
            (
                m.p.shape[1],
                m.q.shape[1],
                len(m.p),
                to_dlpack(m.gradient),
                None if m.error is None else to_dlpack(m.error),
                to_dlpack(m.start),
                to_dlpack(m.spare),
                to_dlpack(m.p),
                to_dlpack(m.q),
            )
            for m in matrices
        ]

    def compute_p(self) -> None:
        _running.compute_p(self._matrices, self._threads)

    def compute_q(self) -> None:
        _running.compute_q(self._matrices, self._threads)

    def decompress(self) -> None:
        _running.decompress(self._matrices, self._threads)


class TensorPhases:
    """Chooses by masks and never by branches, so that the host does not wait for the device."""

    def __init__(self, matrices: Sequence[Matrix], batch_same_shapes: bool) -> None:
        batches: dict[object, list[Matrix]] = {}
        for index, matrix in enumerate(matrices):
            key = matrix.gradient.shape if batch_same_shapes else index
            batches.setdefault(key, []).append(matrix)
        self._batches = list(batches.values())

    def compute_p(self) -> None:
        for batch in self._batches:
            for matrix, q in zip(batch, _orthonormal([m.start for m in batch]), strict=True):
                if matrix.error is not None:
                    matrix.gradient.add_(matrix.error)
                torch.mm(q, matrix.gradient.T, out=matrix.p)

    def compute_q(self) -> None:
        for batch in self._batches:
            for matrix, p in zip(batch, _orthonormal([m.p for m in batch]), strict=True):
                torch.mm(matrix.p.copy_(p), matrix.gradient, out=matrix.q)

    def decompress(self) -> None:
        for batch in self._batches:
            for matrix in batch:
                _decompress(matrix)


def _decompress(matrix: Matrix) -> None:
    gradient, error, start, spare, p, q = matrix
    finite = q.isfinite().all()
    q.masked_fill_(~finite, torch.nan)
    if error is not None:
        torch.where(finite, gradient.addmm_(p.T, q, alpha=-1), error, out=error)
    torch.mm(p.T, q, out=gradient)
    torch.where(finite, torch.where(q.any(1, keepdim=True), q, spare), start, out=start)


def _orthonormal(factors: list[torch.Tensor]) -> torch.Tensor:
    """Gram-Schmidt on the rows of each factor. A dependent row becomes zero; NaN stays."""
    basis = torch.stack(factors)
    largest = basis.abs().amax(2, keepdim=True)
    basis /= largest.masked_fill_(largest == 0, 1)  # Or the squares could overflow or vanish.
    noise = basis.norm(dim=2, keepdim=True) * _running.LEAST_INDEPENDENT_SHARE
    for k in range(basis.shape[1]):
        row, earlier = basis[:, k : k + 1], basis[:, :k]
        # Twice, since fp32 leaves a nearly dependent row far from orthogonal. No matmul
        # here: a GPU may run those in TF32.
        for _ in range(2 if k else 0):
            row -= ((earlier * row).sum(2, keepdim=True) * earlier).sum(1, keepdim=True)
        norm = row.norm(dim=2, keepdim=True)
        row /= norm.masked_fill_(norm <= noise[:, k : k + 1], torch.inf)
    return basis
