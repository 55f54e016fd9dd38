"""Finds the matrices within tensors, and launches Muon's passes over a batch of them."""

import struct
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch

from meshwright import _running
from meshwright.optim._backends.triton import muon_kernels, records
from meshwright.optim._backends.triton.iteration import Norms
from meshwright.optim._backends.triton.tables import Operand, Uploads

# X's sides are padded to this: descriptors need aligned rows, and unaligned pointers spill.
PADDING = 16
_TILE_EDGE, _BLOCK, _WARPS = 64, 4096, 8
# The PEAK under which `advance` leaves an fp16 input as it is.
(_UNSCALED,) = struct.unpack("i", struct.pack("f", 2.0**muon_kernels.TOP_EXPONENT.value))


class Stack(NamedTuple):
    """Equal matrices within a dense tensor: one part of the split, of each expert."""

    first: int  # In elements, as `stride` is.
    stride: int
    numbers: Sequence[int]  # Of each, among the matrices of the whole parameter.
    rows: int
    columns: int
    factor: float


def stacks_in(
    shape: Sequence[int],
    options: _running.MuonOptions,
    held: Sequence[Sequence[int]] | None = None,
) -> list[Stack]:
    """Of a parameter of `shape`, or of the shard that holds those indices of each dimension."""
    count, rows, columns = options.stack(shape)
    if count * rows * columns == 0:
        return []
    held = [range(size) for size in shape] if held is None else held
    is_stack = len(shape) == 3 and not options.flatten
    experts, own_rows, *rest = held if is_stack else (range(1), *held)
    width = torch.Size(map(len, rest)).numel()
    split = options.split or [rows]
    edges = [bisect_left(own_rows, edge) for edge in accumulate(split, initial=0)]
    return [
        Stack(
            first * width,
            len(own_rows) * width,
            [part * count + expert for expert in experts],
            end - first,
            width,
            options.shape_factor(split[part], columns),
        )
        for part, (first, end) in enumerate(pairwise(edges))
    ]


class Rule(NamedTuple):
    """What a record holds for one tensor besides its addresses. See records.py."""

    lr: int = 0
    taken: int = 0
    rate: float = 1.0
    decay: float = 0.0
    keep: float = 0.0
    nesterov: bool = False


class Operands(NamedTuple):
    """Without momenta, the gradients are directions and the weights get the updates."""

    device: torch.device
    rules: list[Rule]
    gradients: Operand
    weights: Operand
    momenta: Operand | None = None
    masters: Operand | None = None

    def write_back(self) -> None:
        for operand in self.weights, self.momenta, self.masters:
            if operand is not None:
                operand.write_back()


class Matrix(NamedTuple):
    tensor: int
    first: int
    number: int
    is_tall: bool
    factor: float


def batches_of(
    stacks: Sequence[Sequence[Stack]], turns: bool
) -> Iterator[tuple[int, int, list[Matrix]]]:
    """The rows, columns and members of each batch. With `turns`, tall matrices join wide ones."""
    listed = [(tensor, stack) for tensor, own in enumerate(stacks) for stack in own]
    shapes = [
        (len(s.numbers), s.columns, s.rows)
        if turns and s.rows > s.columns
        else (len(s.numbers), s.rows, s.columns)
        for _, s in listed
    ]
    for pieces in _running.plan_batches(shapes, _running.TRITON_BATCH_ELEMENTS):
        _, rows, columns = shapes[pieces[0][0]]
        members = []
        for index, first, count in pieces:
            tensor, (start, stride, numbers, own_rows, _, factor) = listed[index]
            for i in range(first, first + count):
                members.append(
                    Matrix(tensor, start + i * stride, numbers[i], own_rows != rows, factor)
                )
        yield rows, columns, members


def padded(size: int) -> int:
    return size + -size % PADDING


class Batch:
    """Matrices whose X has one shape, and the table of their records.

    Each X is padded, and follows the last in a buffer of the batch's own. With `starts` it is not
    padded, and lies in a buffer as its matrix does in its tensor, which begins at that element.
    """

    def __init__(
        self,
        operands: Operands,
        shape: tuple[int, int],
        members: Sequence[Matrix],
        uploads: Uploads,
        starts: Sequence[int] | None = None,
        is_scaled: bool = False,
    ) -> None:
        self._operands, self._shape, self._count = operands, shape, len(members)
        self._padded = shape if starts is not None else (padded(shape[0]), padded(shape[1]))
        size = self._padded[0] * self._padded[1]
        places = [starts[m.tensor] + m.first if starts else i * size for i, m in enumerate(members)]
        _, rules, gradients, weights, momenta, masters = operands
        columns = [_addresses(each, members) for each in (gradients, momenta, weights, masters)]
        self._aligned = not any(a % 16 for column in columns for a in column)
        self._aligned &= not any(place % 8 for place in places)
        packed, pack, peak = [], records.MATRIX.pack, _UNSCALED if is_scaled else 0
        for (tensor, _, number, is_tall, factor), place, *addresses in zip(
            members, places, *columns, strict=True
        ):
            lr, taken, rate, decay, keep, nesterov = rules[tensor]
            rule = lr, taken, rate * factor, decay, keep, nesterov
            packed.append(pack(*addresses, *rule, is_tall, place, number, peak, 0))
        self.table = uploads.table(packed, operands.device)
        # The finest unit in which the sum of squares stays within 2^62.
        square_bits = 2 * (muon_kernels.TOP_EXPONENT.value + 1)
        self.norms = Norms(self.table, 2.0 ** (62 - square_bits - size.bit_length()))

    def new_x(self) -> torch.Tensor:
        return self.table.new_empty((self._count, *self._padded), dtype=torch.float16)

    def measure(self) -> None:
        size = self._shape[0] * self._shape[1]
        muon_kernels.measure[(self._count * -(-size // _BLOCK),)](
            self.table, size, *self._sources(), self._aligned, _BLOCK, **PASS_OPTIONS
        )

    def advance(self, x: torch.Tensor) -> None:
        muon_kernels.advance[self._tiles()](
            *(self.table, x, *self._shape, *self._padded, self.norms.square_unit),
            *(*self._sources(), self._aligned, _TILE_EDGE),
            **PASS_OPTIONS,
        )

    def apply(self, x: torch.Tensor) -> None:
        _, _, _, weights, momenta, masters = self._operands
        muon_kernels.apply[self._tiles()](
            *(self.table, x, *self._shape, *self._padded, weights.type_name),
            *(masters is not None, momenta is None, self._aligned, _TILE_EDGE),
            **PASS_OPTIONS,
        )

    def _sources(self) -> tuple[str, str | None]:
        momenta = self._operands.momenta
        return self._operands.gradients.type_name, None if momenta is None else momenta.type_name

    def _tiles(self) -> tuple[int]:
        down, across = (-(-side // _TILE_EDGE) for side in self._padded)
        return (self._count * down * across,)


# Unfused, every variant of a pass rounds alike, and as the CPU kernels do.
PASS_OPTIONS = {"num_warps": _WARPS, "enable_fp_fusion": False}


def _addresses(operand: Operand | None, members: Sequence[Matrix]) -> list[int]:
    if operand is None:
        return [0] * len(members)
    starts, size = operand.addresses, operand.element_bytes
    return [starts[member.tensor] + member.first * size for member in members]
