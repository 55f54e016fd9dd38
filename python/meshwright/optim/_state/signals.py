"""Holds back the signals on which people save, until there is a whole step to save."""

import signal
import threading
from collections.abc import Callable
from types import FrameType

# Ctrl-C, and what schedulers send before they preempt a job.
_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2

Handler = Callable[[int, FrameType | None], object]


class DeferredSignals:
    """Runs Python's handlers at the end of a `with` block. A repeated signal gets through."""

    def __init__(self) -> None:
        self._handlers: dict[int, Handler] = {}
        self._arrived: dict[int, FrameType | None] = {}
        self._is_over = False

    def __enter__(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return  # Handlers run on the main thread alone.
        try:
            for number in _SIGNALS:
                if callable(handler := signal.getsignal(number)):
                    self._handlers[number] = handler
                    signal.signal(number, self._receive)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        try:
            for number, handler in self._handlers.items():
                if signal.getsignal(number) == self._receive:
                    signal.signal(number, handler)
        finally:
            self._deliver()

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self._is_over or number in self._arrived:
            self._arrived.pop(number, None)
            self._handlers[number](number, frame)
        else:
            self._arrived[number] = frame

    def _deliver(self) -> None:
        if self._arrived:
            number = next(iter(self._arrived))
            try:
                self._handlers[number](number, self._arrived.pop(number))
            finally:
                self._deliver()
