"""Takes state from its mirrors through an accelerator, with the copies beside the computation."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch

# One chunk arrives, one is worked on and one leaves.
BUFFERS = 3
# As the device allocators align, so that kernels treat a staged tensor as they would any other.
ALIGNMENT = 512

# The device copies of some mirrors, by the id of each mirror.
Staged = dict[int, torch.Tensor]


class Marker(Protocol):
    """A point in a lane."""

    def synchronize(self) -> None:
        """Blocks the host until the work before this point is done."""


class Lane(Protocol):
    """Work that a device does in order, at any time after the host has queued it."""

    def allocate(self, size: int) -> torch.Tensor:
        """Device bytes that work queued earlier on this lane may still be using."""

    def copy(self, target: torch.Tensor, source: torch.Tensor) -> None: ...

    def mark(self) -> Marker: ...

    def wait(self, marker: Any) -> None:
        """Holds back later work on this lane until another lane has passed `marker`."""


@dataclass(frozen=True)
class Lanes:
    compute: Lane  # Where PyTorch's operations go.
    fetch: Lane
    write_back: Lane


class StreamLane:
    """A stream of PyTorch's device-neutral API."""

    def __init__(self, stream: torch.Stream) -> None:
        self._stream = stream

    def allocate(self, size: int) -> torch.Tensor:
        with self._stream:
            return torch.empty(size, dtype=torch.uint8, device=self._stream.device)

    def copy(self, target: torch.Tensor, source: torch.Tensor) -> None:
        with self._stream:
            target.copy_(source, non_blocking=True)

    def mark(self) -> Marker:
        return self._stream.record_event()

    def wait(self, marker: Any) -> None:
        self._stream.wait_event(marker)


def lanes_of(device: torch.device) -> Lanes | None:
    """None for the host, which works on the mirrors themselves."""
    if device.type == "cpu":
        return None
    streams = torch.accelerator.current_stream(device), torch.Stream(device), torch.Stream(device)
    return Lanes(*map(StreamLane, streams))


def stage(
    chunks: Sequence[Sequence[torch.Tensor]],
    lanes: Lanes,
    on_copied: Callable[[torch.Tensor], None],
) -> Generator[Staged, None, None]:
    """Yields a device copy of each chunk of mirrors, for work on the compute lane.

    Once the generator has ended or is closed, the mirrors hold the results and the device nothing.
    `on_copied` is told of each mirror whose copy, in either direction, has been queued.
    """
    pipeline = _Pipeline(chunks, lanes, on_copied)
    try:
        pipeline.fetch(0)
        for index in range(len(chunks)):
            pipeline.fetch(index + 1)
            try:
                yield pipeline.take(index)
            finally:
                pipeline.finish()
            # Only now, with this chunk's work queued: a copy to unpinned memory blocks the host.
            pipeline.write_back(before=index)
    finally:
        pipeline.drain()


class _Pipeline:
    def __init__(
        self,
        chunks: Sequence[Sequence[torch.Tensor]],
        lanes: Lanes,
        on_copied: Callable[[torch.Tensor], None],
    ) -> None:
        self._chunks, self._lanes, self._on_copied = chunks, lanes, on_copied
        sizes = [sum(map(_padded_bytes, chunk)) for chunk in chunks]
        self._buffers = [
            lanes.compute.allocate(max(sizes[first::BUFFERS]))
            for first in range(min(BUFFERS, len(chunks)))
        ]
        lanes.fetch.wait(lanes.compute.mark())
        # Each list has a marker for every chunk that has come so far.
        self._fetched: list[Marker] = []
        self._computed: list[Marker] = []
        self._written: list[Marker] = []

    def fetch(self, index: int) -> None:
        if index == len(self._chunks):
            return
        lane = self._lanes.fetch
        if index >= BUFFERS:
            lane.wait(self._written[index - BUFFERS])
        for mirror, staged in zip(self._chunks[index], self._staged(index), strict=True):
            lane.copy(staged, mirror)
            self._on_copied(mirror)
        self._fetched.append(lane.mark())

    def take(self, index: int) -> Staged:
        self._lanes.compute.wait(self._fetched[index])
        return dict(zip(map(id, self._chunks[index]), self._staged(index), strict=True))

    def finish(self) -> None:
        self._computed.append(self._lanes.compute.mark())

    def write_back(self, before: int) -> None:
        lane = self._lanes.write_back
        for index in range(len(self._written), before):
            lane.wait(self._computed[index])
            for mirror, staged in zip(self._chunks[index], self._staged(index), strict=True):
                lane.copy(mirror, staged)
                self._on_copied(mirror)
            self._written.append(lane.mark())

    def drain(self) -> None:
        self.write_back(before=len(self._computed))
        self._lanes.write_back.mark().synchronize()
        # After a failed step, a chunk may still be on its way into a buffer.
        self._lanes.fetch.mark().synchronize()
        self._buffers.clear()

    def _staged(self, index: int) -> list[torch.Tensor]:
        buffer, start, tensors = self._buffers[index % BUFFERS], 0, []
        for mirror in self._chunks[index]:
            tensors.append(buffer[start : start + mirror.nbytes].view(mirror.dtype).view_as(mirror))
            start += _padded_bytes(mirror)
        return tensors


def _padded_bytes(tensor: torch.Tensor) -> int:
    return -(-tensor.nbytes // ALIGNMENT) * ALIGNMENT
