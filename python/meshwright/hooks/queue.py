"""Runs each bucket's work beside the backward pass, in the same order on every rank.

Nothing is started from a future's callback: callbacks run in a different order on each rank.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist

from .exchange import Collectives, Exchange, TaggedMessages

Job = Callable[[Exchange], None]


def submit(
    group: dist.ProcessGroup, gradients: torch.Tensor, job: Job, lent: Sequence[torch.Tensor] = ()
) -> torch.futures.Future[torch.Tensor]:
    """Returns a future that holds `gradients` once `job` has updated them.

    `lent` are the other tensors that the caller made for the job, and may drop at once.
    """
    queues = _QUEUES.setdefault(group, {})
    if gradients.device not in queues:
        queues[gradients.device] = _queue_for(group, gradients.device)
    queue = queues[gradients.device]
    if isinstance(queue, _StreamQueue):
        queue.borrow([gradients, *lent])
    return queue.submit(group, gradients, job)


class _ThreadQueue:
    """For gloo on the host, where waiting for a message blocks the thread."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="meshwright-hooks")
        self._failure: str | None = None

    def submit(
        self, group: dist.ProcessGroup, gradients: torch.Tensor, job: Job
    ) -> torch.futures.Future[torch.Tensor]:
        done: torch.futures.Future[torch.Tensor] = torch.futures.Future()
        # DDP takes an exception that is set on a future for its value. Raised here, it is an error.
        result = done.then(lambda finished: finished.value())
        threads = torch.get_num_threads()

        def run() -> None:
            try:
                self._run(group, job, threads)
            except Exception as error:
                done.set_exception(error)  # type: ignore[arg-type]
            else:
                done.set_result(gradients)

        self._executor.submit(run)
        return result

    def _run(self, group: dist.ProcessGroup, job: Job, threads: int) -> None:
        if self._failure is not None:
            # The ranks are out of step, and this bucket would receive another one's messages.
            raise RuntimeError(f"an earlier bucket failed on this process group: {self._failure}")
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        try:
            with torch.no_grad():
                job(TaggedMessages(group))
        except Exception as error:
            self._failure = repr(error)
            raise


class _InlineQueue:
    """For other back ends on the host: right, but the backward pass waits."""

    def submit(
        self, group: dist.ProcessGroup, gradients: torch.Tensor, job: Job
    ) -> torch.futures.Future[torch.Tensor]:
        with torch.no_grad(), torch.autocast(gradients.device.type, enabled=False):
            job(Collectives(group))
        devices: list[int | str | torch.device] = [] if gradients.is_cpu else [gradients.device]
        done: torch.futures.Future[torch.Tensor] = torch.futures.Future(devices=devices)
        done.set_result(gradients)
        return done


class _StreamQueue(_InlineQueue):
    """For accelerators, where waiting blocks only a stream, so the host enqueues every round."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.Stream(device)

    def borrow(self, tensors: Sequence[torch.Tensor]) -> None:
        """Or the backward pass could be given their memory while this stream still uses it."""
        for tensor in tensors:
            tensor.record_stream(self._stream)

    def submit(
        self, group: dist.ProcessGroup, gradients: torch.Tensor, job: Job
    ) -> torch.futures.Future[torch.Tensor]:
        self._stream.wait_stream(torch.accelerator.current_stream(gradients.device))
        with self._stream:  # The future records this stream, and makes DDP's wait for it.
            return super().submit(group, gradients, job)


_Queue = _ThreadQueue | _InlineQueue

# A queue holds no reference to its group, so its thread ends with the group.
_QUEUES: WeakKeyDictionary[dist.ProcessGroup, dict[torch.device, _Queue]] = WeakKeyDictionary()


def _queue_for(group: dist.ProcessGroup, device: torch.device) -> _Queue:
    if device.type != "cpu":
        return _StreamQueue(device)
    return _ThreadQueue() if "cpu:gloo" in dist.get_backend_config(group) else _InlineQueue()
