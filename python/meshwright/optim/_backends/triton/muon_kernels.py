"""Muon's three passes over memory, each one launch for a batch of equal matrices.

X is the direction in fp16, times the power of two that brings its largest element to 2^13. That
scaling is exact, and the first GEMMs divide by the norm. The largest element and the sum of squares
are gathered as integers, so no order of programs or lanes can change a bit of them.
"""

import triton
import triton.language as tl

from meshwright._triton.elements import magnitude_bits, narrow, power_of_two, widen
from meshwright.optim._backends.triton import records
from meshwright.optim._backends.triton.records import blend, is_taken, pointer, update_rule

# fp16 then has 27 binades of full precision below the largest element, which cannot round to inf.
TOP_EXPONENT = tl.constexpr(13)


@triton.jit
def _direction(
    record: tl.tensor,
    offsets: tl.tensor,
    inside: tl.tensor,
    gradient_type: tl.constexpr,
    momentum_type: tl.constexpr,
    aligned: tl.constexpr,
    advances: tl.constexpr,
) -> tl.tensor:
    """Without a momentum it is the gradient itself."""
    gradients = pointer(record, records.GRADIENT, gradient_type, aligned) + offsets
    direction = widen(tl.load(gradients, inside, other=0), gradient_type)
    if momentum_type is not None:
        keep, take = blend(record, records.KEEP)
        momenta = pointer(record, records.MOMENTUM, momentum_type, aligned) + offsets
        taken = direction * take
        mean = widen(tl.load(momenta, inside, other=0), momentum_type) * keep + taken
        if advances:
            tl.store(momenta, narrow(mean, momentum_type), inside)
        direction = tl.where(tl.load(record + records.NESTEROV) != 0, mean * keep + taken, mean)
    return direction


