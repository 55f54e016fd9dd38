"""A whole job's checkpoint. storage/job_folder.h describes the folder; a save in it holds:

weights/          torch.distributed.checkpoint
optimizer/        the optimizer's own files
rank-0.pt, ...    the hook's state, the random generators' and the caller's progress
"""

import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.distributed.checkpoint.state_dict_loader import load as load_weights
from torch.distributed.checkpoint.state_dict_saver import save as save_weights

from meshwright import _running
from meshwright.hooks import PowerSGDState
from meshwright.optim import AdamW, Muon
from meshwright.optim._checkpoint.peers import Peers


class Contents(NamedTuple):
    module: torch.nn.Module
    optimizer: Muon | AdamW
    hook_states: list[PowerSGDState]
    device: torch.device
    split: str  # A rank's own state suits only the same split of the model over the ranks.


def save(folder: Path, contents: Contents, progress: dict[str, Any]) -> None:
    everyone, leads = Peers([dist.group.WORLD]), dist.get_rank() == 0
    number = everyone.agree(lambda: _running.begin_job_save(folder) if leads else 0)[0]
    target = _running.job_save_path(folder, number)
    save_weights(contents.module.state_dict(), checkpoint_id=target / "weights")
    contents.optimizer.save_state_dict_to_file(target / "optimizer", process_group=dist.group.WORLD)
    everyone.agree(lambda: _write_own(target / f"rank-{dist.get_rank()}.pt", contents, progress))
    everyone.agree(lambda: _running.commit_job_save(folder, number) if leads else None)


def load(folder: Path, contents: Contents) -> dict[str, Any] | None:
    everyone = Peers([dist.group.WORLD])
    numbers = set(everyone.agree(lambda: _running.latest_job_save(folder)).values())
    if len(numbers) > 1:
        raise ValueError(f"the ranks see different saves in {folder}; use a folder that all share")
    if not (number := numbers.pop()):
        return None
    source = _running.job_save_path(folder, number)
    own = everyone.on_all(lambda: _read_own(source, contents.split))
    # The optimizer goes first: it refuses another model's checkpoint before anything has changed.
    contents.optimizer.load_state_dict_from_file(
        source / "optimizer", process_group=dist.group.WORLD
    )
    load_weights(contents.module.state_dict(), checkpoint_id=source / "weights")
    if len(own["hooks"]) == len(contents.hook_states):
        for state, saved in zip(contents.hook_states, own["hooks"], strict=True):
            state.load_state_dict(saved)
    elif contents.hook_states:
        warnings.warn(f"{source} is from another plan, so PowerSGD starts afresh", stacklevel=3)
    for kind, generators in _generators(contents.device).items():
        if kind in own["random"]:
            generators.set_rng_state(own["random"][kind])
    progress: dict[str, Any] = own["progress"]
    return progress


def _generators(device: torch.device) -> dict[str, Any]:
    """The modules that hold the generators of the host and of this rank's device, for dropout."""
    return {device.type: torch.get_device_module(device), "cpu": torch.random}


def _write_own(path: Path, contents: Contents, progress: dict[str, Any]) -> None:
    own = {
        "split": contents.split,
        "hooks": [state.state_dict() for state in contents.hook_states],
        "random": {kind: g.get_rng_state() for kind, g in _generators(contents.device).items()},
        "progress": progress,
    }
    with path.open("wb") as file:
        torch.save(own, file)
        file.flush()
        os.fsync(file.fileno())
    # Found now, this costs one save. Found at the load, it would have cost the earlier one too.
    if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(path):
        raise ValueError(f"progress holds {unsafe}, which torch.load refuses; use plain values")


def _read_own(source: Path, split: str) -> dict[str, Any]:
    def read(rank: int, peek: bool = False) -> dict[str, Any]:
        path = source / f"rank-{rank}.pt"
        own: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True, mmap=peek)
        return own

    if read(0, peek=True)["split"] == split:
        return read(dist.get_rank())
    return read(0) | {"hooks": [], "random": {}}
