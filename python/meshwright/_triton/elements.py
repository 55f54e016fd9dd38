"""Reads and writes elements of any floating type as fp32, inside a kernel.

bf16 goes through integer operations, which are exact. Triton's interpreter truncates a cast to it.
"""

import triton
import triton.language as tl


@triton.jit
def narrow(values: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    """Rounds to nearest even. 16-bit types come back as their bits."""
    if dtype == "float16":
        stored = values.to(tl.float16).to(tl.int16, bitcast=True)
    elif dtype == "bfloat16":
        bits = values.to(tl.int32, bitcast=True)
        rounded = bits + 0x7FFF + ((bits >> 16) & 1)
        stored = (tl.where(values != values, bits | 0x400000, rounded) >> 16).to(tl.int16)
    else:
        stored = values
    return stored


@triton.jit
def widen(stored: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    if dtype == "float16":
        values = stored.to(tl.float16, bitcast=True).to(tl.float32)
    elif dtype == "bfloat16":
        values = (stored.to(tl.int32) << 16).to(tl.float32, bitcast=True)
    else:
        values = stored
    return values


@triton.jit
def magnitude_bits(values: tl.tensor) -> tl.tensor:
    """Magnitudes are ordered as these integers are, with infinity and NaN last."""
    return values.to(tl.int32, bitcast=True) & 0x7FFFFFFF


@triton.jit
def power_of_two(exponent: tl.tensor) -> tl.tensor:
    return ((exponent + 127) << 23).to(tl.float32, bitcast=True)