@triton.jit
def measure(
    table: tl.tensor,
    size: tl.tensor,
    gradient_type: tl.constexpr,
    momentum_type: tl.constexpr,
    aligned: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Finds each direction's largest magnitude, and writes no state."""
    blocks = tl.cdiv(size, block)
    record = table + tl.program_id(0) // blocks * records.MATRIX_WORDS
    offsets = (tl.program_id(0) % blocks).to(tl.int64) * block + tl.arange(0, block)
    direction = _direction(
        record, offsets, offsets < size, gradient_type, momentum_type, aligned, False
    )
    peak = tl.max(magnitude_bits(direction), 0).to(tl.int64)
    tl.atomic_max(record + records.PEAK, peak, sem="relaxed")


@triton.jit
def _own_tile(
    table: tl.tensor, rows: tl.tensor, columns: tl.tensor, edge: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This program's record, and its rows and columns of an X of that size."""
    across = tl.cdiv(columns, edge)
    tiles = tl.cdiv(rows, edge) * across
    tile = tl.program_id(0) % tiles
    record = table + tl.program_id(0) // tiles * records.MATRIX_WORDS
    return (
        record,
        tile // across * edge + tl.arange(0, edge),
        tile % across * edge + tl.arange(0, edge),
    )


@triton.jit
def _elements(
    down: tl.tensor, along: tl.tensor, rows: tl.tensor, columns: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    offsets = down.to(tl.int64)[:, None] * columns + along[None, :]
    return offsets, (down < rows)[:, None] & (along < columns)[None, :]


@triton.jit
def _start_of_x(x: tl.tensor, record: tl.tensor, aligned: tl.constexpr) -> tl.tensor:
    place = tl.load(record + records.PLACE)
    if aligned:
        place = tl.multiple_of(place, 8)
    return x + place


@triton.jit
def _scaled(direction: tl.tensor, record: tl.tensor, square_unit: tl.tensor) -> tl.tensor:
    """Rounds to X's elements, and adds their squares to the record."""
    peak = tl.load(record + records.PEAK).to(tl.int32)
    # A subnormal's bits are its value in units of 2^-149.
    subnormal = (peak.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 149
    biased = tl.where(peak >> 23 == 0, tl.maximum(subnormal, -22), peak >> 23)
    shift = TOP_EXPONENT + 127 - biased  # Up to 162, which one fp32 factor cannot hold.
    x = (direction * power_of_two(shift >> 1) * power_of_two(shift - (shift >> 1))).to(tl.float16)
    # Rounded up, since too small a norm would let the iteration diverge.
    squares = tl.ceil(x.to(tl.float32) * x.to(tl.float32) * square_unit).to(tl.int64)
    tl.atomic_add(record + records.SQUARES, tl.sum(tl.sum(squares, 1), 0), sem="relaxed")
    return x


@triton.jit
def advance(
    table: tl.tensor,
    x: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    padded_rows: tl.tensor,
    padded_columns: tl.tensor,
    square_unit: tl.tensor,
    gradient_type: tl.constexpr,
    momentum_type: tl.constexpr,
    aligned: tl.constexpr,
    edge: tl.constexpr,
) -> None:
    """Updates the momenta, and writes each X with zeros in its padding."""
    record, down, along = _own_tile(table, padded_rows, padded_columns, edge)
    if is_taken(record):
        places, in_x = _elements(down, along, padded_rows, padded_columns)
        targets = _start_of_x(x, record, aligned) + places
        if tl.load(record + records.TURNED) != 0:
            offsets, inside = _elements(along, down, columns, rows)
            tile = _direction(record, offsets, inside, gradient_type, momentum_type, aligned, True)
            tl.store(targets, tl.trans(_scaled(tile, record, square_unit)), in_x)
        else:
            offsets, inside = _elements(down, along, rows, columns)
            tile = _direction(record, offsets, inside, gradient_type, momentum_type, aligned, True)
            tl.store(targets, _scaled(tile, record, square_unit), in_x)


@triton.jit
def update_weights(
    record: tl.tensor,
    update: tl.tensor,
    offsets: tl.tensor,
    inside: tl.tensor,
    weight_type: tl.constexpr,
    has_master: tl.constexpr,
    aligned: tl.constexpr,
) -> None:
    keep, rate = update_rule(record)
    weights = pointer(record, records.WEIGHT, weight_type, aligned) + offsets
    values = widen(tl.load(weights, inside), weight_type)
    if has_master:
        masters = pointer(record, records.MASTER, "float32", aligned) + offsets
        precise = tl.load(masters, inside)
        # A weight that its master no longer rounds to has been written by someone else.
        rounded = widen(narrow(precise, weight_type), weight_type)
        values = tl.where(rounded == values, precise, values) * keep - update * rate
        tl.store(masters, values, inside)
    else:
        values = values * keep - update * rate
    tl.store(weights, narrow(values, weight_type), inside)


@triton.jit
def _deliver(
    record: tl.tensor,
    update: tl.tensor,
    offsets: tl.tensor,
    inside: tl.tensor,
    weight_type: tl.constexpr,
    has_master: tl.constexpr,
    overwrites: tl.constexpr,
    aligned: tl.constexpr,
) -> None:
    if overwrites:
        scaled = update * records.double(record, records.RATE).to(tl.float32)
        targets = pointer(record, records.WEIGHT, weight_type, aligned) + offsets
        tl.store(targets, narrow(scaled, weight_type), inside)
    else:
        update_weights(record, update, offsets, inside, weight_type, has_master, aligned)


@triton.jit
def apply(
    table: tl.tensor,
    x: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    padded_rows: tl.tensor,
    padded_columns: tl.tensor,
    weight_type: tl.constexpr,
    has_master: tl.constexpr,
    overwrites: tl.constexpr,
    aligned: tl.constexpr,
    edge: tl.constexpr,
) -> None:
    """Decays the weights and subtracts each X, or with `overwrites` sets them to RATE X."""
    record, down, along = _own_tile(table, padded_rows, padded_columns, edge)
    if is_taken(record):
        places, in_x = _elements(down, along, padded_rows, padded_columns)
        update = tl.load(_start_of_x(x, record, aligned) + places, in_x, other=0)
        if tl.load(record + records.TURNED) != 0:
            offsets, inside = _elements(along, down, columns, rows)
            tile = tl.trans(update).to(tl.float32)
            _deliver(record, tile, offsets, inside, weight_type, has_master, overwrites, aligned)
        else:
            offsets, inside = _elements(down, along, rows, columns)
            tile = update.to(tl.float32)
            _deliver(record, tile, offsets, inside, weight_type, has_master, overwrites, aligned)
