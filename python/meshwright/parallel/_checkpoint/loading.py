"""Loads the newest whole save of a job. All of it is verified before anything changes."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch.distributed as dist

from meshwright import _running
from meshwright.hooks import PowerSGDState
from meshwright.optim._checkpoint.peers import Committee, Peers
from meshwright.optim._checkpoint.reading import FileSource
from meshwright.parallel._checkpoint import contents, format_1
from meshwright.parallel._checkpoint.contents import Job, OwnState


class _Verified(NamedTuple):
    path: Path
    checksum: str
    state: FileSource
    weights: contents.SavedWeights | format_1.SavedWeights
    own: OwnState


def load(path: Path, job: Job, own_saves: _running.OwnSaves) -> dict[str, Any] | None:
    committee = Committee(job.optimizer._peers(), dist.group.WORLD)
    everyone = committee.peers
    everyone.agree(job.optimizer._saver.settle)
    saves, notes = _find(path, everyone)
    if not saves:
        return None
    found = _newest_whole(saves, notes, job, committee)
    if notes:
        warnings.warn(f"loading {found.path}: {'; '.join(notes)}", stacklevel=3)
    if job.hook_states and len(found.own["hooks"]) != len(job.hook_states):
        warnings.warn(f"{found.path} is from another plan, so PowerSGD starts afresh", stacklevel=3)
    job.optimizer._load(found.state, everyone, lambda: _restore(found, job))
    if found.path != path:  # One that was asked for by name is the user's to keep.
        own_saves.add(found.path, found.checksum)
    progress: dict[str, Any] = found.own["progress"]
    return progress


def _find(path: Path, everyone: Peers) -> tuple[list[Path], list[str]]:
    """The saves that rank 0 sees, newest first, and what is odd about their folder."""
    saves = everyone.on_all(lambda: _running.find_job_saves(path))
    names = [save.relative_to(path) for save in saves.newest_first]
    seen = everyone.gather((names, saves.warnings))
    if len({bool(names) for names, _ in seen.values()}) > 1:
        raise ValueError(f"the ranks see different saves in {path}; use a folder that all share")
    names, notes = seen[0]
    return [path / name for name in names], notes


def _newest_whole(saves: list[Path], notes: list[str], job: Job, committee: Committee) -> _Verified:
    """Only damage is a reason to go back: a failing disk or another model is raised at once."""
    failures: list[Exception] = []
    for save in saves:
        try:
            return _verify(save, job, committee)
        except (_running.DamagedCheckpoint, FileNotFoundError) as failure:
            failures.append(failure)
            notes.append(f"{save.name} is passed over ({failure})")
    if len(failures) == 1:
        raise failures[0]
    raise ValueError(f"no save in {saves[0].parent} is whole: {'; '.join(notes)}") from failures[0]


def _verify(save: Path, job: Job, committee: Committee) -> _Verified:
    everyone = committee.peers
    index = everyone.on_all(lambda: _running.read_job_save(save))
    # The optimizer goes first: it has the clearest words for another model's checkpoint.
    state = job.optimizer._open_file(save / "optimizer", committee)

    def verify_rest() -> _Verified:
        weights: contents.SavedWeights | format_1.SavedWeights
        if index.format_version == 1:
            own, weights = format_1.read_own(save, job), format_1.SavedWeights(save, job)
        else:
            own, weights = (
                contents.read_own(save, index.ranks, job),
                contents.SavedWeights(save, job),
            )
        if own["split"] != job.split:
            own |= {"hooks": [], "random": {}}
        for saved in own["hooks"]:
            PowerSGDState(None).load_state_dict(saved)  # Refuses now what it would refuse later.
        return _Verified(save, index.checksum, state, weights, own)

    return everyone.on_all(verify_rest)


def _restore(found: _Verified, job: Job) -> None:
    found.weights.restore()
    if len(found.own["hooks"]) == len(job.hook_states):
        for state, saved in zip(job.hook_states, found.own["hooks"], strict=True):
            state.load_state_dict(saved)
    for kind, generators in job.generators().items():
        if kind in found.own["random"]:
            generators.set_rng_state(found.own["random"][kind])
