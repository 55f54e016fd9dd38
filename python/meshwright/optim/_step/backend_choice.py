"""Which back end takes each parameter."""

import functools
import warnings
from collections.abc import Sequence

import torch
import torch.distributed as dist

from meshwright import _running, _triton
from meshwright._dtypes import KERNEL_DTYPES
from meshwright.optim._backends import native
from meshwright.optim._backends.hybrid import HybridBackend
from meshwright.optim._backends.interface import Backend
from meshwright.optim._backends.tensor import TensorBackend
from meshwright.optim._step import finite_vote
from meshwright.optim._step.settings import AdamWVariant, MuonSettings, Settings

NAMES = ("auto", "native", "tensor", "triton")
# The GEMM kernels count a padded matrix's elements in 32 bits.
_MOST_TRITON_ELEMENTS = 1 << 30


class BackendChoice:
    def __init__(self, name: str, capturable: bool) -> None:
        if name not in NAMES:
            raise ValueError(f"backend must be one of {', '.join(NAMES)}, but is {name!r}")
        if capturable and name == "native":
            raise ValueError(
                'backend="native" works outside PyTorch, so its step cannot be captured; '
                'with capturable=True, use backend="auto"'
            )
        self.name, self.capturable = name, capturable
        hybrid = name == "auto" and not _running.kernels_suit_host()
        self._native = HybridBackend() if hybrid else native.NativeBackend()
        self.tensor = TensorBackend()
        self._passed: dict[tuple[torch.device, torch.dtype], bool] = {}

    @functools.cached_property
    def _kernels(self) -> Backend:
        from meshwright.optim._backends.triton.backend import TritonBackend

        return TritonBackend(self.capturable)

    def check_kernels(
        self, params: Sequence[torch.Tensor], groups: Sequence[dist.ProcessGroup]
    ) -> None:
        """Under "auto", tries the Triton kernels for each new GPU and type, on all ranks."""
        for device, dtype in dict.fromkeys((param.device, param.dtype) for param in params):
            is_eligible = self.name == "auto" and _triton.is_gpu(device) and dtype in KERNEL_DTYPES
            if is_eligible and (device, dtype) not in self._passed:
                failure = _failure_of_kernels(device, dtype)
                self._passed[device, dtype] = finite_vote.unanimous(not failure, device, groups)
                if not self._passed[device, dtype]:
                    warnings.warn(
                        f"the Triton kernels are not used for {dtype} on {device}: "
                        f"{failure or 'they failed on another rank'}. The slower tensor back end "
                        'takes their place; backend="tensor" chooses it without this warning',
                        RuntimeWarning,
                        stacklevel=1,
                    )

    def for_parameter(self, param: torch.Tensor, settings: Settings) -> Backend:
        if param.is_complex():  # A step refuses it, unless it has no gradient.
            return self.tensor
        if isinstance(settings, AdamWVariant):
            if self.name in ("native", "triton") and (settings.amsgrad or settings.maximize):
                raise ValueError(
                    f'backend="{self.name}" has neither amsgrad nor maximize; use backend="auto"'
                )
            return self.tensor
        fits_host = param.device.type == "cpu" and param.dtype in KERNEL_DTYPES
        if self.name == "native" and not fits_host:
            raise ValueError(
                'backend="native" takes float32, bfloat16 and float16 parameters on the CPU, but '
                f'one is {param.dtype} on {param.device}; use backend="auto"'
            )
        if self.name == "triton":
            if reason := _triton.obstacle(param.device) or _misfit(param, settings):
                raise ValueError(
                    f'backend="triton" cannot take a parameter of {param.dtype} on {param.device}: '
                    f'{reason}; use backend="auto"'
                )
            return self._kernels
        if self._passed.get((param.device, param.dtype)) and not _misfit(param, settings):
            return self._kernels
        is_native = fits_host and self.name != "tensor" and not self.capturable
        return self._native if is_native else self.tensor

    def is_triton(self, backend: Backend) -> bool:
        return backend is not self.tensor and backend is not self._native


def _misfit(param: torch.Tensor, settings: Settings) -> str | None:
    if param.dtype not in KERNEL_DTYPES:
        return "the kernels take float32, bfloat16 and float16"
    if isinstance(settings, MuonSettings):
        rows, columns = settings.largest_matrix(param.shape)
        if (rows + 15) * (columns + 15) > _MOST_TRITON_ELEMENTS:
            return f"a matrix of {rows}x{columns} has more than 2^30 elements once it is padded"
    return None


@functools.cache
def _failure_of_kernels(device: torch.device, dtype: torch.dtype) -> str | None:
    def check() -> None:
        from meshwright.optim._backends.triton.self_check import compare_with_tensor_backend

        compare_with_tensor_backend(device, dtype)

    return _triton.failure_of(check, device)
