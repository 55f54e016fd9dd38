"""The step that Muon and AdamW share."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any, overload

import torch
from torch.distributed import ProcessGroup, get_global_rank
from torch.optim.optimizer import ParamsT

from meshwright.optim._backends.interface import EXP_AVG, EXP_AVG_SQ, MAX_EXP_AVG_SQ, MOMENTUM
from meshwright.optim._base import StatefulOptimizer
from meshwright.optim._checkpoint.loading import Layout
from meshwright.optim._sharding.replica_owners import Cost, Replicas
from meshwright.optim._state.spec import Chunk, Keeps, Slot, StateSpec
from meshwright.optim._step import capture, execution, finite_vote, table, traced
from meshwright.optim._step.settings import Group, MuonSettings, Settings, lr_ratios, uses_amsgrad
from meshwright.optim._step.unit_plan import Schedule, Work, flops


def _batching_allowed() -> bool:
    return os.environ.get("MUON_ENABLE_BATCH", "").strip().lower() not in ("0", "false", "off")


class BatchedOptimizer(StatefulOptimizer):
    """Scans every gradient, and then updates the parameters a unit at a time."""

    # What capturable steps have added to skipped_steps.
    _skipped_on_device: torch.Tensor | None = None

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
        self._master_weights = master_weights
        self._schedule = Schedule(backend, capturable)
        self._trace_key = traced.register(self)
        self._replicas = None if process_group is None else Replicas(process_group)
        self._settings(defaults)
        super().__init__(
            params, defaults, swap=swap, swap_times=swap_times, process_group=process_group
        )

    def _settings(self, group: Group) -> Settings:
        """Raises ValueError for options that a step could not follow."""
        raise NotImplementedError

    def _step_settings(self, group: Group) -> Settings:
        """Leaves a tensor lr unread, where the step takes it as it lies."""
        is_unread = self._schedule.backends.capturable and isinstance(group["lr"], torch.Tensor)
        return self._settings({**group, "lr": 1.0} if is_unread else group)

    @property
    def skipped_steps(self) -> int:
        """After capturable steps, asking for this waits for the device."""
        counted = 0 if self._skipped_on_device is None else int(self._skipped_on_device)
        return int(vars(self)["skipped_steps"]) + counted

    @skipped_steps.setter
    def skipped_steps(self, count: int) -> None:
        vars(self)["skipped_steps"] = count
        if self._skipped_on_device is not None:
            self._skipped_on_device.zero_()

    def __getstate__(self) -> dict[str, Any]:
        own = ("_batch", "_master_weights", "_schedule", "_replicas")
        return {**super().__getstate__(), **{name: getattr(self, name) for name in own}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._trace_key = traced.register(self)

    def add_param_group(self, param_group: Group) -> None:
        params = param_group["params"]
        if not isinstance(params, torch.Tensor | set):
            param_group["params"] = params = list(params)
            _require_distinct([p[1] if isinstance(p, tuple) else p for p in params])
        # PyTorch wants names in all groups or none, but for_model's are not the caller's choice.
        if self.param_groups and "param_names" in self.param_groups[0]:
            count = 1 if isinstance(params, torch.Tensor) else len(params)
            param_group.setdefault("param_names", [""] * count)
        super().add_param_group(param_group)
        try:
            self._check_group(param_group)
        except ValueError:
            self.param_groups.pop()
            raise

    def _check_group(self, group: Group) -> None:
        settings = self._settings(group)
        lr_ratios(group, group["params"])
        if isinstance(settings, MuonSettings):
            for param in group["params"]:
                settings.require_fit(param.shape)
        self._require_maxima(group, settings)

    def _require_maxima(self, group: Group, settings: Settings) -> None:
        if not uses_amsgrad(settings) or not group["params"]:
            return
        first = group["params"][0]
        if (
            self._holder.knows([first])
            and MAX_EXP_AVG_SQ not in self._holder.spec_of(first).buffers
        ):
            raise ValueError(
                "amsgrad=True needs more state than this optimizer was built to keep; "
                "give amsgrad=True when you build it"
            )

    def _describe_state(self, param: torch.Tensor, group: Group) -> StateSpec:
        return self._spec(param, group, self._owner_of(param))

    def _spec(self, param: torch.Tensor, group: Group, owner: int | None) -> StateSpec:
        master = self._master_weights and param.dtype in (torch.bfloat16, torch.float16)
        keeps = Keeps.LOCAL
        if owner is not None:
            keeps = Keeps.OWNED if self._is_here(owner) else Keeps.NOTHING
        dtype = torch.float32 if master else param.dtype
        settings = self._step_settings(group)
        if isinstance(settings, MuonSettings):
            return StateSpec({MOMENTUM: dtype}, master, keeps=keeps)
        if dtype == torch.float16:  # The square of a usual gradient is below its range.
            dtype = torch.float32
        maxima = {MAX_EXP_AVG_SQ: dtype} if uses_amsgrad(settings) else {}
        return StateSpec({EXP_AVG: dtype, EXP_AVG_SQ: dtype, **maxima}, master, True, keeps)

    def _owner_of(self, param: torch.Tensor) -> int | None:
        if self._replicas is None:
            return None
        if not self._replicas.knows(param):
            self._replicas.adopt(self._costs(self.param_groups))
        return self._replicas.owner(param)

    def _costs(self, groups: Sequence[Group]) -> dict[torch.Tensor, Cost]:
        pairs = [(group, self._step_settings(group)) for group in groups]
        return {param: _cost(param, each) for group, each in pairs for param in group["params"]}

    def _regrouped(self, groups: list[Group]) -> Layout:
        """The same parameters in other groups, with the owners that a new optimizer would find."""
        names = {slot.param: slot.name for slot in self._slots()}
        replicas = None if self._process_group is None else Replicas(self._process_group)
        if replicas is not None:
            replicas.adopt(self._costs(groups))
        slots: list[Slot] = []
        for group in groups:
            for param in group["params"]:
                spec = self._spec(param, group, None if replicas is None else replicas.owner(param))
                slots.append(Slot(len(slots), names[param], param, spec))

        def adopt() -> None:
            self._holder.release()
            for slot in slots:
                self._holder.respecify(slot.param, slot.spec)
            self.param_groups[:] = groups
            self._replicas, self._schedule = replicas, self._schedule.fresh()

        return Layout(slots, groups, adopt)

    def describe(self) -> str:
        """A table of each parameter's shape, rule, split, shape factor, lr, decay and owner."""
        slots = iter(self._slots())
        return table.format_rows(
            [
                table.row(slot, group, self._settings(group), self._owning_rank(slot.param))
                for group in self.param_groups
                for slot in islice(slots, len(group["params"]))
            ]
        )

    def _owning_rank(self, param: torch.Tensor) -> int | None:
        owner, group = self._owner_of(param), self._process_group
        return None if owner is None or group is None else get_global_rank(group, owner)

    def _is_here(self, owner: int | None) -> bool:
        return self._replicas is None or self._replicas.is_here(owner)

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
        groups = self.param_groups
        settings = [self._step_settings(group) for group in groups]
        for group, each in zip(groups, settings, strict=True):
            self._require_maxima(group, each)
        batch = self._batch and _batching_allowed()
        units = self._schedule.units(groups, settings, batch, self._owner_of, self._process_group)
        return [Work(u, parts) for u in units if (parts := u.parts(groups, settings))], batch

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _guarded_step(self) -> bool:
        with self._stepping():
            taken = self._step()
            if not taken:  # Only then: the count may lie on the device, and asking for it waits.
                self.skipped_steps += 1
        return taken

    def _step(self) -> bool:
        params = [param for group in self.param_groups for param in group["params"]]
        work, batch = self._planned_work()
        flags, voters = execution.scan(work), self._schedule.voters
        if params and self._schedule.backends.capturable:
            taken = finite_vote.all_finite_on_device(flags, params, voters)
            capture.hand_over_scalars(work, [group["lr"] for group in self.param_groups], taken)
            self._skip_counter(taken.device).add_(~taken)
        elif params and not finite_vote.all_finite(flags, params, voters):
            return False
        # Autograd sees neither a write from a kernel nor one to a DTensor's local tensor.
        torch.autograd.graph.increment_version([p for p in params if p.grad is not None])
        self._update(work, batch)
        return True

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

    def close(self) -> None:
        """Lets go of the state, its swap files and all scratch memory."""
        super().close()
        self._schedule = self._schedule.fresh()
        if self._replicas is not None:
            self._replicas.release()


def _cost(param: torch.Tensor, settings: Settings) -> Cost:
    """Frozen parameters are balanced apart, since they may never be stepped."""
    if isinstance(settings, MuonSettings):
        return ("flops", param.requires_grad), flops(param, settings)
    return ("elements", param.requires_grad), param.numel()


def _require_distinct(params: Sequence[Any]) -> None:
    seen = set()
    for param in params:
        if isinstance(param, torch.Tensor) and id(param) in seen:
            raise ValueError(
                f"a parameter of shape {tuple(param.shape)} is listed twice; list tied "
                "parameters once, as model.parameters() does"
            )
        seen.add(id(param))
