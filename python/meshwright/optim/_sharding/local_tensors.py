"""The part of a tensor that lies on this rank."""

import sys
from typing import TYPE_CHECKING, TypeGuard

import torch

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor


def is_dtensor(tensor: torch.Tensor) -> "TypeGuard[DTensor]":
    # Importing the module takes most of a second, and nobody holds a DTensor without it.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def local_part(tensor: torch.Tensor) -> torch.Tensor:
    """The elements on this rank, as a plain tensor that shares their memory."""
    detached = tensor.detach()
    return detached.to_local() if is_dtensor(detached) else detached
