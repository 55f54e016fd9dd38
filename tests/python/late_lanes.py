"""A stand-in for an accelerator's streams, which does each piece of work as late as it may."""

import weakref
from collections import deque

import torch

from meshwright.optim._state.staging import Lanes

LANE_NAMES = ("compute", "fetch", "write_back")


class LateDevice:
    """Queued work runs only when the host, or work that is running, waits for it.

    The lanes named in `prompt` run theirs at once instead, and so get as far ahead as they may.
    The wait with the number `lost_wait`, counting from 0 in the host's order, is left out.
    """

    def __init__(self, prompt=(), lost_wait=None):
        self.lanes = Lanes(*(_Lane(self, name in prompt) for name in LANE_NAMES))
        self.waits = 0
        self.allocations = []
        self.copies = []
        self._lost_wait = lost_wait

    def held_bytes(self):
        return sum(size for size, storage in self.allocations if storage() is not None)

    def loses_next_wait(self):
        self.waits += 1
        return self.waits - 1 == self._lost_wait


class _Lane:
    def __init__(self, device, is_prompt):
        self._device, self._is_prompt = device, is_prompt
        self._queue, self._done = deque(), 0

    def run(self, work):
        self._queue.append(work)
        if self._is_prompt:
            self.advance(self._done + len(self._queue))

    def advance(self, count):
        while self._done < count:
            self._queue.popleft()()
            self._done += 1

    def allocate(self, size):
        memory = torch.empty(size, dtype=torch.uint8)
        self._device.allocations.append((size, weakref.ref(memory.untyped_storage())))
        self.run(lambda: memory.fill_(0xFF))  # Its last user, who leaves NaNs.
        return memory

    def copy(self, target, source):
        self._device.copies.append((target.data_ptr(), source.data_ptr()))
        self.run(lambda: target.copy_(source))

    def mark(self):
        return _Marker(self, self._done + len(self._queue))

    def wait(self, marker):
        if not self._device.loses_next_wait():
            self.run(marker.synchronize)


class _Marker:
    def __init__(self, lane, count):
        self._lane, self._count = lane, count

    def synchronize(self):
        self._lane.advance(self._count)
