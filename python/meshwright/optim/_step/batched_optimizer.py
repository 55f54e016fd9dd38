"""The step that Muon and AdamW share."""

import os
import warnings
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple, overload

import torch
from torch.distributed import ProcessGroup
from torch.optim.optimizer import ParamsT

from meshwright.optim._backends.interface import EXP_AVG, EXP_AVG_SQ, MOMENTUM, Backend, Part
from meshwright.optim._backends.muon_phases import step_in_stages
from meshwright.optim._base import StatefulOptimizer
from meshwright.optim._sharding.replica_owners import Cost, Replicas
from meshwright.optim._state.spec import Keeps, StateSpec
from meshwright.optim._step import finite_vote
from meshwright.optim._step.settings import Group, MuonSettings, Settings, lr_ratios
from meshwright.optim._step.unit_plan import PlannedUnit, Schedule, flops


class _Work(NamedTuple):
    unit: PlannedUnit
    parts: list[Part[Any]]

    def params(self) -> list[torch.Tensor]:
        return [param for part in self.parts for param in part.params]


def _batching_allowed() -> bool:
    return os.environ.get("MUON_ENABLE_BATCH", "").strip().lower() not in ("0", "false", "off")


class BatchedOptimizer(StatefulOptimizer):
    """Scans every gradient, and then updates the parameters a unit at a time."""

    def __init__(
        self,
        params: ParamsT,
        defaults: dict[str, Any],
        *,
        batch: bool,
        backend: str,
        master_weights: bool,
        process_group: ProcessGroup | None,
        swap: str | os.PathLike[str] | None,
        swap_times: int,
    ) -> None:
        self._batch = batch and _batching_allowed()
        self._master_weights = master_weights
        self._schedule = Schedule(backend)
        self._replicas = None if process_group is None else Replicas(process_group)
        self._settings(defaults)
        super().__init__(
            params, defaults, swap=swap, swap_times=swap_times, process_group=process_group
        )

    def _settings(self, group: Group) -> Settings:
        """Raises ValueError for options that a step could not follow."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        own = ("_batch", "_master_weights", "_schedule", "_replicas")
        return {**super().__getstate__(), **{name: getattr(self, name) for name in own}}

    def add_param_group(self, param_group: Group) -> None:
        params = param_group["params"]
        if not isinstance(params, torch.Tensor | set):
            param_group["params"] = params = list(params)
            _require_distinct([p[1] if isinstance(p, tuple) else p for p in params])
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
                settings.options.stack(param.shape)

    def _describe_state(self, param: torch.Tensor, group: Group) -> StateSpec:
        master = self._master_weights and param.dtype in (torch.bfloat16, torch.float16)
        keeps = Keeps.LOCAL
        if not self._updates_here(param):
            keeps = Keeps.NOTHING
        elif self._replicas is not None and self._replicas.has_owner(param):
            keeps = Keeps.OWNED
        dtype = torch.float32 if master else param.dtype
        if isinstance(self._settings(group), MuonSettings):
            return StateSpec({MOMENTUM: dtype}, master, keeps=keeps)
        if dtype == torch.float16:  # The square of a usual gradient is below its range.
            dtype = torch.float32
        return StateSpec({EXP_AVG: dtype, EXP_AVG_SQ: dtype}, master, True, keeps)

    def _updates_here(self, param: torch.Tensor) -> bool:
        if self._replicas is None:
            return True
        if not self._replicas.knows(param):
            settings = [self._settings(group) for group in self.param_groups]
            pairs = zip(self.param_groups, settings, strict=True)
            self._replicas.adopt({p: _cost(p, each) for g, each in pairs for p in g["params"]})
        return self._replicas.updates_here(param)

    @overload
    def step(self, closure: None = None) -> None: ...

    @overload
    def step(self, closure: Callable[[], float]) -> float: ...

    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        """Updates the parameters that have gradients, and returns what `closure` does.

        If any gradient on any rank holds an infinity or a NaN, nothing changes: the step warns,
        and is counted in `skipped_steps`.
        """
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            taken = self._guarded_step()
        if not taken:
            warnings.warn(
                f"a gradient is not finite, so the step was skipped ({self.skipped_steps} so far)",
                RuntimeWarning,
                stacklevel=3,  # Past the wrapper that runs an optimizer's hooks.
            )
        return loss

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _guarded_step(self) -> bool:
        with self._stepping():
            taken = self._step()
            self.skipped_steps += not taken
        return taken

    def _step(self) -> bool:
        groups = self.param_groups
        params = [param for group in groups for param in group["params"]]
        settings = [self._settings(group) for group in groups]
        batch = self._batch and _batching_allowed()
        units = self._schedule.units(groups, settings, batch, self._updates_here)
        work = [_Work(unit, parts) for unit in units if (parts := unit.parts(groups, settings))]
        if params and not self._all_finite(work, params):
            return False
        stepped = [param for param in params if param.grad is not None]
        # Autograd sees neither a write from C++ nor one to a DTensor's local tensor.
        torch.autograd.graph.increment_version(stepped)
        self._update([each for each in work if each.unit.kind.here], batch)
        if self._replicas is not None:
            self._replicas.share(stepped)
        return True

    def _update(self, work: Sequence[_Work], batch: bool) -> None:
        for chunk in self._stream([each.params() for each in work]):
            resident = [work[index] for index in chunk.units]
            for each, states in zip(resident, map(iter, chunk.states), strict=True):
                for part in each.parts:
                    part.states = list(islice(states, len(part.params)))
            _run(resident, batch)
            for each in resident:
                for part in each.parts:
                    part.states = []

    def _all_finite(self, work: Sequence[_Work], params: Sequence[torch.Tensor]) -> bool:
        by_backend: dict[Backend, list[Part[Any]]] = {}
        for unit, parts in work:
            by_backend.setdefault(unit.kind.backend, []).extend(parts)
        flags = [flag for backend, parts in by_backend.items() for flag in backend.finite(parts)]
        meshes = self._schedule.meshes
        groups = [group for mesh in meshes for group in mesh.get_all_groups()]
        if self._process_group is not None:
            groups.append(self._process_group)
        return finite_vote.all_finite(flags, params, list(dict.fromkeys(groups)))

    def close(self) -> None:
        """Lets go of the state, its swap files and all scratch memory."""
        super().close()
        self._schedule = self._schedule.fresh()
        if self._replicas is not None:
            self._replicas.release()


def _run(work: Sequence[_Work], batch: bool) -> None:
    together: dict[Backend, list[list[Part[Any]]]] = {}
    for unit, parts in work:
        if unit.kind.in_stages:
            step_in_stages(unit.kind.backend, parts, unit.exchange(parts))
        elif batch:
            together.setdefault(unit.kind.backend, []).append(parts)
        else:
            unit.kind.backend.update([parts])
    for backend, units in together.items():
        backend.update(units)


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
