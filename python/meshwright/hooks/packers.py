"""The back ends of the 16-bit hooks. With the one in triton_packer.py, they give the same bits.

A message is an int16 tensor of (blocks, BLOCK_WORDS), in the format of compress/sixteen_bit.h.
"""

import functools
import math
import warnings
from typing import Protocol

import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from meshwright import _running, _triton
from meshwright._dtypes import KERNEL_DTYPES, at_least_fp32, dtype_name
from meshwright._running import BLOCK_ELEMENTS, BlockLayout

from .buckets import runs_natively

# The tensor back end's fp32 temporaries take 24 bytes an element, so 200 MiB for this many blocks.
_MOST_TENSOR_BLOCKS = 1 << 15


class Packer(Protocol):
    def pack(self, first_block: int, message: torch.Tensor) -> None: ...

    def average_packed(self, messages: torch.Tensor, average: torch.Tensor) -> None: ...

    def unpack_average(self, messages: torch.Tensor, first_block: int) -> None: ...


def packer_for(gradients: torch.Tensor, layout: BlockLayout, wire: torch.dtype) -> Packer:
    """Ranks need not agree on it, since all give messages of one format."""
    if runs_natively(gradients):
        return NativePacker(gradients, layout, wire)
    is_eligible = _triton.is_gpu(gradients.device) and gradients.dtype in KERNEL_DTYPES
    if is_eligible and _kernels_pass(gradients.device, gradients.dtype, wire):
        from .triton_packer import TritonPacker

        return TritonPacker(gradients, layout, wire)
    return TensorPacker(gradients, layout, wire)


@functools.cache
def _kernels_pass(device: torch.device, dtype: torch.dtype, wire: torch.dtype) -> bool:
    def check() -> None:
        from .triton_packer import TritonPacker

        sizes = [700, 1, 256, 1500]
        wave = torch.arange(2 * sum(sizes), device=device).sin().view(2, -1)
        buckets = (wave * torch.logspace(-4, 4, sum(sizes), device=device)).to(dtype)
        outcomes = []
        for kind in TritonPacker, TensorPacker:
            layout, result = BlockLayout(sizes), torch.empty_like(buckets[0])
            messages = wave.new_empty((3, layout.blocks, _running.BLOCK_WORDS), dtype=torch.int16)
            for bucket, message in zip(buckets, messages, strict=False):
                kind(bucket, layout, wire).pack(0, message)
            kind(result, layout, wire).average_packed(messages[:2], messages[2])
            kind(result, layout, wire).unpack_average(messages[2:], 0)
            outcomes.append(result)
        if not torch.equal(*outcomes):
            raise ArithmeticError("they differ from PyTorch's operations")

    if failure := _triton.failure_of(check, device):
        warnings.warn(
            f"the hook's Triton kernels are not used for {dtype} on {device}: {failure}. "
            "PyTorch's operations take their place, and move ten times the bytes",
            RuntimeWarning,
            stacklevel=1,
        )
    return not failure


def largest_sendable(dtype: torch.dtype, wire: torch.dtype) -> float:
    """The largest magnitude that is still finite in the bucket after rounding for the wire."""
    bucket = torch.finfo(dtype)
    coarsest = max(bucket.eps, torch.finfo(wire).eps)
    return math.ldexp(2 - coarsest, math.frexp(bucket.max)[1] - 1)


class NativePacker:
    def __init__(self, gradients: torch.Tensor, layout: BlockLayout, wire: torch.dtype) -> None:
        self._bucket, self._layout, self._wire = to_dlpack(gradients), layout, dtype_name(wire)
        self._threads = torch.get_num_threads()

    def pack(self, first_block: int, message: torch.Tensor) -> None:
        _running.pack(
            self._bucket, self._layout, first_block, self._wire, to_dlpack(message), self._threads
        )

    def average_packed(self, messages: torch.Tensor, average: torch.Tensor) -> None:
        _running.average_packed(
            to_dlpack(messages), len(messages), self._wire, to_dlpack(average), self._threads
        )

    def unpack_average(self, messages: torch.Tensor, first_block: int) -> None:
        source = (to_dlpack(messages), len(messages), self._wire)
        _running.unpack_average(*source, self._bucket, self._layout, first_block, self._threads)


