"""AdamW, fused."""

import os
from typing import Literal

import torch
from torch.distributed import ProcessGroup
from torch.optim.optimizer import ParamsT

from meshwright.optim._step.batched_optimizer import BatchedOptimizer
from meshwright.optim._step.settings import Group, Settings, adamw_settings

BETAS = (0.9, 0.999)
EPS = 1e-8


class AdamW(BatchedOptimizer):
    """torch.optim.AdamW's update in one pass over memory, without amsgrad or maximize.

    `foreach` and `fused` are accepted and have no effect. The arguments after them and the group
    key `lr_ratio` are as for Muon. So is the skipping of a step whose gradients are not finite.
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
        fused: bool | None = None,
        batch: bool = True,
        backend: Literal["auto", "native", "tensor", "triton"] = "auto",
        capturable: bool = False,
        master_weights: bool = False,
        process_group: ProcessGroup | None = None,
        swap: str | os.PathLike[str] | None = None,
        swap_times: int = 16,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "lr_ratio": 1.0,
        }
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
