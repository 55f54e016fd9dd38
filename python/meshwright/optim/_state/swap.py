"""State that lives in mirrors: in host memory, or in mapped files."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import torch
from torch.utils.dlpack import from_dlpack

from meshwright import _running
from meshwright.optim._state import staging
from meshwright.optim._state.spec import Chunk, State

SwapTarget = str | os.PathLike[str] | None
# Far more chunks than any model has parameters, and within a C++ int.
MOST_TIMES = 1 << 30


class Blank(NamedTuple):
    """A tensor that is yet to be made."""

    shape: torch.Size
    dtype: torch.dtype
    device: torch.device  # Of its parameter.


class Mirrored(NamedTuple):
    """The state of one parameter, and the device that a step needs it on."""

    state: State
    mirrors: State  # The entries of `state` that are swapped.
    device: torch.device


def check_swap_options(target: object, times: object) -> None:
    if isinstance(times, bool) or not isinstance(times, int) or not 1 <= times <= MOST_TIMES:
        raise ValueError(
            f"swap_times must be a whole number from 1 to {MOST_TIMES:,}, but is {times!r}; "
            "give the number of chunks to take the state through the device in, such as 16"
        )
    is_folder = isinstance(target, os.PathLike) or (isinstance(target, str) and "/" in target)
    if not is_folder and target is not None and target != "host":
        example = f"./{target}" if isinstance(target, str) else "./swap"
        raise ValueError(
            f'swap must be None, "host" or a directory, but is {target!r}; '
            f'write a directory with a "/", as in "{example}", or as a pathlib.Path'
        )


def host_arena(sizes: Sequence[int], pinned: bool) -> list[torch.UntypedStorage]:
    """Storages cut from a few slabs. PyTorch rounds each pinned allocation up to a power of two."""
    arena = _running.plan_arena(sizes)
    slabs = [
        torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=pinned).untyped_storage()
        for size in arena.slab_bytes
    ]
    return [
        slabs[slab][start : start + size]
        if size
        else torch.empty(0, device="cpu").untyped_storage()
        for slab, start, size in zip(arena.slab_of, arena.offset_of, sizes, strict=True)
    ]


class Swap:
    """Makes mirrors, and brings them to their devices a chunk at a time."""

    def __init__(self, target: str | os.PathLike[str], times: int) -> None:
        self._times = times
        self._store = None if target == "host" else _running.SwapStore(os.path.expanduser(target))
        # By the id of their tensors, which the caller keeps until forget() or close().
        self._in_files: dict[int, _running.Mirror] = {}

    @property
    def has_files(self) -> bool:
        return bool(self._in_files)

    @torch.inference_mode(False)
    def allocate(self, blanks: Sequence[Blank]) -> list[torch.Tensor]:
        """A mirror for each blank. Each has a storage of its own, as torch.save expects."""
        sizes = [blank.shape.numel() * blank.dtype.itemsize for blank in blanks]
        if self._store is None:
            pieces = host_arena(sizes, pinned=any(blank.device.type != "cpu" for blank in blanks))
            return [
                torch.empty(0, dtype=dtype, device="cpu").set_(piece).view(shape).detach()
                for (shape, dtype, _), piece in zip(blanks, pieces, strict=True)
            ]
        tensors = []
        for (shape, dtype, _), mirror in zip(blanks, self._store.allocate(sizes), strict=True):
            if shape.numel() == 0:
                tensors.append(torch.empty(shape, dtype=dtype, device="cpu"))
                continue
            tensors.append(from_dlpack(mirror.as_capsule()).view(dtype).view(shape).detach())
            self._in_files[id(tensors[-1])] = mirror
        return tensors

    @contextmanager
    def resident(self, mirrors: Iterable[torch.Tensor], to_write: bool) -> Iterator[None]:
        """Holds mirrors in memory for a while."""
        in_files = self._in_files_of(mirrors)
        try:
            _running.fetch_mirrors(in_files, to_write)
            yield
        finally:
            _running.evict_mirrors(in_files)

    def stream(self, units: Sequence[Sequence[Mirrored]]) -> Generator[Chunk, None, None]:
        """Yields `units` in chunks. Whatever is done to a chunk ends up in its mirrors."""
        mirrors = [[t for entry in unit for t in entry.mirrors.values()] for unit in units]
        sizes = [sum(tensor.nbytes for tensor in unit) for unit in mirrors]
        cuts = [range(c.begin, c.end) for c in _running.cut_into_chunks(sizes, self._times)]
        with ExitStack() as stack:
            in_files = [self._in_files_of(unit) for unit in mirrors]
            files = stack.enter_context(closing(_running.ChunkStream(in_files, self._times)))
            stagers = [stack.enter_context(closing(s)) for s in self._stagers(units, cuts)]
            for cut in cuts:
                if self._store is not None:
                    files.next()
                staged = {key: copy for stager in stagers for key, copy in next(stager).items()}
                states = [[_with_staged(entry.state, staged) for entry in units[i]] for i in cut]
                yield Chunk(cut, states)

    def forget(self, mirrors: Iterable[torch.Tensor]) -> None:
        """They stay valid for whoever holds them."""
        for mirror in mirrors:
            self._in_files.pop(id(mirror), None)

    def close(self) -> None:
        self._in_files.clear()
        if self._store is not None:
            self._store.close()

    def _in_files_of(self, mirrors: Iterable[torch.Tensor]) -> list[_running.Mirror]:
        return [found for tensor in mirrors if (found := self._in_files.get(id(tensor)))]

    def _evict(self, mirror: torch.Tensor) -> None:
        _running.evict_mirrors(self._in_files_of([mirror]))

    def _stagers(
        self, units: Sequence[Sequence[Mirrored]], cuts: Sequence[range]
    ) -> Iterator[Generator[staging.Staged, None, None]]:
        for device in dict.fromkeys(entry.device for unit in units for entry in unit):
            if lanes := staging.lanes_of(device):
                entries = [[e for i in cut for e in units[i] if e.device == device] for cut in cuts]
                chunks = [
                    [t for entry in chunk for t in entry.mirrors.values()] for chunk in entries
                ]
                yield staging.stage(chunks, lanes, self._evict)


def _with_staged(state: State, staged: staging.Staged) -> State:
    return {key: staged.get(id(tensor), tensor) for key, tensor in state.items()}
