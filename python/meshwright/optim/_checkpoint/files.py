"""Hands state to the C++ writer and reader, and has the ranks act together around them."""

from collections.abc import Callable, Collection, Sequence
from itertools import count
from pathlib import Path

import torch
from torch.distributed import ProcessGroup
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from meshwright import _running
from meshwright.optim._checkpoint.description import Description
from meshwright.optim._checkpoint.group_options import Group, dtype_name, merge_options
from meshwright.optim._checkpoint.peers import Peers
from meshwright.optim._checkpoint.saved_pieces import is_first_replica, local_runs
from meshwright.optim._state.holder import StateHolder
from meshwright.optim._state.masters import refresh_master
from meshwright.optim._state.spec import MASTER, STEP, Keeps, Slot, State


class Committee:
    """The ranks of one checkpoint. Those that share their parameters form a stage."""

    def __init__(self, sharing: Peers, wider: ProcessGroup | None) -> None:
        self.peers = Peers([*sharing.groups, wider])
        own_stage = min(sharing.gather(None)) if sharing.groups else self.peers.rank
        stage_of = self.peers.gather(own_stage)
        stages = sorted(set(stage_of.values()))
        self.rank = list(stage_of).index(self.peers.rank)
        self.stage, self.stages = stages.index(own_stage), len(stages)


def write_file(
    path: Path, description: Description, slots: Sequence[Slot], holder: StateHolder
) -> str:
    """Writes the state that this rank answers for, and returns the file's checksum."""
    mine = [s for s in slots if holder.states.get(s.param) and is_first_replica(s.param)]
    infos = [info for s in mine for info in _tensor_infos(s, s.spec.all_dtypes()).values()]
    writer, indices = _running.CheckpointWriter(path, infos, description.to_json()), count()
    try:
        for slot in mine:
            with holder.resident(slot.param, to_write=False):
                state = holder.states[slot.param]
                refresh_master(slot.param, state)
                for key, dtype in slot.spec.all_dtypes().items():
                    on_host = torch.as_tensor(state[key], dtype=dtype, device="cpu")
                    writer.write(next(indices), to_dlpack(on_host.detach().contiguous()))
        return writer.commit()
    finally:
        writer.discard()


def write_folder(folder: Path, committee: Committee, write: Callable[[Path], str]) -> None:
    """Has each rank `write` its file. They become the checkpoint once all have finished."""
    peers, leads = committee.peers, committee.rank == 0
    save = max(peers.agree(lambda: _running.begin_folder_save(folder) if leads else 0).values())
    name = _running.rank_file_name(save, committee.rank)
    try:
        written = peers.agree(lambda: (name, committee.stage, write(folder / name)))
        files = [_running.RankFile(*file) for file in written.values()]
        peers.agree(lambda: _running.commit_folder_save(folder, files) if leads else None)
    except Exception:
        if leads:
            _running.remove_uncommitted(folder)
        raise


class FileSource:
    """A checkpoint file or folder whose checksums have been verified, as a loading.Source."""

    def __init__(
        self,
        path: Path,
        committee: Committee,
        slots: Sequence[Slot],
        groups: Sequence[Group],
    ) -> None:
        place = _running.Place(committee.rank, committee.stage, committee.stages)
        self._reader = _running.CheckpointReader(path, place)
        self.description = Description.from_json(self._reader.description, str(path))
        self.description.require_fit(slots, groups, str(path))
        self.groups = list(map(merge_options, groups, self.description.options))

        wanted = {
            (slot.number, key): info
            for slot in slots
            if slot.spec.keeps is not Keeps.NOTHING
            for key, info in _tensor_infos(slot, self._saved_dtypes(slot)).items()
        }
        self._reader.verify(list(wanted.values()), torch.get_num_threads())
        self._indices = {place: index for index, place in enumerate(wanted)}

    def names(self, slot: Slot) -> Collection[str] | None:
        return self._saved_dtypes(slot) or None

    def fill(self, slot: Slot, state: State) -> torch.Tensor | None:
        for key, tensor in state.items():
            if (index := self._indices.get((slot.number, key))) is None:
                continue
            on_host, dtype = tensor, self._saved_dtypes(slot)[key]
            if not tensor.is_cpu or tensor.dtype != dtype:
                on_host = torch.empty_like(tensor, dtype=dtype, device="cpu")
            self._reader.read(index, to_dlpack(on_host), torch.get_num_threads())
            if on_host is not tensor:
                tensor.copy_(on_host)
        return state[MASTER] if (slot.number, MASTER) in self._indices else None

    def _saved_dtypes(self, slot: Slot) -> dict[str, torch.dtype]:
        return self.description.params[slot.number].state


def _tensor_infos(slot: Slot, dtypes: dict[str, torch.dtype]) -> dict[str, _running.TensorInfo]:
    """This rank's part of the state of a parameter, as a file names it."""
    runs, infos = local_runs(slot.param), {}
    for key, dtype in dtypes.items():
        shape, piece = ([], []) if key == STEP else (list(slot.param.shape), runs)
        name = f"state.{slot.number}.{key}"
        infos[key] = _running.TensorInfo(name, dtype_name(dtype), shape, piece)
    return infos
