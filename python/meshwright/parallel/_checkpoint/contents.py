"""What a job saves besides its optimizer, and the files that hold it."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from meshwright import _running
from meshwright._dtypes import dtype_name
from meshwright.hooks import PowerSGDState
from meshwright.optim import AdamW, Muon
from meshwright.optim._checkpoint.reading import read_into
from meshwright.optim._checkpoint.saved_pieces import is_first_replica, local_runs
from meshwright.optim._checkpoint.writing import Entry, FileContents
from meshwright.optim._sharding.local_tensors import local_part
from meshwright.parallel._checkpoint import plain_values

OwnState = dict[str, Any]
"""What each rank has for itself: `split`, `hooks`, `random` and `progress`."""


class Job(NamedTuple):
    module: torch.nn.Module
    optimizer: Muon | AdamW
    hook_states: list[PowerSGDState]
    device: torch.device
    mesh: DeviceMesh
    split: str  # A rank's own state suits only the same split of the model over the ranks.
    is_sharded: bool  # Then the replicas hold different parts of each weight.
    keeps_frozen: bool  # The base of LoRA is not saved: a job reads it again from where it came.

    def weights(self) -> dict[str, torch.Tensor]:
        frozen = {
            name
            for name, weight in self.module.named_parameters(remove_duplicate=False)
            if not weight.requires_grad and not self.keeps_frozen
        }
        return {name: w for name, w in self.module.state_dict().items() if name not in frozen}

    def generators(self) -> dict[str, Any]:
        """The modules that hold the generators of the host and of the device, for dropout."""
        return {self.device.type: torch.get_device_module(self.device), "cpu": torch.random}

    def weights_place(self) -> _running.Place:
        return _running.Place(
            dist.get_rank(), self.mesh.get_local_rank("pp"), self.mesh["pp"].size()
        )


def weights_file(job: Job) -> FileContents:
    """The replicas share the writing: each takes the next tensor when it has the least."""
    loads, entries = [0] * job.mesh["dp"].size(), []
    for name, weight in job.weights().items():
        writer = loads.index(min(loads))
        loads[writer] += weight.numel()
        is_mine = job.is_sharded or writer == job.mesh.get_local_rank("dp")
        if is_mine and is_first_replica(weight):
            entries.append(_weight_entry(name, weight))
    return FileContents(entries)


class SavedWeights:
    """The weights of this rank, verified against their checksums."""

    def __init__(self, save: Path, job: Job) -> None:
        self._entries = [_weight_entry(*item) for item in job.weights().items()]
        self._reader = _running.CheckpointReader(save / "weights", job.weights_place())
        self._reader.verify([entry.info for entry in self._entries], torch.get_num_threads())

    def restore(self) -> None:
        for index, (_, tensor) in enumerate(self._entries):
            read_into(tensor, self._reader, index, tensor.dtype)


def own_file(job: Job, progress: dict[str, Any]) -> FileContents:
    own = {
        "split": job.split,
        "hooks": [state.state_dict() for state in job.hook_states],
        "random": {kind: module.get_rng_state() for kind, module in job.generators().items()},
        "progress": progress,
    }
    tensors = plain_values.pack(own)
    entries = [Entry(_bytes_info(number, len(t)), t) for number, t in enumerate(tensors)]
    return FileContents(entries, job.split)


def read_own(save: Path, saved_ranks: int, job: Job) -> OwnState:
    """This rank's, or rank 0's if the model was split in another way."""

    def open_file(rank: int) -> _running.CheckpointReader:
        return _running.CheckpointReader(save / "ranks", _running.Place(rank, rank, saved_ranks))

    reader = open_file(0)
    if reader.description == job.split:
        reader = open_file(dist.get_rank())
    sizes = reader.first_bytes
    reader.verify([_bytes_info(*item) for item in enumerate(sizes)], torch.get_num_threads())
    text = bytearray(sizes[0])
    tensors = [torch.empty(size, dtype=torch.uint8, device="cpu") for size in sizes[1:]]
    for index, tensor in enumerate([torch.frombuffer(text, dtype=torch.uint8), *tensors]):
        read_into(tensor, reader, index, torch.uint8)
    own: OwnState = plain_values.unpack(text, tensors)
    return own


def _weight_entry(name: str, weight: torch.Tensor) -> Entry:
    if weight.dtype in (torch.float32, torch.bfloat16, torch.float16, torch.float64):
        shape, runs = list(weight.shape), local_runs(weight)
        info = _running.TensorInfo(name, dtype_name(weight.dtype), shape, runs)
        return Entry(info, local_part(weight))
    data = weight.view(-1).view(torch.uint8)  # A buffer, such as a count.
    return Entry(_running.TensorInfo(name, "uint8", [len(data)], []), data)


def _bytes_info(number: int, size: int) -> _running.TensorInfo:
    return _running.TensorInfo(f"tensor.{number}" if number else "json", "uint8", [size], [])
