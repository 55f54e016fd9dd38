"""Holds back the signals on which people save, until there is a whole step to save."""

import ctypes
import signal
import threading
from collections.abc import Callable
from types import FrameType

# Ctrl-C, and what schedulers send before they preempt a job.
_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2

Handler = Callable[[int, FrameType | None], object]

_sigaction = ctypes.PyDLL(None).sigaction
_Action = ctypes.c_uint64 * 32  # Room for any system's struct sigaction.


def _set_python_handler(number: int, handler: Handler) -> None:
    """signal.signal() alone would also drop a handler in C, such as faulthandler's."""
    action = _Action()
    _sigaction(number, None, action)
    signal.signal(number, handler)
    _sigaction(number, action, None)


def _is_deferring(handler: Handler) -> bool:
    owner = getattr(handler, "__self__", None)
    return isinstance(owner, DeferredSignals) and not owner._is_over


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
                if callable(handler := signal.getsignal(number)) and not _is_deferring(handler):
                    self._handlers[number] = handler
                    _set_python_handler(number, self._receive)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        try:
            for number, handler in self._handlers.items():
                if signal.getsignal(number) == self._receive:
                    _set_python_handler(number, handler)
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
