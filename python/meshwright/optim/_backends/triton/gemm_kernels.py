"""The iteration's GEMMs, on dense batches of fp16 matrices whose sides are multiples of 16.

Sums are fp32 and never split among programs, so a matrix's bits do not depend on its batch.
"""

import triton
import triton.language as tl

from meshwright.optim._backends.triton import records

# Tiles that run together lie in a band of this many rows, and so share their operands in L2.
_BAND = tl.constexpr(8)


@triton.jit
def _triangle_row(index: tl.tensor) -> tl.tensor:
    """The row of the tile with that number, counting a lower triangle row by row."""
    row = ((tl.sqrt(8 * index.to(tl.float32) + 1) - 1) * 0.5).to(tl.int32)
    row = tl.where(row * (row + 1) // 2 > index, row - 1, row)  # The root is approximate.
    return tl.where((row + 1) * (row + 2) // 2 <= index, row + 1, row)


@triton.jit
def _triangle_tile(index: tl.tensor, side: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A band is a rectangle, taken column by column, and then a small triangle."""
    top = _triangle_row(index) // _BAND * _BAND
    height = tl.minimum(side - top, _BAND)
    within = index - top * (top + 1) // 2
    beyond = tl.maximum(within - top * height, 0)
    row = _triangle_row(beyond)
    in_rectangle = within < top * height
    return (
        top + tl.where(in_rectangle, within % height, row),
        tl.where(in_rectangle, within // height, top + beyond - row * (row + 1) // 2),
    )


@triton.jit
def _rectangle_tile(
    index: tl.tensor, down: tl.tensor, across: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    top = index // (_BAND * across) * _BAND
    height = tl.minimum(down - top, _BAND)
    within = index - top * across
    return top + within % height, within // height


@triton.jit
def _inverse_square_norm(table: tl.tensor, matrix: tl.tensor, square_unit: tl.tensor) -> tl.tensor:
    """A zero matrix stays zero."""
    squares = tl.load(table + matrix * records.MATRIX_WORDS + records.SQUARES)
    return tl.where(squares > 0, square_unit / tl.maximum(squares, 1).to(tl.float32), 0.0)


@triton.jit(do_not_specialize=["norm_power"])
def gemm(
    a: tl.tensor,
    b: tl.tensor,
    d: tl.tensor,
    a_tiles: tl.tensor,
    b_tiles: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    depth: tl.tensor,
    alpha: tl.tensor,
    beta: tl.tensor,
    gamma: tl.tensor,
    delta: tl.tensor,
    table: tl.tensor,
    square_unit: tl.tensor,
    norm_power: tl.tensor,
    symmetric: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_columns: tl.constexpr,
    tile_depth: tl.constexpr,
) -> None:
    """D = (alpha A B + beta A + gamma B + delta I) / |X|^norm_power.

    If `symmetric`, B is given transposed, and only D's lower tiles are computed, and then mirrored.
    `a_tiles` and `b_tiles` are tensor descriptors of A and B, or None.
    """
    down = tl.cdiv(rows, tile_rows)
    if symmetric:
        tiles = down * (down + 1) // 2
        row, column = _triangle_tile(tl.program_id(0) % tiles, down)
    else:
        tiles = down * tl.cdiv(columns, tile_columns)
        row, column = _rectangle_tile(tl.program_id(0) % tiles, down, tiles // down)
    matrix = tl.program_id(0) // tiles
    top, left = row * tile_rows, column * tile_columns
    i, j = top + tl.arange(0, tile_rows), left + tl.arange(0, tile_columns)
    a += matrix.to(tl.int64) * rows * depth
    b += matrix.to(tl.int64) * columns * depth
    d += matrix.to(tl.int64) * rows * columns

    sums = tl.zeros((tile_rows, tile_columns), tl.float32)
    for first in range(0, depth, tile_depth):
        if a_tiles is not None:
            from_a = a_tiles.load([matrix, top, first]).reshape(tile_rows, tile_depth)
            if symmetric:
                from_b = b_tiles.load([matrix, left, first]).reshape(tile_columns, tile_depth).T
            else:
                from_b = b_tiles.load([matrix, first, left]).reshape(tile_depth, tile_columns)
        else:
            k = first + tl.arange(0, tile_depth)
            in_a = (i < rows)[:, None] & (k < depth)[None, :]
            in_b = (k < depth)[:, None] & (j < columns)[None, :]
            from_a = tl.load(a + (i[:, None] * depth + k[None, :]), in_a, other=0)
            if symmetric:
                from_b = tl.load(b + (j[None, :] * depth + k[:, None]), in_b, other=0)
            else:
                from_b = tl.load(b + (k[:, None] * columns + j[None, :]), in_b, other=0)
        sums = tl.dot(from_a, from_b, sums)

    offsets = i[:, None] * columns + j[None, :]
    inside = (i < rows)[:, None] & (j < columns)[None, :]
    sums *= alpha
    if gamma != 0:
        sums += gamma * tl.load(b + offsets, inside, other=0).to(tl.float32)
    if symmetric:
        if beta != 0:
            sums += beta * tl.load(a + offsets, inside, other=0).to(tl.float32)
        sums += tl.where(i[:, None] == j[None, :], delta, 0.0)
    if norm_power != 0:
        scale = _inverse_square_norm(table, matrix, square_unit)
        sums *= tl.where(norm_power == 2, scale, tl.sqrt(scale))
    result = sums.to(tl.float16)
    if symmetric:
        if row == column:  # The product of two rounded matrices is not quite symmetric.
            tl.store(d + offsets, tl.where(i[:, None] >= j[None, :], result, result.T), inside)
        else:
            tl.store(d + offsets, result, inside)
            mirrored = (j < rows)[:, None] & (i < columns)[None, :]
            tl.store(d + (j[:, None] * columns + i[None, :]), result.T, mirrored)
    else:
        tl.store(d + offsets, result, inside)


@triton.jit(do_not_specialize=["steps"])
def iterate_on_chip(
    x: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    coefficients: tl.tensor,
    steps: tl.tensor,
    table: tl.tensor,
    square_unit: tl.tensor,
    edge: tl.constexpr,
) -> None:
    """Every step of the standard form, in place, for matrices that fit in one tile."""
    matrix = tl.program_id(0)
    lanes = tl.arange(0, edge)
    places = x + matrix.to(tl.int64) * rows * columns + (lanes[:, None] * columns + lanes[None, :])
    inside = (lanes < rows)[:, None] & (lanes < columns)[None, :]
    values = tl.load(places, inside, other=0)
    first_scale = _inverse_square_norm(table, matrix, square_unit)
    for step in range(steps):
        a = records.double(coefficients + 3 * step, 0).to(tl.float32)
        b = records.double(coefficients + 3 * step, 1).to(tl.float32)
        c = records.double(coefficients + 3 * step, 2).to(tl.float32)
        scale = tl.where(step == 0, first_scale, 1.0)
        gram = (tl.dot(values, values.T) * scale).to(tl.float16)
        # Here a I is rounded into the factor: adding a X to the sums would spill registers.
        sums = b * gram.to(tl.float32) + tl.where(lanes[:, None] == lanes[None, :], a, 0.0)
        factor = tl.dot((c * gram.to(tl.float32)).to(tl.float16), gram, sums).to(tl.float16)
        values = (tl.dot(factor, values) * tl.sqrt(scale)).to(tl.float16)
    tl.store(places, values, inside)
