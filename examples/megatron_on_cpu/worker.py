"""A process that imports one release of Megatron, once, and forks ranks from itself.

Megatron keeps its arguments and groups in globals, so each launch needs new processes. Importing it
takes many seconds, and a fork milliseconds.
"""

import faulthandler
import gc
import multiprocessing
import os
import pickle
import pkgutil
import tempfile
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from megatron_on_cpu.releases import NEWEST, folder_of, import_release

# Generous, because the ranks may share a few cores with a build.
TIMEOUT_SECONDS = 240


class RankFailure(Exception):
    """A rank raised, died or hung. The text has its traceback, and the end of what it printed."""


class Worker:
    """Functions are named as "module:function", since only the worker can import their modules."""

    def __init__(self, release: str = NEWEST) -> None:
        folder_of(release)
        self._process = ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _begin, (release,)
        )

    def call(self, function: str, *arguments: Any) -> Any:
        """Calls a function that leaves Megatron's globals alone, in the worker itself."""
        return self._process.submit(_call, function, arguments).result()

    def run(self, ranks: int, function: str, *arguments: Any, backend: str | None = "gloo") -> Any:
        """Calls a function on new ranks, with their process group ready, and lists the results."""
        return self._process.submit(_run, ranks, function, arguments, backend).result()

    def close(self) -> None:
        self._process.shutdown(cancel_futures=True)


def _begin(release: str) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    import_release(release)


def _exit_with_parent() -> None:
    """A parent that is killed cannot close its worker."""
    multiprocessing.parent_process().join()
    os._exit(1)


def _resolve(function: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of the absent Transformer Engine and Apex.
        return pkgutil.resolve_name(function)


def _call(function: str, arguments: tuple[Any, ...]) -> Any:
    return _resolve(function)(*arguments)


def _run(ranks: int, function: str, arguments: tuple[Any, ...], backend: str | None) -> list[Any]:
    from torch.multiprocessing.spawn import ProcessException, start_processes

    target = _resolve(function)  # Before the fork, so that its imports are paid for once.
    with tempfile.TemporaryDirectory(prefix="megatron-") as name:
        folder = Path(name)
        try:
            start_processes(
                _be_rank, (ranks, backend, folder, target, arguments), ranks, start_method="fork"
            )
        except ProcessException as error:
            log = (folder / f"{error.error_index}.log").read_text(errors="replace").splitlines()
            raise RankFailure("\n".join([*log[-20:], str(error)])) from None
        return [pickle.loads((folder / f"{rank}.result").read_bytes()) for rank in range(ranks)]


def _be_rank(
    rank: int,
    ranks: int,
    backend: str | None,
    folder: Path,
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> None:
    import torch.distributed as dist

    gc.freeze()  # A collection would copy every page of the worker.
    os.chdir(folder)
    with open(f"{rank}.log", "w") as log:
        for standard_stream in (1, 2):
            os.dup2(log.fileno(), standard_stream)
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
    os.environ.update(
        RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks), GLOO_SOCKET_IFNAME="lo"
    )
    if backend:
        store = dist.FileStore(str(folder / "store"), ranks)
        dist.init_process_group(backend, store=store, rank=rank, world_size=ranks)
    (folder / f"{rank}.result").write_bytes(pickle.dumps(function(*arguments)))
