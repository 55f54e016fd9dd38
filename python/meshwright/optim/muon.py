"""Muon, as a drop-in for torch.optim.Muon."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import torch
from torch.distributed import ProcessGroup
from torch.optim.optimizer import ParamsT

from meshwright.optim._step.batched_optimizer import BatchedOptimizer
from meshwright.optim._step.param_routing import route_parameters
from meshwright.optim._step.settings import Group, Settings, adamw_settings, muon_settings
from meshwright.optim.adamw import BETAS, EPS


class Muon(BatchedOptimizer):
    """Momentum, orthogonalised by a batched Newton-Schulz iteration.

    The positional arguments, their defaults and the state_dict are torch.optim.Muon's.

    Args:
        ns_coefficients: One (a, b, c); a list of them, which repeats; or "simple", "quintic",
            "polar_express", "aol", "deepseekv4", "cans" or "cubic5".
        eps: Accepted, but without effect: the update does not depend on the gradient's scale, and
            a zero gradient gives a zero update.
        adjust_lr_fn: The shape factor: None or "original", "match_rms_adamw",
            "spectral_unclamped", Megatron's "shape_scaling", "unit_rms_norm" or "spectral", or a
            function of (rows, columns).
        extra_scale_factor: Multiplies the shape factor.
        batch: Whether equal matrices share an iteration. MUON_ENABLE_BATCH=0 turns it off.
        backend: "native" is our CPU kernels, "triton" our GPU kernels, and "tensor" PyTorch's
            operations on any device. "auto" takes the fastest that works for each parameter.
        capturable: A step reads nothing back from the device, not even a tensor lr, so it can be
            captured in a CUDA graph. On the tensor back end it also compiles as one graph.
        master_weights: Keeps an fp32 copy of each 16-bit weight, and its state in fp32.
        process_group: The ranks that hold the same parameters, as under DDP. They share the work
            and the state. DTensor parameters are shared over their mesh without it.
        swap: Keeps state in pinned host memory ("host"), or in files in a directory.
        swap_times: About how many chunks a step streams swapped state in.

    A parameter group may also have:
        use_muon: False gives it AdamW, with the group's `betas` and `eps` or else AdamW's.
        split: The row counts of fused matrices, such as Q, K and V, which are then taken apart.
        split_concat_func: A function of (matrix, ortho_fn) that cuts one parameter's matrix, calls
            ortho_fn on the slices and joins the results. It is run twice a step, first with an
            ortho_fn that only records the slices and returns zeros. So it must be pure, and what
            it passes to ortho_fn must not depend on what ortho_fn returned.
        lr_ratio: A number, or a function of the parameter, that multiplies lr.
        flatten: Takes a 3-D weight as one matrix of out x rest, and not as a stack of experts.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: Sequence[float] | Sequence[Sequence[float]] | str = (
            3.4445,
            -4.775,
            2.0315,
        ),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | Callable[[int, int], float] | None = None,
        *,
        extra_scale_factor: float = 1.0,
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
            "weight_decay": weight_decay,
            "momentum": momentum,
            "nesterov": nesterov,
            "ns_coefficients": ns_coefficients,
            "eps": eps,
            "ns_steps": ns_steps,
            "adjust_lr_fn": adjust_lr_fn,
            "extra_scale_factor": extra_scale_factor,
            "use_muon": True,
            "split": None,
            "split_concat_func": None,
            "lr_ratio": 1.0,
            "flatten": False,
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

    @classmethod
    def for_model(
        cls,
        model: torch.nn.Module,
        *args: Any,
        adamw: Mapping[str, Any] | None = None,
        exclude: Sequence[str] = (),
        split: Mapping[str, Sequence[int]] | None = None,
        **options: Any,
    ) -> "Muon":
        """Muon for the hidden matrices, and AdamW for embeddings, head, norms and biases.

        Tied parameters are taken once, and frozen ones not at all. Other arguments are Muon's.

        Args:
            adamw: Options for the AdamW group alone, such as {"lr": 3e-4, "betas": (0.9, 0.95)}.
                Without them it has Muon's lr and weight_decay.
            exclude: Parameters whose names contain one of these also go to AdamW.
            split: Row counts for the matrices whose names contain a key, as in
                {"qkv_proj": (512, 128, 128)}.
        """
        for name in options:
            if name == "betas" or name.startswith("adam"):
                raise TypeError(
                    f"Muon has no option {name!r}; give AdamW's options together, as in "
                    'adamw={"lr": 3e-4, "betas": (0.9, 0.95)}'
                )
        return cls(route_parameters(model, adamw or {}, exclude, split or {}), *args, **options)

    def add_param_group(self, param_group: Group) -> None:
        if not param_group.get("use_muon", True):
            param_group.setdefault("betas", BETAS)
            param_group.setdefault("eps", EPS)
        super().add_param_group(param_group)

    def _settings(self, group: Group) -> Settings:
        if group["use_muon"]:
            return muon_settings(group)
        return adamw_settings({"betas": BETAS, **group})
