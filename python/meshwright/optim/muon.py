"""Muon, as a drop-in for torch.optim.Muon."""

import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import torch
from torch.distributed import ProcessGroup
from torch.optim.optimizer import ParamsT

from meshwright.optim._checkpoint.loading import Layout
from meshwright.optim._routing import migration
from meshwright.optim._routing.groups import SplitRequest, mark_ignored_by_ddp, route_parameters
from meshwright.optim._step.batched_optimizer import BatchedOptimizer
from meshwright.optim._step.settings import (
    NORMUON_BETA2,
    Group,
    Settings,
    adamw_settings,
    muon_settings,
)
from meshwright.optim.adamw import BETAS, EPS


class Muon(BatchedOptimizer):
    """Updates each matrix by its momentum, orthogonalised in a batched Newton-Schulz iteration.

    The positional arguments, their defaults and the `state_dict` are those of `torch.optim.Muon`.
    To train a whole model, with AdamW for its embeddings and vectors, use `Muon.for_model`.

    Args:
        params: Parameters of two or more dimensions, pairs of a name and a parameter, or groups.
        lr: The learning rate. Each matrix's update is also multiplied by its shape factor.
        weight_decay: Decoupled weight decay, as in AdamW.
        momentum: The share of the old momentum that a step keeps.
        nesterov: Orthogonalises Nesterov's blend of the momentum and the gradient.
        ns_coefficients: One (a, b, c); a list of them, which repeats; or "simple", "quintic",
            "polar_express", "aol", "deepseekv4", "cans" or "cubic5".
        eps: Accepted, but without effect: the update does not depend on the gradient's scale, and
            a zero gradient gives a zero update.
        ns_steps: The number of Newton-Schulz steps, from 0 to 99.
        adjust_lr_fn: The shape factor: None or "original", "match_rms_adamw",
            "spectral_unclamped", Megatron's "shape_scaling", "unit_rms_norm" or "spectral", or a
            function of (rows, columns).
        extra_scale_factor: Multiplies the shape factor.
        normuon: Divides each output's update by its running root mean square, and keeps the norm
            of the matrix's update.
        normuon_beta2: The share of that running mean that a step keeps.
        cautious_weight_decay: Decays only the elements that the update does not move away from
            zero. It applies to AdamW's groups too.
        hyperball: Steps each matrix by lr times its norm, and then restores that norm. It replaces
            weight decay and the shape factor.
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
        use_muon: False gives the group AdamW, with its `betas` and `eps` or else AdamW's defaults.
        split: The row counts of the matrices that a weight fuses, such as query, key and value.
            Each is then updated as a separate matrix.
        split_concat_func: A function of (matrix, ortho_fn) that cuts one parameter's matrix, calls
            ortho_fn on the slices and joins the results. It is run twice a step, first with an
            ortho_fn that only records the slices and returns zeros. So it must be pure, and what
            it passes to ortho_fn must not depend on what ortho_fn returned.
        lr_ratio: A number, or a function of the parameter, that multiplies lr.
        flatten: Takes a 3-D weight as one matrix of out x rest, and not as a stack of experts.
        transposed: The weights are stored in x out. They get the shape factor of their transposes,
            and `split` counts their columns.
        split_repeats: How often the pattern of `split` repeats, as for QKV that is fused by head.
        heads: The number of attention heads, each of which is updated as a separate matrix.
            Together with `split`, it counts the query heads.

    `flatten` and `transposed` may also be lists, with a flag for each parameter.
    """

    # Where for_model's routings differ: the groups of the one that is not in use, with positions in
    # place of parameters, and how many of param_groups they would replace.
    _other_routing: tuple[list[Group], int] | None = None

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
        normuon: bool = False,
        normuon_beta2: float = NORMUON_BETA2,
        cautious_weight_decay: bool = False,
        hyperball: bool = False,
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
        variants = {
            "normuon": normuon,
            "cautious_weight_decay": cautious_weight_decay,
            "hyperball": hyperball,
        }
        defaults |= {key: True for key, is_on in variants.items() if is_on}
        if normuon or normuon_beta2 != NORMUON_BETA2:
            defaults["normuon_beta2"] = normuon_beta2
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
        split: SplitRequest = None,
        decay_norms: bool = True,
        routing: Literal["0.1"] | None = None,
        **options: Any,
    ) -> "Muon":
        """Builds one optimizer for a whole model: Muon for its hidden matrices, AdamW for the rest.

        Tied parameters are taken once, and frozen ones are left out. The other arguments are those
        of `Muon`. `describe()` shows which rule each parameter got.

        Args:
            model: Any module. It may be wrapped by DDP, FSDP2, `torch.compile` or peft.
            adamw: Options for the AdamW group alone, such as {"lr": 3e-4, "betas": (0.9, 0.95)}.
                Without them it has Muon's lr and weight_decay.
            exclude: Parameters whose names contain one of these also go to AdamW. "router" also
                finds the routers of experts under other names.
            split: The fused weights whose parts are updated as separate matrices. True means all
                whose layout is known. A list gives parts of their names. A dict gives the outputs
                of each part, as in {"qkv_proj": (512, 128, 128)}.
            decay_norms: False gives norms, biases and other vectors a group without weight decay.
            routing: "0.1" assigns the rules as that release did. Loading one of its checkpoints
                has the same effect.
        """
        for name in options:
            if name == "betas" or name.startswith("adam"):
                raise TypeError(
                    f"Muon has no option {name!r}; give AdamW's options together, as in "
                    'adamw={"lr": 3e-4, "betas": (0.9, 0.95)}'
                )
        if routing not in (None, "0.1"):
            raise ValueError(f'routing must be None or "0.1", but is {routing!r}')
        exclude = [exclude] if isinstance(exclude, str) else list(exclude)
        mark_ignored_by_ddp(model)
        first = partial(migration.groups_of_release_0_1, model, adamw or {}, exclude, split)
        if routing is not None:
            return cls(first(), *args, **options)
        earlier = None
        with suppress(ValueError):  # Then no program of that release had these arguments.
            earlier = first()
        kept = earlier if decay_norms else None
        groups = route_parameters(model, adamw or {}, exclude, split, decay_norms, kept)
        optimizer = cls(groups, *args, **options)
        if earlier is not None and not migration.routes_alike(earlier, groups):
            optimizer._other_routing = migration.by_position(earlier, groups), len(groups)
        return optimizer

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_other_routing": self._other_routing}

    def _layout_for(self, saved: Sequence[Group], sizes: Sequence[int]) -> Layout:
        other = self._other_layout(saved[0], sizes) if saved else None
        return other or super()._layout_for(saved, sizes)

    def _take_routing_of(self, options: Collection[str]) -> bool:
        with self._holder.guard.turn():
            if layout := self._other_layout(options, None):
                layout.adopt()
        return layout is not None

    def _other_layout(self, saved: Collection[str], sizes: Sequence[int] | None) -> Layout | None:
        """The routing that is not in use, if a checkpoint with such groups has it."""
        is_earlier = migration.is_of_release_0_1(saved)
        if not self._other_routing or is_earlier == migration.is_of_release_0_1(
            self.param_groups[0]
        ):
            return None
        other, count = self._other_routing
        replaced, added = self.param_groups[:count], self.param_groups[count:]
        if sum(len(g["params"]) for g in other) != sum(len(g["params"]) for g in replaced):
            return None
        if sizes is not None and [len(g["params"]) for g in (*other, *added)] != list(sizes):
            return None
        groups = migration.completed(other, replaced, self.defaults)
        layout, back = self._regrouped([*groups, *added]), migration.by_position(replaced, groups)
        if is_earlier:
            warnings.warn(migration.note(groups, replaced), stacklevel=1)

        def adopt() -> None:
            layout.adopt()
            self._other_routing = back, len(other)

        return layout._replace(adopt=adopt)

    def add_param_group(self, param_group: Group) -> None:
        """Adds a group, as in `torch.optim`. One that cannot be stepped is a `ValueError`."""
        if not param_group.get("use_muon", True):
            param_group.setdefault("betas", BETAS)
            param_group.setdefault("eps", EPS)
        super().add_param_group(param_group)

    def _settings(self, group: Group) -> Settings:
        if group["use_muon"]:
            return muon_settings(group)
        group = {"betas": BETAS, **group}
        # OneCycleLR and CyclicLR leave this key, and write "momentum" to every group of a Muon.
        if "max_momentum" in group:
            group["betas"] = group["momentum"], *group["betas"][1:]
        return adamw_settings(group)
