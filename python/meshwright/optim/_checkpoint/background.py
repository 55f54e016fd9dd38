"""A save that is written while training goes on."""

import atexit
import os
import threading
import warnings
from collections.abc import Callable


class BackgroundSave:
    """A checkpoint that is being written in the background, as a save with `wait=False` returns.

    If it fails and you do not call `wait`, the next step warns. The error is then raised by the
    optimizer's next save, load or `close`, or else when Python exits.
    """

    def __init__(self, write: Callable[[], None]) -> None:
        self._failure: BaseException | None = None
        self._was_raised = self._has_warned = False
        self._pid = os.getpid()
        self._ended = threading.Event()
        # No daemon, so Python waits for it before it exits.
        threading.Thread(
            target=self._run, args=(write,), name="meshwright-save", daemon=False
        ).start()

    def done(self) -> bool:
        """Whether the save has ended, in success or in failure."""
        return self._ended.is_set()

    def wait(self, timeout: float | None = None) -> None:
        """Returns once the checkpoint is on the disk, or raises what the save raised.

        After `timeout` seconds it raises TimeoutError, and the save goes on.
        """
        if self._pid != os.getpid():
            raise RuntimeError("this save belongs to the parent process; wait for it there")
        if not self._ended.wait(timeout):
            raise TimeoutError(f"the save is still being written after {timeout} s; wait again")
        if self._failure is not None:
            self._was_raised = True
            atexit.unregister(self._settle)
            raise self._failure

    def _settle(self) -> None:
        if self._pid == os.getpid() and not self._was_raised:
            self.wait()

    def _warn_of_failure(self) -> None:
        if self.done() and self._failure and not (self._was_raised or self._has_warned):
            self._has_warned = True
            warnings.warn(
                f"a background save failed: {self._failure}", RuntimeWarning, stacklevel=2
            )

    def _run(self, write: Callable[[], None]) -> None:
        try:
            write()
        except BaseException as failure:
            self._failure = failure
            atexit.register(self._settle)
        finally:
            self._ended.set()
