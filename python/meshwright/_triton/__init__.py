"""Where Triton kernels can run. The optimizer's and the hooks' are imported only where they can."""

import importlib.util
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch

# Ampere. On older NVIDIA GPUs Triton multiplies without the tensor cores.
_LEAST_CAPABILITY = (8, 0)


def is_interpreted() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def is_gpu(device: torch.device) -> bool:
    """PyTorch calls AMD's GPUs "cuda" too."""
    return device.type == "cuda"


def obstacle(device: torch.device) -> str | None:
    """Why kernels cannot run on `device`, or None if they can."""
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed"
    if device.type == "cpu":
        advice = "on a CPU, Triton needs TRITON_INTERPRET=1 from the start of the process"
        return _outdated() if is_interpreted() else advice
    if not is_gpu(device):
        return f"the kernels are for NVIDIA and AMD GPUs, and not for {device.type}"
    if is_interpreted():
        return "with TRITON_INTERPRET=1 the kernels take CPU tensors only"
    if not torch.version.hip and torch.cuda.get_device_capability(device) < _LEAST_CAPABILITY:
        return "the kernels need compute capability 8.0 or later"
    return _outdated()


def _outdated() -> str | None:
    """PyTorch 2.7 to 2.9 come with an older Triton."""
    version = importlib.import_module("triton").__version__
    if tuple(map(int, version.split(".")[:2])) < (3, 6):
        return f"the kernels need Triton 3.6 or later, but this is {version}"
    return None


def failure_of(check: Callable[[], None], device: torch.device) -> str | None:
    """The obstacle, or else what `check` raises. A compiler may raise anything."""
    try:
        if reason := obstacle(device):
            return reason
        check()
    except Exception as error:
        return f"their check failed with {type(error).__name__}: {error}"
    return None


def launching_on(device: torch.device) -> AbstractContextManager[object]:
    """Triton launches on the current device, wherever the tensors lie."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()
