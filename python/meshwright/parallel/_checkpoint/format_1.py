"""Reads the saves of release 0.1: torch.distributed.checkpoint and a torch.save for each rank.

They have no checksums of ours, but each tensor lies in a zip archive, whose CRC-32 PyTorch writes
and never checks. Only the index of the weights, a pickle, has none.
"""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.filesystem import FileSystemReader
from torch.distributed.checkpoint.state_dict_loader import load

from meshwright import _running
from meshwright.parallel._checkpoint.contents import Job, OwnState


class SavedWeights:
    """The weights of this rank, read into copies so that a failure changes nothing."""

    def __init__(self, save: Path, job: Job) -> None:
        folder, self._weights = save / "weights", job.module.state_dict()
        with _damage_of(folder / ".metadata"):
            index = FileSystemReader(folder).read_metadata()
            places = [
                place for key, place in index.storage_data.items() if key.fqn in self._weights
            ]
        for place in places:
            path = folder / place.relative_path
            with _damage_of(path), path.open("rb") as file:
                file.seek(place.offset)
                _check_archive(file.read(place.length))
        self._copies = {name: weight.clone() for name, weight in self._weights.items()}
        with _damage_of(folder), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "torch.distributed is")  # That each rank reads alone.
            load(self._copies, checkpoint_id=folder, no_dist=True)

    def restore(self) -> None:
        for name, weight in self._weights.items():
            weight.copy_(self._copies[name])


def read_own(save: Path, job: Job) -> OwnState:
    def read(rank: int) -> OwnState:
        path = save / f"rank-{rank}.pt"
        with _damage_of(path):
            _check_archive(data := path.read_bytes())
            own: OwnState = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        return own

    first = read(0)
    return read(dist.get_rank()) if first["split"] == job.split and dist.get_rank() else first


def _check_archive(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # torch.serialization.set_crc32_options(False) leaves zeros.
        if any(member.CRC for member in archive.infolist()) and (name := archive.testzip()):
            raise ValueError(f"{name} does not match its CRC-32")


@contextmanager
def _damage_of(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except (Exception, CheckpointException) as error:
        causes = error.failures.values() if isinstance(error, CheckpointException) else [[error]]
        raise _running.DamagedCheckpoint(
            f"{path} is damaged: {next(iter(causes))[0]!s:.200}; "
            "copy it again, or load an earlier checkpoint"
        ) from error
