"""What the hooks read from a bucket."""

import torch

from meshwright._dtypes import at_least_fp32


def as_reals(gradients: torch.Tensor) -> torch.Tensor:
    """A bucket holds a complex gradient as pairs of reals, but not in older releases of PyTorch."""
    return torch.view_as_real(gradients).view(-1) if gradients.is_complex() else gradients


def size_in_bucket(parameter: torch.Tensor) -> int:
    return parameter.numel() * (2 if parameter.is_complex() else 1)


def runs_natively(gradients: torch.Tensor) -> bool:
    return gradients.is_cpu and at_least_fp32(gradients.dtype) == torch.float32
