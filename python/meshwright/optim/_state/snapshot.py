"""Keeps the state of one step for a writer in the background, while later steps go on."""

import os
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch

from meshwright.optim._state.signals import DeferredSignals

# What the writer takes at a time. It needs the GIL between batches, and a step may wait for one.
BATCH_BYTES = 16 << 20

Batch = dict[int, torch.Tensor]
"""Some of a file's tensors, by their place in it."""


class _Kept(NamedTuple):
    place: int
    tensor: torch.Tensor
    version: int | None  # None for a copy of our own.


class Snapshot:
    """Copy on write: the writer reads the state where it lies.

    Whoever would change a tensor first calls release(), which waits for a mirror to be written,
    and copies any other.
    """

    def __init__(self, tensors: Sequence[torch.Tensor], mirrors: Collection[int]) -> None:
        """`mirrors` has the ids of the tensors that are swapped."""
        self._pid = os.getpid()
        self._progress = threading.Condition()
        self._mirrors = mirrors
        self._queue: dict[int, _Kept] = {}  # By the id of the tensor, in the order of writing.
        self._writing: dict[int, _Kept] = {}
        for place, tensor in enumerate(tensors):
            # A device's memory may change where no release() is seen, as in a replayed graph.
            # A step count is not worth a wait.
            is_watched = tensor.is_cpu and tensor.ndim > 0 and not tensor.is_inference()
            if is_watched and id(tensor) not in self._queue:
                self._queue[id(tensor)] = _Kept(place, tensor, tensor._version)
            else:
                self._queue_copy(place, tensor)

    @property
    def is_active(self) -> bool:
        return bool(self._queue or self._writing) and self._pid == os.getpid()

    def prefer(self, tensors: Iterable[torch.Tensor]) -> None:
        """Has `tensors` written next, in this order."""
        with self._progress:
            first = {id(t): self._queue[id(t)] for t in tensors if id(t) in self._queue}
            self._queue = first | self._queue

    def release(self, tensors: Iterable[torch.Tensor] | None = None) -> None:
        """Returns once `tensors`, or all, may change."""
        # A handler that saves would wait for the writer, and the writer for the lock held here.
        with DeferredSignals():
            self._release(tensors)

    def _release(self, tensors: Iterable[torch.Tensor] | None) -> None:
        with self._progress:
            keys = [*self._writing, *self._queue] if tensors is None else list(map(id, tensors))
        for key in reversed(keys):  # Towards the writer, so that what it reaches needs no copy.
            with self._progress:
                kept = self._queue.get(key)
                if kept and key not in self._mirrors and kept.version == kept.tensor._version:
                    self._queue_copy(kept.place, kept.tensor)
                    del self._queue[key]
        with self._progress:
            self._progress.wait_for(lambda: not any(map(self._is_needed, keys)))

    def batches(self) -> Iterator[Batch]:
        """For the writer. Asking for the next batch says that the last is written."""
        while batch := self._take():
            yield batch
            if any(k.version not in (None, k.tensor._version) for k in self._writing.values()):
                raise RuntimeError(
                    "cannot save: a tensor of the optimizer's state was written to while it was "
                    "being saved; reach it through optimizer.state, or wait() for the save first"
                )

    def close(self) -> None:
        with self._progress:
            self._queue, self._writing = {}, {}
            self._progress.notify_all()

    def _take(self) -> Batch:
        with self._progress:
            batch: dict[int, _Kept] = {}
            size = 0
            for key, kept in self._queue.items():
                if batch and size + kept.tensor.nbytes > BATCH_BYTES:
                    break
                batch[key], size = kept, size + kept.tensor.nbytes
            self._writing = batch
            for key in batch:
                del self._queue[key]
            self._progress.notify_all()
            return {kept.place: kept.tensor for kept in batch.values()}

    def _queue_copy(self, place: int, tensor: torch.Tensor) -> None:
        copy = tensor.detach().to("cpu", copy=True)
        self._queue[id(copy)] = _Kept(place, copy, None)

    def _is_needed(self, key: int) -> bool:
        kept = self._queue.get(key) or self._writing.get(key)
        return kept is not None and kept.version is not None
