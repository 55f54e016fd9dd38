"""AdamW, fused."""

import os
from collections.abc import Sequence
from typing import Literal

import torch
from torch.distributed import ProcessGroup
from torch.optim.adamw import adamw
from torch.optim.optimizer import ParamsT

from meshwright.optim._backends.interface import AdamWPart
from meshwright.optim._state.spec import EXP_AVG, EXP_AVG_SQ, MAX_EXP_AVG_SQ, STEP, State
from meshwright.optim._step.batched_optimizer import BatchedOptimizer
from meshwright.optim._step.settings import Group, Settings, adamw_settings
from meshwright.optim._step.unit_plan import Work

BETAS = (0.9, 0.999)
EPS = 1e-8
_TRACEABLE = ("auto", "tensor")


class AdamW(BatchedOptimizer):
    """Replaces `torch.optim.AdamW`, and computes its update in one pass over memory.

    It takes all of PyTorch's arguments. `foreach` and `fused` have no effect. `amsgrad` and
    `maximize` run on the tensor back end, and `differentiable` runs PyTorch's own update.

    `batch`, `backend`, `capturable`, `master_weights`, `process_group`, `swap`, `swap_times` and
    the group key `lr_ratio` mean the same as for `Muon`. Like `Muon`, it skips a step whose
    gradients are not finite.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 1e-3,
        betas: tuple[float, float] = BETAS,
        eps: float = EPS,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
        batch: bool = True,
        backend: Literal["auto", "native", "tensor", "triton"] = "auto",
        capturable: bool = False,
        master_weights: bool = False,
        process_group: ProcessGroup | None = None,
        swap: str | os.PathLike[str] | None = None,
        swap_times: int = 16,
    ) -> None:
        defaults: Group = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "lr_ratio": 1.0,
        }
        if differentiable:
            if swap or process_group or master_weights or capturable or backend not in _TRACEABLE:
                raise ValueError(
                    "differentiable=True needs every operation of a step in autograd's graph; "
                    "leave out swap, process_group, master_weights, capturable and backend"
                )
            defaults["differentiable"], backend = True, "tensor"
        super().__init__(
            params,
            defaults,
            batch=batch,
            backend=backend,
            capturable=capturable,
            master_weights=master_weights,
            process_group=process_group,
            swap=swap,
            swap_times=swap_times,
        )

    def _settings(self, group: Group) -> Settings:
        return adamw_settings(group)

    def _update(self, work: Sequence[Work], batch: bool) -> None:
        if not self.defaults.get("differentiable"):
            super()._update(work, batch)
            return
        parts = [part for each in work for part in each.parts]
        for chunk in self._stream([part.params for part in parts]):
            for index, states in zip(chunk.units, chunk.states, strict=True):
                _update_differentiably(parts[index], states, self.param_groups[parts[index].group])


@torch.enable_grad()
def _update_differentiably(part: AdamWPart, states: Sequence[State], group: Group) -> None:
    """Takes the options from the group, where they may be tensors that require gradients."""
    for weight, gradient, ratio, state in zip(
        part.weights, part.gradients, part.lr_ratios, states, strict=True
    ):
        adamw(
            [weight],
            [gradient],
            [state[EXP_AVG]],
            [state[EXP_AVG_SQ]],
            [state[MAX_EXP_AVG_SQ]] if group["amsgrad"] else [],
            [state[STEP]],
            foreach=False,
            differentiable=True,
            lr=group["lr"] * ratio,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            **{key: group[key] for key in ("weight_decay", "eps", "amsgrad", "maximize")},
        )
