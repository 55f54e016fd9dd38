"""What follows from the parameter groups: each parameter's rule, its state and its owner."""

import os
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.distributed import ProcessGroup, get_global_rank
from torch.optim.optimizer import ParamsT

from meshwright.optim._base import StatefulOptimizer
from meshwright.optim._checkpoint.loading import Layout
from meshwright.optim._sharding.replica_owners import Cost, Replicas, is_ignored_by_ddp
from meshwright.optim._state.masters import refreshed_state, scale_weight
from meshwright.optim._state.spec import (
    EXP_AVG,
    EXP_AVG_SQ,
    MASTER,
    MAX_EXP_AVG_SQ,
    MOMENTUM,
    OUTPUT_MOMENT,
    Keeps,
    Slot,
    StateSpec,
)
from meshwright.optim._step import checks, table
from meshwright.optim._step.cohorts import cohorts_of
from meshwright.optim._step.settings import Group, MuonSettings, Settings, lr_ratios, uses_amsgrad
from meshwright.optim._step.unit_plan import flops


class GroupedOptimizer(StatefulOptimizer):
    """Checks the groups, and tells StatefulOptimizer what to keep for each parameter."""

    def __init__(
        self,
        params: ParamsT,
        defaults: dict[str, Any],
        *,
        master_weights: bool,
        process_group: ProcessGroup | None,
        swap: str | os.PathLike[str] | None,
        swap_times: int,
    ) -> None:
        self._master_weights = master_weights
        self._replicas = None if process_group is None else Replicas(process_group)
        self._settings(defaults)
        super().__init__(
            params, defaults, swap=swap, swap_times=swap_times, process_group=process_group
        )

    def __getstate__(self) -> dict[str, Any]:
        own = {"_master_weights": self._master_weights, "_replicas": self._replicas}
        return {**super().__getstate__(), **own}

    def _settings(self, group: Group) -> Settings:
        """Raises ValueError for options that a step could not follow."""
        raise NotImplementedError

    def _forget_plan(self) -> None:
        """Drops whatever a step has planned for the present groups and owners."""
        raise NotImplementedError

    def add_param_group(self, param_group: Group) -> None:
        """Adds a group, as in `torch.optim`. One that cannot be stepped is a `ValueError`."""
        params = param_group["params"]
        if not isinstance(params, torch.Tensor | set):
            param_group["params"] = params = list(params)
            checks.require_distinct([p[1] if isinstance(p, tuple) else p for p in params])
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
        lr_ratios(group, group["params"])
        for _, uniform, settings in cohorts_of([group], self._settings):
            if isinstance(settings, MuonSettings):
                for param in uniform["params"]:
                    settings.require_fit(param.shape)
            self._require_maxima(uniform, settings)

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

    def _specs(self) -> dict[int, StateSpec]:
        return self._specs_in(self.param_groups, self._replicas)

    def _specs_in(self, groups: Sequence[Group], replicas: Replicas | None) -> dict[int, StateSpec]:
        # The state does not depend on lr, and reading it might wait for a device.
        cohorts = cohorts_of(groups, lambda group: self._settings({**group, "lr": 1.0}))
        rules = [(param, each.settings) for each in cohorts for param in each.group["params"]]
        if replicas is not None:
            replicas.adopt({p: _cost(p, rule) for p, rule in rules if not replicas.knows(p)})
        return {
            id(param): self._spec(param, rule, None if replicas is None else replicas.owner(param))
            for param, rule in rules
        }

    def _spec(self, param: torch.Tensor, settings: Settings, owner: int | None) -> StateSpec:
        master = self._master_weights and param.dtype in (torch.bfloat16, torch.float16)
        keeps, own_copy, group = Keeps.LOCAL, None, self._process_group
        if owner is not None:
            keeps = Keeps.OWNED if self._is_here(owner) else Keeps.NOTHING
        elif group is not None and is_ignored_by_ddp(param):
            own_copy = group.rank(), group.size()
        dtype = torch.float32 if master else param.dtype
        if isinstance(settings, MuonSettings):
            buffers, dims = {MOMENTUM: dtype}, settings.input_dims(param.ndim)
            if not settings.has_output_moment:
                return StateSpec(buffers, master, keeps=keeps, own_copy=own_copy)
            buffers[OUTPUT_MOMENT] = torch.promote_types(dtype, torch.float32)
            return StateSpec(buffers, master, keeps=keeps, input_dims=dims, own_copy=own_copy)
        if dtype == torch.float16:  # The square of a usual gradient is below its range.
            dtype = torch.float32
        names = EXP_AVG, EXP_AVG_SQ, *([MAX_EXP_AVG_SQ] if uses_amsgrad(settings) else [])
        return StateSpec(dict.fromkeys(names, dtype), master, True, keeps, own_copy=own_copy)

    def _keep_only(self, ids: Collection[int]) -> None:
        super()._keep_only(ids)
        if self._replicas is not None:
            self._replicas.keep_only(ids)

    def _owner_of(self, param: torch.Tensor) -> int | None:
        if self._replicas is None:
            return None
        if not self._replicas.knows(param):
            self._slots()
        return self._replicas.owner(param)

    def _regrouped(self, groups: list[Group]) -> Layout:
        """The same parameters in other groups, with the owners that a new optimizer would find."""
        names = {slot.param: slot.name for slot in self._slots()}
        replicas = None if self._process_group is None else Replicas(self._process_group)
        specs = self._specs_in(groups, replicas)
        params = (param for group in groups for param in group["params"])
        slots = [Slot(number, names[p], p, specs[id(p)]) for number, p in enumerate(params)]

        def adopt() -> None:
            # The dicts stay the same objects, since a program may hold on to them.
            copies = [dict(group) for group in groups]
            for present, group in zip(self.param_groups, copies, strict=False):
                present.clear()
                present.update(group)
            self.param_groups[len(copies) :] = []
            self.param_groups += copies[len(self.param_groups) :]
            self._replicas = replicas
            self._forget_plan()
            self._slots()

        return Layout(slots, groups, adopt)

    def describe(self) -> str:
        """Returns a table to print, with one row for each parameter.

        It gives the shape, the rule (Muon or AdamW), the split, the shape factor, the learning
        rate, the weight decay and the rank that owns the state.
        """
        cohorts = cohorts_of(self.param_groups, self._settings)
        rule_of = {id(p): (g, settings) for _, g, settings in cohorts for p in g["params"]}
        rows = [
            table.row(slot, *rule_of[id(slot.param)], self._owning_rank(slot.param))
            for slot in self._slots()
        ]
        self._let_go_if_unused()
        return table.format_rows(rows)

    def _scale_parameter(self, param: torch.Tensor, factors: torch.Tensor) -> None:
        """Between steps. An owner scales its master, and sends out what that rounds to."""
        holder = self._holder
        with holder.guard.turn():
            self._collected = None
            if not holder.knows([param]) or not holder.spec_of(param).master:
                scale_weight(param, factors)
                return
            holder.release()
            master = refreshed_state(param, holder).get(MASTER) if param in holder.states else None
            with holder.writable(param):
                scale_weight(param, factors, master)
            if self._replicas is not None and (owner := self._owner_of(param)) is not None:
                self._replicas.send(owner, [param])
                self._replicas.finish()

    def _owning_rank(self, param: torch.Tensor) -> int | None:
        owner, group = self._owner_of(param), self._process_group
        return None if owner is None or group is None else get_global_rank(group, owner)

    def _is_here(self, owner: int | None) -> bool:
        return self._replicas is None or self._replicas.is_here(owner)


def _cost(param: torch.Tensor, settings: Settings) -> Cost:
    """Frozen parameters are balanced apart, since they may never be stepped."""
    if isinstance(settings, MuonSettings):
        return ("flops", param.requires_grad), flops(param, settings)
    return ("elements", param.requires_grad), param.numel()
