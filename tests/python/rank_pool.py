"""Runs a test's function on several gloo ranks, which are started once and reused."""

import faulthandler
import gc
import importlib.util
import multiprocessing
import multiprocessing.connection
import os
import pickle
import sys
import tempfile
import threading
import time
import traceback
import types

# Imported once, by the server that every rank is forked from. DDP and optimizers import _dynamo.
# One that is not installed is skipped.
PRELOADED = [
    "pytest",
    "torch",
    "torch._dynamo",
    "torch.distributed.checkpoint",
    "torch.distributed.pipelining",
    "transformers.models.auto.modeling_auto",
    "transformers.models.llama.modeling_llama",
]
# Generous, because the ranks may share a few cores with a build.
TIMEOUT_SECONDS = 120
# After one rank fails, the others get this long to say why: the first report may be a mere echo.
GRACE_SECONDS = 0.5


class RankFailure(AssertionError):
    """A rank raised, died or hung."""


class Ranks:
    """One pool of ranks for each world size that the tests ask for."""

    def __init__(self):
        self._pools = {}

    def run(self, size, function, *arguments, timeout=TIMEOUT_SECONDS, **keywords):
        """Calls a module-level function on `size` ranks, and returns the results in rank order.

        The default process group is ready, and each rank has one thread and seed 0. Groups that the
        function makes are destroyed afterwards. If a rank raises, dies or outlasts `timeout`, this
        raises RankFailure, and the next call gets new processes.
        """
        if size not in self._pools:
            self._pools[size] = _Pool(size)
        try:
            return self._pools[size].run(function, arguments, keywords, timeout)
        except BaseException:
            self.stop(size)
            raise

    def stop(self, size):
        """Kills the ranks of one size, so that the next call runs in new processes."""
        if pool := self._pools.pop(size, None):
            pool.close()

    def close(self):
        for size in list(self._pools):
            self.stop(size)


class _Pool:
    def __init__(self, size):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self._folder = tempfile.TemporaryDirectory(prefix="meshwright-ranks-")
        self._pipes, self._processes = [], []
        store = os.path.join(self._folder.name, "store")
        for rank in range(size):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(rank, size, store, theirs), daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)

    def run(self, function, arguments, keywords, timeout):
        source = sys.modules[function.__module__].__file__
        # Plain pickle: multiprocessing's own would move tensors into shared memory.
        call = pickle.dumps((function.__name__, arguments, keywords))
        for pipe in self._pipes:
            pipe.send((timeout, function.__module__, source, call))

        waiting = {pipe: rank for rank, pipe in enumerate(self._pipes)}
        results, failures = [None] * len(waiting), []
        deadline = time.monotonic() + timeout
        while waiting:
            ready = multiprocessing.connection.wait(waiting, max(deadline - time.monotonic(), 0))
            if not ready:
                state = "were still running" if failures else f"hung for {timeout} s"
                failures.append(f"ranks {sorted(waiting.values())} {state}")
                break
            for pipe in ready:
                rank = waiting.pop(pipe)
                failure, results[rank] = self._receive(rank)
                if failure:
                    failures.append(f"rank {rank} {failure}")
                    deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        if failures:
            raise RankFailure("\n".join(failures))
        return results

    def _receive(self, rank):
        try:
            return pickle.loads(self._pipes[rank].recv_bytes())
        except (EOFError, ConnectionError):
            self._processes[rank].join()
            return f"died with exit code {self._processes[rank].exitcode}", None

    def close(self):
        for process in self._processes:
            process.kill()
        for process, pipe in zip(self._processes, self._pipes, strict=True):
            process.join()
            pipe.close()
        self._folder.cleanup()


def _serve(rank, size, store, pipe):
    import torch
    import torch.distributed as dist

    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ.update(GLOO_SOCKET_IFNAME="lo", LOCAL_RANK=str(rank), LOCAL_WORLD_SIZE=str(size))
    torch.set_num_threads(1)
    gc.freeze()  # Collections then skip PyTorch's own objects, which would take 0.1 s each time.
    dist.init_process_group("gloo", store=dist.FileStore(store, size), rank=rank, world_size=size)
    while True:
        timeout, *request = pipe.recv()
        faulthandler.dump_traceback_later(0.9 * timeout)  # Shows where a rank hangs.
        try:
            reply = pickle.dumps((None, _call(*request)))
            _destroy_subgroups()
        except BaseException:  # pytest's own failures are not Exceptions.
            reply = pickle.dumps((f"raised:\n{traceback.format_exc()}", None))
        faulthandler.cancel_dump_traceback_later()
        pipe.send_bytes(reply)


def _call(module_name, source, call):
    import torch

    # pytest imports test files by path, under names that `import` cannot find.
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, source)
        sys.modules[module_name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[module_name])
        package = module_name.partition(".")[0]  # pickle imports this too.
        sys.modules.setdefault(package, types.ModuleType(package))
    name, arguments, keywords = pickle.loads(call)
    torch.manual_seed(0)
    return getattr(sys.modules[module_name], name)(*arguments, **keywords)


def _destroy_subgroups():
    import torch.distributed as dist
    from torch.distributed.tensor import DTensor, _redistribute, debug

    # The cache would hand a later test an equal mesh, with dead groups.
    if hasattr(debug, "_clear_sharding_prop_cache"):
        debug._clear_sharding_prop_cache()
    else:  # Up to PyTorch 2.9.
        DTensor._op_dispatcher.sharding_propagator.propagate_op_sharding.cache.cache_clear()
        _redistribute._gen_transform_infos.cache_clear()
    gc.collect()
    dist.barrier()
    for group in list(dist.distributed_c10d._world.pg_map):
        if group is not dist.group.WORLD:
            dist.destroy_process_group(group)


def _exit_with_parent():
    multiprocessing.parent_process().join()
    os._exit(1)
