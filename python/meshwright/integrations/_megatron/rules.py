"""Megatron's Muon and its Adam, as adapters to ours."""

from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch.distributed import ProcessGroup
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Shard

from meshwright.integrations._megatron.adapter import Adapter, Route
from meshwright.optim import AdamW, Muon
from meshwright.optim._state.spec import STEP, State
from meshwright.optim._step.settings import Group


class MegatronMuon(Adapter):
    """What Megatron builds for `--optimizer muon`. You need not build it yourself.

    It has the arguments, the groups and the state of Megatron's `TensorParallelMuon`.
    """

    scheduled = ("lr", "momentum", "weight_decay")

    def __init__(
        self,
        params: Iterable[Group],
        *,
        lr: float,
        momentum: float,
        weight_decay: float,
        nesterov: bool,
        coefficient_type: str,
        num_ns_steps: int,
        scale_mode: str,
        extra_scale_factor: float,
        tp_mode: str,
        split_qkv: bool,
        qkv_split_shapes: list[int],
        pg_collection: Any,
        split_qkv_per_head: bool = False,
        **choice_of_kernels: Any,
    ) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        if any(getattr(param, "is_gtp_weight_remat", False) for param in self.given):
            raise ValueError(
                "Meshwright's Muon does not assemble weights that GTP shards; turn GTP off, or "
                "leave out the import of meshwright.integrations.megatron"
            )
        self._iteration = {
            "nesterov": nesterov,
            "ns_coefficients": coefficient_type,
            "ns_steps": num_ns_steps,
            "adjust_lr_fn": scale_mode,
            "extra_scale_factor": extra_scale_factor,
        }
        self._qkv_sizes = qkv_split_shapes if split_qkv else None
        self._by_head = split_qkv_per_head
        self._groups = None if tp_mode == "blockwise" else pg_collection
        self._meshes: dict[ProcessGroup, DeviceMesh] = {}

    def _optimizer(self, groups: list[Group], **options: Any) -> Muon:
        return Muon(groups, **self._iteration, **options)  # type: ignore[arg-type]

    def _route(self, main: torch.Tensor, weight: torch.Tensor, group: Group) -> Route:
        is_expert = bool(getattr(main, "expert_tp", False))
        team = bool(group.get("is_expert_parallel")), is_expert
        sizes = None
        if self._qkv_sizes is not None and getattr(main, "is_qkv", False):
            sizes = tuple(getattr(main, "qkv_split_shapes", None) or self._qkv_sizes)
            if self._by_head:  # A shard holds whole heads.
                return Route(team, weight, (("split", sizes * (len(weight) // sum(sizes))),))
        param = self._whole(weight, getattr(main, "partition_dim", -1), is_expert)
        if sizes is None:
            return Route(team, param)
        split: dict[str, Hashable] = {"split": sizes, "split_repeats": len(param) // sum(sizes)}
        return Route(team, param, tuple(split.items()))

    def _whole(self, shard: torch.Tensor, dim: int | None, is_expert: bool) -> torch.Tensor:
        """The matrix of which `shard` is this rank's part. Its stride would only permute rows."""
        ranks = getattr(self._groups, "expt_tp" if is_expert else "tp", None)
        if ranks is None or ranks.size() == 1 or dim is None or dim < 0:
            return shard
        if ranks not in self._meshes:
            self._meshes[ranks] = DeviceMesh.from_group(ranks, shard.device.type)
        return DTensor.from_local(shard, self._meshes[ranks], [Shard(dim)])


class MegatronAdamW(Adapter):
    """Takes the place of Megatron's Adam, so that its state can be swapped."""

    scheduled = ("lr", "betas", "eps", "weight_decay")

    def __init__(self, replaced: torch.optim.Optimizer) -> None:
        super().__init__(replaced.param_groups, replaced.defaults)
        # The Adams of Transformer Engine and Apex count in the group, and PyTorch's in the state.
        self._counts_in_groups = not isinstance(replaced, torch.optim.AdamW)

    def _optimizer(self, groups: list[Group], **options: Any) -> AdamW:
        return AdamW(groups, **options)

    def _route(self, main: torch.Tensor, weight: torch.Tensor, group: Group) -> Route:
        return Route((), weight)

    def _shown(self, state: State) -> State:
        shown = super()._shown(state)
        if self._counts_in_groups:
            del shown[STEP]
        return shown

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        super().step(closure)
        counts = {main: state[STEP] for main, _, state in self._members()}
        for group in self.param_groups:
            if self._counts_in_groups and group["params"]:
                group[STEP] = max(int(counts[main]) for main in group["params"])
