"""The records through which one launch reaches many tensors: 64-bit words, one row a tensor."""

import struct

import triton
import triton.language as tl

# Addresses. One of 0 is absent.
GRADIENT = tl.constexpr(0)
MOMENTUM = tl.constexpr(1)
WEIGHT = tl.constexpr(2)
MASTER = tl.constexpr(3)
LR = tl.constexpr(4)  # An fp32 scalar that multiplies RATE and DECAY.
TAKEN = tl.constexpr(5)  # A boolean scalar. If it is false, nothing is written.
# Doubles: W <- (1 - DECAY) W - RATE U, and M <- KEEP M + (1 - KEEP) G.
RATE = tl.constexpr(6)
DECAY = tl.constexpr(7)
KEEP = tl.constexpr(8)

# The rest of the record of one of Muon's matrices.
NESTEROV = tl.constexpr(9)
TURNED = tl.constexpr(10)  # Whether X is its transpose.
PLACE = tl.constexpr(11)  # The element at which its X starts in the buffer.
NUMBER = tl.constexpr(12)  # Of a shard: which matrix it is a part of.
PEAK = tl.constexpr(13)  # The fp32 bits of the direction's largest magnitude.
SQUARES = tl.constexpr(14)  # The sum of X's squares, in fixed point.
MATRIX = struct.Struct("6q3d6q")
MATRIX_WORDS = tl.constexpr(MATRIX.size // 8)

# The rest of the record of one of AdamW's tensors. MOMENTUM is its first moment.
SECOND_MOMENT = tl.constexpr(9)
SECOND_KEEP = tl.constexpr(10)
EPSILON = tl.constexpr(11)
CORRECTIONS = tl.constexpr(12)  # Two doubles: 1 - beta1^t, and the root of 1 - beta2^t.
ADAMW = struct.Struct("6q3dq4d2q")

# A gradient to scan, after GRADIENT. The first record is told of any element that is not finite.
NOT_FINITE = tl.constexpr(1)
SCAN = struct.Struct("4q")

# The records of AdamW and of the scan end with the tensor's size, and the first program on it.


@triton.jit
def pointer(
    record: tl.tensor, word: tl.constexpr, dtype: tl.constexpr, aligned: tl.constexpr
) -> tl.tensor:
    """To elements as `narrow` gives them. With `aligned`, loads may take 16 bytes at a time."""
    if dtype == "float32":
        start = tl.load(record + word).to(tl.pointer_type(tl.float32))
    else:
        start = tl.load(record + word).to(tl.pointer_type(tl.int16))
    if aligned:
        start = tl.multiple_of(start, 16)
    return start


@triton.jit
def double(record: tl.tensor, word: tl.constexpr) -> tl.tensor:
    return tl.load(record + word).to(tl.float64, bitcast=True)


@triton.jit
def blend(record: tl.tensor, word: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """A running mean's factors on itself and on the new value."""
    keep = double(record, word)
    return keep.to(tl.float32), (1 - keep).to(tl.float32)


@triton.jit
def is_taken(record: tl.tensor) -> tl.tensor:
    address = tl.load(record + TAKEN)
    return tl.load(address.to(tl.pointer_type(tl.int8)), mask=address != 0, other=1) != 0


@triton.jit
def update_rule(record: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The factors on the weight and on the update."""
    address = tl.load(record + LR)
    lr = tl.load(address.to(tl.pointer_type(tl.float32)), mask=address != 0, other=1).to(tl.float64)
    keep = 1 - lr * double(record, DECAY)
    return keep.to(tl.float32), (lr * double(record, RATE)).to(tl.float32)


@triton.jit
def locate(
    table: tl.tensor, count: tl.tensor, words: tl.constexpr, block: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This program's record, its first element in that tensor, and the elements from there on."""
    program = tl.program_id(0)
    low = program * 0
    high = low + count
    while high - low > 1:
        middle = (low + high) // 2
        is_reached = tl.load(table + middle * words + (words - 1)) <= program
        low = tl.where(is_reached, middle, low)
        high = tl.where(is_reached, high, middle)
    record = table + low * words
    first = (program - tl.load(record + (words - 1))) * block
    return record, first, tl.load(record + (words - 2)) - first
