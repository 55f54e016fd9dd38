"""Hands tensors to a kernel by their addresses."""

from collections.abc import Sequence

import torch

from meshwright import _triton
from meshwright._dtypes import KERNEL_DTYPES, dtype_name

# The steps that can be captured after one that ran, before pinned memory must be allocated again.
_CAPTURES = 4


class Operand:
    """Tensors of one role, dense and of one type. Any that is not so is worked on as a copy."""

    def __init__(
        self,
        tensors: Sequence[torch.Tensor],
        like: Sequence[torch.Tensor],
        dtype: torch.dtype | None = None,
    ) -> None:
        if tensors is not like:
            _require_shapes(tensors, like)
        if dtype is None:
            dtypes = {tensor.dtype for tensor in tensors}
            is_usable = len(dtypes) == 1 and dtypes.issubset(KERNEL_DTYPES)
            dtype = dtypes.pop() if is_usable else torch.float32
        device = like[0].device
        self._tensors = tensors
        self._dense = [
            tensor
            if tensor.is_contiguous() and tensor.dtype is dtype and tensor.device == device
            else tensor.to(device, dtype).contiguous()
            for tensor in tensors
        ]
        self.addresses = [tensor.data_ptr() for tensor in self._dense]
        self.element_bytes, self.type_name = dtype.itemsize, dtype_name(dtype)

    def write_back(self) -> None:
        for tensor, dense in zip(self._tensors, self._dense, strict=True):
            if dense is not tensor:
                tensor.copy_(dense)


def _require_shapes(tensors: Sequence[torch.Tensor], like: Sequence[torch.Tensor]) -> None:
    """A kernel would write past the end of a smaller one."""
    for tensor, weight in zip(tensors, like, strict=True):
        if tensor.shape != weight.shape:
            raise ValueError(
                f"a gradient or state of shape {tuple(tensor.shape)} belongs to a weight of shape "
                f"{tuple(weight.shape)}; give each the shape of its weight"
            )


class Uploads:
    """Copies tables to the device without waiting for it.

    A CUDA graph repeats such a copy at each replay, so the host's side of it must never change.
    Nor may pinned memory be allocated during a capture, so the steps before one set it aside.
    """

    def __init__(self, capturable: bool) -> None:
        self._capturable = capturable
        self._step_words = 0
        self._spare = torch.empty(0, dtype=torch.int64, device="cpu")
        self._captured: list[torch.Tensor] = []

    def start_step(self) -> None:
        self._step_words = 0

    def table(self, records: Sequence[bytes], device: torch.device) -> torch.Tensor:
        """One row of 64-bit words for each record."""
        words = torch.frombuffer(bytearray().join(records), dtype=torch.int64)
        if _triton.is_gpu(device):
            words = self._pinned(words).to(device, non_blocking=True)
        return words.view(len(records), -1)

    def _pinned(self, words: torch.Tensor) -> torch.Tensor:
        if not self._capturable:
            return words.pin_memory()
        if not torch.cuda.is_current_stream_capturing():
            self._step_words += len(words)
            if len(self._spare) < _CAPTURES * self._step_words:
                self._spare = words.new_empty(2 * _CAPTURES * self._step_words).pin_memory()
            return words.pin_memory()
        if len(self._spare) < len(words):
            raise RuntimeError(
                "a step can be captured only after a step of the same parameters has run; "
                "call step() once outside the graph"
            )
        self._captured.append(self._spare[: len(words)].copy_(words))
        self._spare = self._spare[len(words) :]
        return self._captured[-1]
