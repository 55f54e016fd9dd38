"""The 16-bit hooks' arithmetic on a GPU: one launch and one pass for each of its three phases.

Import it only where Triton is installed. The bits are those of the packers in packers.py.
"""

import functools

import torch
import triton
import triton.language as tl

from meshwright import _running, _triton
from meshwright._dtypes import dtype_name
from meshwright._triton.elements import magnitude_bits, narrow, power_of_two, widen

from .packers import largest_sendable

_ELEMENTS = tl.constexpr(_running.BLOCK_ELEMENTS)
_WORDS = tl.constexpr(_running.BLOCK_WORDS)
_LEAST_EXPONENT = tl.constexpr(-126)
_INFINITY_BITS = tl.constexpr(0x7F800000)
_BLOCKS_A_PROGRAM = tl.constexpr(4)


@triton.jit
def _own_blocks(count: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A column of block numbers within a message, and whether each exists."""
    first = tl.program_id(0).to(tl.int64) * _BLOCKS_A_PROGRAM
    blocks = (first + tl.arange(0, _BLOCKS_A_PROGRAM))[:, None]
    return blocks, blocks < count


@triton.jit
def _in_bucket(
    starts: tl.tensor, blocks: tl.tensor, bucket_blocks: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The offsets of the blocks' elements, and which are not padding."""
    start = tl.load(starts + tl.minimum(blocks, bucket_blocks))
    end = tl.load(starts + tl.minimum(blocks + 1, bucket_blocks))
    offsets = start + tl.arange(0, _ELEMENTS)[None, :]
    return offsets, offsets < end


@triton.jit
def _store(
    message: tl.tensor,
    blocks: tl.tensor,
    exists: tl.tensor,
    values: tl.tensor,
    exponent: tl.tensor,
    wire: tl.constexpr,
) -> None:
    words = message + blocks * _WORDS
    tl.store(words + tl.arange(0, _ELEMENTS)[None, :], narrow(values, wire), exists)
    tl.store(words + _ELEMENTS, exponent.to(tl.int16), exists)


@triton.jit
def _average(
    messages: tl.tensor,
    blocks: tl.tensor,
    exists: tl.tensor,
    count: tl.tensor,
    ranks: tl.constexpr,
    wire: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """At the largest exponent of any message, which is returned too."""
    common = tl.full((_BLOCKS_A_PROGRAM, 1), _LEAST_EXPONENT, tl.int32)
    for rank in range(ranks):
        words = messages + (rank * count + blocks) * _WORDS
        common = tl.maximum(common, tl.load(words + _ELEMENTS, exists, other=0).to(tl.int32))
    total = tl.zeros((_BLOCKS_A_PROGRAM, _ELEMENTS), tl.float32)
    for rank in range(ranks):
        words = messages + (rank * count + blocks) * _WORDS
        exponent = tl.load(words + _ELEMENTS, exists, other=0).to(tl.int32)
        # A weight of zero would turn inf into NaN.
        weight = power_of_two(tl.maximum(exponent - common, _LEAST_EXPONENT))
        stored = tl.load(words + tl.arange(0, _ELEMENTS)[None, :], exists, other=0)
        total += widen(stored, wire) * weight
    return total * (1 / ranks), common


@triton.jit(do_not_specialize=["count", "first_block", "bucket_blocks"])
def pack(
    bucket: tl.tensor,
    starts: tl.tensor,
    message: tl.tensor,
    count: tl.tensor,
    first_block: tl.tensor,
    bucket_blocks: tl.tensor,
    limit: tl.tensor,
    top: tl.constexpr,
    least: tl.constexpr,
    dtype: tl.constexpr,
    wire: tl.constexpr,
) -> None:
    blocks, exists = _own_blocks(count)
    offsets, inside = _in_bucket(starts, first_block + blocks, bucket_blocks)
    values = widen(tl.load(bucket + offsets, inside & exists, other=0), dtype)
    is_finite = magnitude_bits(values) < _INFINITY_BITS
    values = tl.where(is_finite, tl.minimum(tl.maximum(values, -limit), limit), values)
    largest = tl.max(tl.where(is_finite, magnitude_bits(values), 0), 1)[:, None]
    exponent = tl.maximum((largest >> 23) - 127 - top, least)
    _store(message, blocks, exists, values * power_of_two(-exponent), exponent, wire)


@triton.jit(do_not_specialize=["count"])
def average_packed(
    messages: tl.tensor,
    average: tl.tensor,
    count: tl.tensor,
    ranks: tl.constexpr,
    wire: tl.constexpr,
) -> None:
    blocks, exists = _own_blocks(count)
    values, exponent = _average(messages, blocks, exists, count, ranks, wire)
    _store(average, blocks, exists, values, exponent, wire)


@triton.jit(do_not_specialize=["count", "first_block", "bucket_blocks"])
def unpack_average(
    messages: tl.tensor,
    bucket: tl.tensor,
    starts: tl.tensor,
    count: tl.tensor,
    first_block: tl.tensor,
    bucket_blocks: tl.tensor,
    ranks: tl.constexpr,
    dtype: tl.constexpr,
    wire: tl.constexpr,
) -> None:
    blocks, exists = _own_blocks(count)
    values, exponent = _average(messages, blocks, exists, count, ranks, wire)
    offsets, inside = _in_bucket(starts, first_block + blocks, bucket_blocks)
    tl.store(bucket + offsets, narrow(values * power_of_two(exponent), dtype), inside & exists)


class TritonPacker:
    def __init__(
        self, gradients: torch.Tensor, layout: _running.BlockLayout, wire: torch.dtype
    ) -> None:
        is_fp32 = gradients.dtype == torch.float32
        self._bucket = gradients if is_fp32 else gradients.view(torch.int16)
        self._runs = tuple(layout.elements_in(0, layout.blocks))
        self._blocks = layout.blocks
        self._dtype, self._wire = dtype_name(gradients.dtype), dtype_name(wire)
        top, scales_up = _running.scale_rule(self._wire)
        least = _LEAST_EXPONENT.value if scales_up else 0
        self._scaling = largest_sendable(gradients.dtype, wire), top, least

    def pack(self, first_block: int, message: torch.Tensor) -> None:
        where = len(message), first_block, self._blocks
        operands = self._bucket, self._starts(), message
        self._launch(pack, len(message), *operands, *where, *self._scaling, self._dtype)

    def average_packed(self, messages: torch.Tensor, average: torch.Tensor) -> None:
        self._launch(average_packed, len(average), messages, average, len(average), len(messages))

    def unpack_average(self, messages: torch.Tensor, first_block: int) -> None:
        ranks, count, _ = messages.shape
        operands = messages, self._bucket, self._starts()
        where = count, first_block, self._blocks
        self._launch(unpack_average, count, *operands, *where, ranks, self._dtype)

    def _starts(self) -> torch.Tensor:
        device = self._bucket.device
        stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
        return _block_starts(self._runs, device, stream)

    def _launch(self, kernel: triton.JITFunction, blocks: int, *arguments: object) -> None:
        programs = -(-blocks // _BLOCKS_A_PROGRAM.value)
        with _triton.launching_on(self._bucket.device):
            kernel[(programs,)](*arguments, self._wire, enable_fp_fusion=False)


@functools.lru_cache(maxsize=1024)  # More buckets than a model has. Each takes 8 bytes a block.
def _block_starts(
    runs: tuple[tuple[int, int], ...], device: torch.device, stream: object
) -> torch.Tensor:
    """Each block's first element, and then the bucket's size. Only `stream` may use the result."""
    starts = [torch.arange(a, a + n, _running.BLOCK_ELEMENTS, device="cpu") for a, n in runs]
    size = torch.tensor([sum(count for _, count in runs)], device="cpu")
    return torch.cat([*starts, size]).to(device)
