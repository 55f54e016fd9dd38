"""AdamW and the scan for infinities: one launch over tensors of any sizes.

A whole block at aligned addresses moves 16 bytes at a time. Any other goes element by element.
"""

import triton
import triton.language as tl

from meshwright._triton.elements import magnitude_bits, narrow, widen
from meshwright.optim._backends.triton import records
from meshwright.optim._backends.triton.muon_kernels import update_weights
from meshwright.optim._backends.triton.records import blend, double, is_taken, locate, pointer

_INFINITY_BITS = tl.constexpr(0x7F800000)
_SCAN_WORDS = tl.constexpr(records.SCAN.size // 8)
_ADAMW_WORDS = tl.constexpr(records.ADAMW.size // 8)


@triton.jit
def scan(table: tl.tensor, count: tl.tensor, dtype: tl.constexpr, block: tl.constexpr) -> None:
    record, first, left = locate(table, count, _SCAN_WORDS, block)
    lanes = tl.arange(0, block)
    if (left >= block) & (tl.load(record + records.GRADIENT) % 16 == 0):
        stored = tl.load(pointer(record, records.GRADIENT, dtype, True) + first + lanes)
        peak = tl.max(magnitude_bits(widen(stored, dtype)), 0)
    else:
        gradients = pointer(record, records.GRADIENT, dtype, False) + first + lanes
        peak = tl.max(magnitude_bits(widen(tl.load(gradients, lanes < left, other=0), dtype)), 0)
    if peak >= _INFINITY_BITS:
        tl.store(table + records.NOT_FINITE, 1)


@triton.jit
def _adamw_block(
    record: tl.tensor,
    offsets: tl.tensor,
    inside: tl.tensor,
    gradient_type: tl.constexpr,
    mean_type: tl.constexpr,
    square_type: tl.constexpr,
    weight_type: tl.constexpr,
    has_master: tl.constexpr,
    aligned: tl.constexpr,
) -> None:
    gradients = pointer(record, records.GRADIENT, gradient_type, aligned) + offsets
    means = pointer(record, records.MOMENTUM, mean_type, aligned) + offsets
    squares = pointer(record, records.SECOND_MOMENT, square_type, aligned) + offsets
    slope = widen(tl.load(gradients, inside), gradient_type)
    keep, take = blend(record, records.KEEP)
    mean = widen(tl.load(means, inside), mean_type) * keep + slope * take
    keep, take = blend(record, records.SECOND_KEEP)
    square = widen(tl.load(squares, inside), square_type) * keep + slope * take * slope
    tl.store(means, narrow(mean, mean_type), inside)
    tl.store(squares, narrow(square, square_type), inside)
    correction = double(record, records.CORRECTIONS).to(tl.float32)
    root_correction = double(record, records.CORRECTIONS + 1).to(tl.float32)
    divisor = tl.sqrt(square) / root_correction + double(record, records.EPSILON).to(tl.float32)
    update = mean / (divisor * correction)
    update_weights(record, update, offsets, inside, weight_type, has_master, aligned)


@triton.jit
def adamw(
    table: tl.tensor,
    count: tl.tensor,
    gradient_type: tl.constexpr,
    mean_type: tl.constexpr,
    square_type: tl.constexpr,
    weight_type: tl.constexpr,
    has_master: tl.constexpr,
    block: tl.constexpr,
) -> None:
    record, first, left = locate(table, count, _ADAMW_WORDS, block)
    if is_taken(record):
        addresses = tl.load(record + records.GRADIENT) | tl.load(record + records.MOMENTUM)
        addresses |= tl.load(record + records.WEIGHT) | tl.load(record + records.MASTER)
        addresses |= tl.load(record + records.SECOND_MOMENT)
        lanes = tl.arange(0, block)
        # fmt: off
        if (left >= block) & (addresses % 16 == 0):
            _adamw_block(record, first + lanes, lanes < block, gradient_type, mean_type,
                         square_type, weight_type, has_master, True)
        else:
            _adamw_block(record, first + lanes, lanes < left, gradient_type, mean_type,
                         square_type, weight_type, has_master, False)
        # fmt: on
