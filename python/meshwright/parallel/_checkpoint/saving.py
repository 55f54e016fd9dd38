"""Saves a job: each rank writes a file of each part, and rank 0 commits them together."""

from pathlib import Path
from typing import Any

import torch.distributed as dist

from meshwright import _running
from meshwright.optim import BackgroundSave
from meshwright.optim._checkpoint.peers import Committee, Peers
from meshwright.optim._checkpoint.saver import Save
from meshwright.optim._checkpoint.writing import FileContents
from meshwright.parallel._checkpoint.contents import Job, own_file, weights_file

Parts = dict[str, tuple[int, FileContents]]
"""This rank's file of each part, with the stage that it belongs to."""


def save(
    folder: Path,
    job: Job,
    progress: dict[str, Any],
    own_saves: _running.OwnSaves,
    keep: int,
    wait: bool,
) -> BackgroundSave | None:
    if isinstance(keep, bool) or not isinstance(keep, int) or not 1 <= keep < 2**63:
        raise ValueError(f"keep must be a whole number of saves, at least 1, but is {keep!r}")
    target, optimizer = folder if wait else folder.absolute(), job.optimizer
    everyone = Peers([dist.group.WORLD])

    def capture() -> Save:
        committee = Committee(optimizer._peers(), dist.group.WORLD)
        own, weights = everyone.on_all(lambda: (own_file(job, progress), weights_file(job)))
        # The optimizer's goes first, since the next step may have to wait for it.
        parts: Parts = {
            "optimizer": (committee.stage, optimizer._capture(committee)),
            "weights": (job.mesh.get_local_rank("pp"), weights),
            "ranks": (everyone.rank, own),
        }
        files = [file for _, file in parts.values()]
        return Save(files, lambda peers: _write(target, parts, own_saves, keep, peers))

    return optimizer._save(everyone, capture, wait)


def _write(folder: Path, parts: Parts, own: _running.OwnSaves, keep: int, peers: Peers) -> None:
    save: _running.JobSave | None = None
    name = _running.rank_file_name(1, peers.rank)

    def begin() -> str:
        nonlocal save
        save = _running.JobSave(folder) if peers.rank == 0 else None
        return save.draft_name if save else ""

    def write_files() -> dict[str, tuple[str, int, str]]:
        return {
            part: (name, stage, file.write(draft / part / name))
            for part, (stage, file) in parts.items()
        }

    def commit() -> None:
        if save:
            files = {part: [_running.RankFile(*rank[part]) for rank in written] for part in parts}
            save.commit(files, own)
            own.prune(folder, keep)

    try:
        draft = folder / peers.agree(begin)[0]
        written = list(peers.agree(write_files).values())
        peers.agree(commit)
    finally:
        if save:
            save.abandon()
