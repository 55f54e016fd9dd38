"""Element types, as the optimizers, the hooks and their files speak of them."""

import torch

KERNEL_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
"""What our CPU and GPU kernels take."""


def at_least_fp32(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype == torch.float64 else torch.float32


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def dtype_named(name: str) -> torch.dtype:
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"{name!r} is not a dtype")
    return dtype
