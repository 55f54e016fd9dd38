"""The step that Muon and AdamW share."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any, overload

import torch
import torch.distributed as dist
from torch.distributed import ProcessGroup
from torch.distributed.algorithms.join import Join, Joinable, JoinHook, _JoinConfig
from torch.optim.optimizer import ParamsT

from meshwright.optim._sharding import uneven_inputs
from meshwright.optim._state.spec import Chunk
from meshwright.optim._step import capture, checks, execution, finite_vote, traced
from meshwright.optim._step.cohorts import cohorts_of
from meshwright.optim._step.grouped_optimizer import GroupedOptimizer
from meshwright.optim._step.settings import Group, Settings
from meshwright.optim._step.unit_plan import Schedule, Work


def _batching_allowed() -> bool:
    return os.environ.get("MUON_ENABLE_BATCH", "").strip().lower() not in ("0", "false", "off")


class BatchedOptimizer(GroupedOptimizer, Joinable):
    """Scans every gradient, and then updates the parameters a unit at a time."""

    # What capturable steps have added to skipped_steps.
    _skipped_on_device: torch.Tensor | None = None
    # For one step, in place of each .grad: local gradients of any type, by their parameters' ids.
    _given_gradients: Mapping[int, torch.Tensor] | None = None
    _join_config = _JoinConfig.construct_disabled_join_config()  # type: ignore[no-untyped-call]
    _has_joined = False

    def __init__(
        self,
        params: ParamsT,
        defaults: dict[str, Any],
        *,
        batch: bool,
        backend: str,
        capturable: bool,
        master_weights: bool,
        process_group: ProcessGroup | None,
        swap: str | os.PathLike[str] | None,
        swap_times: int,
    ) -> None:
        if capturable and swap is not None:
            raise ValueError(
                "a swapped step waits for its copies, so it cannot be captured; "
                "leave out either swap or capturable=True"
            )
        self._batch = batch and _batching_allowed()
        self._schedule = Schedule(backend, capturable)
        self._trace_key = traced.register(self)
        super().__init__(
            params,
            defaults,
            master_weights=master_weights,
            process_group=process_group,
            swap=swap,
            swap_times=swap_times,
        )

    def _step_settings(self, group: Group) -> Settings:
        """Leaves a tensor lr unread, where the step takes it as it lies."""
        is_unread = self._schedule.backends.capturable and isinstance(group["lr"], torch.Tensor)
        return self._settings({**group, "lr": 1.0} if is_unread else group)

    @property
    def skipped_steps(self) -> int:
        """How many steps were skipped because a gradient was not finite.

        With `capturable=True`, reading it waits for the device.
        """
        counted = 0 if self._skipped_on_device is None else int(self._skipped_on_device)
        return int(vars(self)["skipped_steps"]) + counted

    @skipped_steps.setter
    def skipped_steps(self, count: int) -> None:
        vars(self)["skipped_steps"] = count
        if self._skipped_on_device is not None:
            self._skipped_on_device.zero_()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_batch": self._batch, "_schedule": self._schedule}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._trace_key = traced.register(self)

    def join_hook(self, **kwargs: Any) -> JoinHook:
        """Lets `Join([ddp, optimizer])` step this rank after it has run out of inputs.

        Also give `Join` the argument `model=ddp` if some iterations use `no_sync()`.
        """
        step = None if self._process_group is None else self._step_after_joining
        return uneven_inputs.Shadow(step, kwargs.get("model"))

    @property
    def join_device(self) -> torch.device:
        """The device on which `Join` communicates."""
        return self._params()[0].device

    @property
    def join_process_group(self) -> Any:
        """The process group over which `Join` communicates."""
        return self._process_group or dist.group.WORLD

    def _step_with(self, gradients: Mapping[int, torch.Tensor]) -> None:
        self._given_gradients = gradients
        try:
            self.step()
        finally:
            self._given_gradients = None

    def _step_after_joining(self) -> None:
        self._has_joined = True
        try:
            self._step_with({})
        finally:
            self._has_joined = False

    def _meet_joined_ranks(self) -> None:
        if not self._has_joined:
            Join.notify_join_context(self)
        shared = [param for param in self._params() if self._owner_of(param) is not None]
        if shared and (group := self._process_group) is not None:
            given = uneven_inputs.share_step(self.param_groups, shared, group, self._has_joined)
            if self._has_joined:
                self._given_gradients = given

    @overload
    def step(self, closure: None = None) -> None: ...

    @overload
    def step(self, closure: Callable[[], float]) -> float: ...

    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        """Updates the parameters that have gradients, and returns what `closure` does.

        If any gradient on any rank holds an infinity or a NaN, nothing changes: the step warns,
        and is counted in `skipped_steps`. A capturable step counts it, but cannot warn.
        """
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            is_traced = torch.compiler.is_compiling() and traced.step(self)
            taken = is_traced or self._guarded_step()
        if not taken:
            warnings.warn(
                f"a gradient is not finite, so the step was skipped ({self.skipped_steps} so far)",
                RuntimeWarning,
                stacklevel=3,  # Past the wrapper that runs an optimizer's hooks.
            )
        return loss

    def _planned_work(self) -> tuple[list[Work], bool]:
        """The units that have gradients, and whether they may share batches."""
        cohorts = cohorts_of(self.param_groups, self._step_settings)
        for _, group, settings in cohorts:
            self._require_maxima(group, settings)
        batch = self._batch and _batching_allowed()

        def find_owners() -> Callable[[torch.Tensor], int | None]:
            self._slots()  # The parameters or their rules are new, so the state must follow.
            if not self._schedule.backends.capturable:
                checks.require_radii(cohorts)
            return self._owner_of

        units = self._schedule.units(cohorts, batch, find_owners, self._process_group)
        self._has_stepped, given = True, self._given_gradients
        return [Work(u, parts) for u in units if (parts := u.parts(cohorts, given))], batch

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _guarded_step(self) -> bool:
        with self._stepping():
            taken = self._step()
            if not taken:  # Only then: the count may lie on the device, and asking for it waits.
                self.skipped_steps += 1
        return taken

    def _step(self) -> bool:
        if capture.is_under_way():
            capture.require_ready(self._schedule.backends.capturable, self._has_state_to_step())
        if self._join_config.enable:
            self._meet_joined_ranks()
        work, batch = self._planned_work()
        stepped = [param for each in work for param in each.params()]
        flags, ballots = execution.scan(work), self._schedule.ballots(stepped)
        device = next((g["params"][0].device for g in self.param_groups if g["params"]), None)
        if device is not None and self._schedule.backends.capturable:
            taken = finite_vote.all_finite_on_device(flags, device, ballots)
            capture.hand_over_scalars(work, [group["lr"] for group in self.param_groups], taken)
            self._skip_counter(taken.device).add_(~taken)
        elif device is not None and not finite_vote.all_finite(flags, device, ballots):
            return False
        # Autograd sees neither a write from a kernel nor one to a DTensor's local tensor.
        torch.autograd.graph.increment_version(stepped)
        self._update(work, batch)
        return True

    def _has_state_to_step(self) -> bool:
        stepped = (param for param in self._params() if param.grad is not None)
        own = (param for param in stepped if self._is_here(self._owner_of(param)))
        return self._has_stepped and all(map(self._holder.states.get, own))

    def _skip_counter(self, device: torch.device) -> torch.Tensor:
        if self._skipped_on_device is None:
            with torch.inference_mode(False):
                self._skipped_on_device = torch.zeros((), dtype=torch.int64, device=device)
        return self._skipped_on_device

    def _update(self, work: Sequence[Work], batch: bool) -> None:
        rounds = execution.Rounds(work, self._replicas)
        own = [(number, each) for number, each in rounds if self._is_here(each.unit.kind.owner)]
        overlaps = self._swap_options[0] is None and any(u.kind.mesh is not None for u, _ in work)
        for chunk in self._chunks([each for _, each in own], as_one=overlaps):
            resident = [own[index] for index in chunk.units]
            for (_, each), states in zip(resident, map(iter, chunk.states), strict=True):
                for part in each.parts:
                    part.states = list(islice(states, len(part.params)))
                    capture.move_counts(part)
            for number, run in groupby(resident, key=lambda pair: pair[0]):
                rounds.send_before(number)
                execution.run([each for _, each in run], batch, overlaps)
            for _, each in resident:
                for part in each.parts:
                    part.states = []
        rounds.finish()

    def _chunks(self, work: Sequence[Work], as_one: bool) -> Iterator[Chunk]:
        """Ranks cut their state differently, so a pipeline of exchanges must not drain at a cut.

        Unswapped state is cut only beside a background save, and stays resident afterwards.
        """
        chunks = self._stream([each.params() for each in work])
        if not as_one:
            return chunks
        return iter([Chunk(range(len(work)), [s for chunk in chunks for s in chunk.states])])

    def _forget_plan(self) -> None:
        self._schedule = self._schedule.fresh()

    def close(self) -> None:
        """Frees the state and all scratch memory, and removes the swap files.

        It first waits for a background save, and raises if that has failed. Tensors that you still
        hold stay valid, but the optimizer cannot be used again.
        """
        super().close()
        self._forget_plan()
        if self._replicas is not None:
            self._replicas.release()