class TensorPacker:
    """Works on all of a piece's parameters at once, and never waits for the device."""

    def __init__(self, gradients: torch.Tensor, layout: BlockLayout, wire: torch.dtype) -> None:
        self._gradients, self._layout, self._wire = gradients, layout, wire
        self._dtype = at_least_fp32(gradients.dtype)
        self._integer = torch.int64 if self._dtype == torch.float64 else torch.int32
        self._fraction_bits = -round(math.log2(torch.finfo(self._dtype).eps))
        self._least_exponent = round(math.log2(torch.finfo(self._dtype).tiny))
        self._top, self._scales_up = _running.scale_rule(dtype_name(wire))
        self._limit = largest_sendable(gradients.dtype, wire)

    def pack(self, first_block: int, message: torch.Tensor) -> None:
        for number, part in enumerate(torch.split(message, _MOST_TENSOR_BLOCKS)):
            self._pack(first_block + number * _MOST_TENSOR_BLOCKS, part)

    def average_packed(self, messages: torch.Tensor, average: torch.Tensor) -> None:
        step = max(_MOST_TENSOR_BLOCKS // len(messages), 1)
        parts = torch.split(messages, step, 1), torch.split(average, step)
        for terms, part in zip(*parts, strict=True):
            self._store(*self._average(terms), part)

    def unpack_average(self, messages: torch.Tensor, first_block: int) -> None:
        for number, part in enumerate(torch.split(messages, _MOST_TENSOR_BLOCKS, 1)):
            self._unpack_average(part, first_block + number * _MOST_TENSOR_BLOCKS)

    def _pack(self, first_block: int, message: torch.Tensor) -> None:
        values = self._gradients.new_zeros(len(message), BLOCK_ELEMENTS, dtype=self._dtype)
        in_bucket, in_blocks = self._runs(first_block, values)
        if in_bucket:
            torch._foreach_copy_(in_blocks, in_bucket)
        largest = values.abs().nan_to_num_(0, 0).amax(1, keepdim=True)
        binade = (largest.view(self._integer) >> self._fraction_bits) + (self._least_exponent - 1)
        exponent = (binade - self._top).clamp_(min=self._least_exponent if self._scales_up else 0)
        torch.where(values.isinf(), values, values.clamp(-self._limit, self._limit), out=values)
        self._store(values.mul_(self._power_of_two(-exponent)), exponent, message)

    def _unpack_average(self, messages: torch.Tensor, first_block: int) -> None:
        values, exponent = self._average(messages)
        in_bucket, in_blocks = self._runs(first_block, values.mul_(self._power_of_two(exponent)))
        if in_bucket:
            torch._foreach_copy_(in_bucket, in_blocks)

    def _average(self, messages: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        exponents = messages[..., BLOCK_ELEMENTS:].to(self._integer)
        common = exponents.amax(0)
        # A weight of zero would turn inf into NaN.
        weights = self._power_of_two((exponents - common).clamp_(min=self._least_exponent))
        terms = messages[..., :BLOCK_ELEMENTS].view(self._wire).to(self._dtype).mul_(weights)
        return terms.sum(0).mul_(1 / len(messages)), common

    def _store(self, values: torch.Tensor, exponent: torch.Tensor, message: torch.Tensor) -> None:
        message[:, :BLOCK_ELEMENTS].view(self._wire).copy_(values)
        message[:, BLOCK_ELEMENTS:].copy_(exponent)

    def _power_of_two(self, exponent: torch.Tensor) -> torch.Tensor:
        """From bits, since not every device's exp2 is exact."""
        return ((exponent + (1 - self._least_exponent)) << self._fraction_bits).view(self._dtype)

    def _runs(
        self, first_block: int, blocks: torch.Tensor
    ) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """Each parameter's elements in the bucket, and their place in `blocks`."""
        in_bucket, in_blocks, flat, place = [], [], blocks.view(-1), 0
        for first, count in self._layout.elements_in(first_block, len(blocks)):
            in_bucket.append(self._gradients[first : first + count])
            in_blocks.append(flat[place : place + count])
            place += count + -count % BLOCK_ELEMENTS
        return in_bucket, in_blocks
