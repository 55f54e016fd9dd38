"""Sees to it that a save is of one whole step, whatever threads, forks and interrupts do."""

import mmap
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from meshwright.optim._state.signals import DeferredSignals

# Names a change to the state: the process that made it, and how many went before.
_MARK = struct.Struct("qq")

_TORN = (
    "cannot save: a step or a load has not finished, so some of the state is older than the "
    "rest; load a checkpoint, or set optimizer.interrupted = False to save it as it is"
)
_OVERTAKEN = (
    "cannot save: another process has stepped the swap files that this one shares with it through "
    "a fork; save from the process that trains, with wait=False to keep it training"
)


class StepGuard:
    """Steps, loads and saves take turns, and a change that stopped halfway is remembered."""

    def __init__(self) -> None:
        self.is_torn = False
        self.steps = 0  # Begun since the last load.
        self._lock, self._lock_pid = threading.RLock(), os.getpid()
        self._mark = os.getpid(), 0  # Of the last change that this process knows of.
        self._shared_mark: mmap.mmap | None = None
        self._was_overtaken = False

    def share_with_forks(self) -> None:
        """For state in mapped files, which a fork shares and does not copy."""
        if self._shared_mark is None:
            self._mark = os.getpid(), self._mark[1]
            self._shared_mark = mmap.mmap(-1, _MARK.size)
            _MARK.pack_into(self._shared_mark, 0, *self._mark)

    @property
    def is_borrowed(self) -> bool:
        """Whether the state is another process's, which may step it at any moment."""
        return self._shared_mark is not None and self._mark[0] != os.getpid()

    @contextmanager
    def turn(self) -> Iterator[None]:
        if self._lock_pid != os.getpid():  # The thread that held it may not exist in a fork.
            self._lock, self._lock_pid = threading.RLock(), os.getpid()
        with DeferredSignals(), self._lock:
            yield

    @contextmanager
    def stepping(self) -> Iterator[None]:
        """A step that raises after begin_change() leaves the state torn."""
        with self.turn():
            was_torn = self.is_torn
            self.steps += 1
            yield
            self.is_torn = was_torn

    @contextmanager
    def loading(self) -> Iterator[None]:
        """So does a load. One that ends has replaced everything."""
        with self.turn():
            yield
            self.is_torn, self._was_overtaken, self.steps = False, False, 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Surrounds the reading of one whole step, and raises if it was none."""
        with self.turn():
            mark = self._mark
            self.require_whole()
            yield
            self.require_unchanged(mark)

    def begin_change(self) -> None:
        """Comes before the first write of a step or a load."""
        self.is_torn = True
        self._was_overtaken = self._is_overtaken()
        mark = os.getpid(), self._mark[1] + 1
        if self._shared_mark is not None:
            _MARK.pack_into(self._shared_mark, 0, *mark)
        self._mark = mark

    @property
    def mark(self) -> tuple[int, int]:
        return self._mark

    def require_whole(self) -> None:
        self.require_not_overtaken()
        if self.is_torn:
            raise RuntimeError(_TORN)

    def require_unchanged(self, mark: tuple[int, int]) -> None:
        self.require_not_overtaken()
        if mark != self._mark:
            raise RuntimeError("cannot save: a step ran inside the save; save between steps")

    def require_not_overtaken(self) -> None:
        if self._is_overtaken():
            raise RuntimeError(_OVERTAKEN)

    def _is_overtaken(self) -> bool:
        if self._shared_mark is None:
            return False
        known = self._mark
        last = _MARK.unpack_from(self._shared_mark)
        return self._was_overtaken or (last != known and last[0] != os.getpid())
