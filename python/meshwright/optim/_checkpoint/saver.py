"""Runs an optimizer's saves one after another, at once or in the background."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from meshwright.optim._checkpoint.background import BackgroundSave
from meshwright.optim._checkpoint.peers import BackgroundPeers, Peers
from meshwright.optim._checkpoint.writing import FileContents
from meshwright.optim._state.guard import StepGuard


class Save(NamedTuple):
    files: Sequence[FileContents]  # This rank's.
    write: Callable[[Peers], None]  # Writes and commits them, talking only through its argument.


class Saver:
    def __init__(self, guard: StepGuard) -> None:
        self._guard = guard
        self._last: BackgroundSave | None = None
        self._background_peers: dict[tuple[object, ...], BackgroundPeers] = {}

    def run(self, peers: Peers, capture: Callable[[], Save], wait: bool) -> BackgroundSave | None:
        """Calls `capture` between two steps, on each of `peers`, and writes what it returns."""
        with self._guard.turn():
            peers.agree(self._prepare)
            save = capture()
            if wait:
                save.write(peers)
                return None
            try:
                peers.agree(lambda: _freeze(save))
                others = self._in_background(peers)
                self._last = BackgroundSave(lambda: _write_and_close(save, others))
            except BaseException:
                _close(save)
                raise
            return self._last

    def settle(self) -> None:
        """Waits for the background save, and raises its failure unless that has been raised."""
        if self._last is not None:
            self._last._settle()

    def warn_of_failure(self) -> None:
        if self._last is not None:
            self._last._warn_of_failure()

    def close(self) -> None:
        try:
            self.settle()
        finally:
            self._background_peers.clear()

    def _prepare(self) -> None:
        self.settle()
        self._guard.require_whole()

    def _in_background(self, peers: Peers) -> Peers:
        if not peers.groups:
            return peers
        key = tuple(peers.groups)
        if key not in self._background_peers:
            self._background_peers[key] = BackgroundPeers(peers)
        return self._background_peers[key]


def _write_and_close(save: Save, peers: Peers) -> None:
    try:
        save.write(peers)
    finally:
        _close(save)


def _freeze(save: Save) -> None:
    for file in save.files:
        file.freeze()


def _close(save: Save) -> None:
    for file in save.files:
        file.close()
