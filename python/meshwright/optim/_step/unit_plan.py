"""The order of a step: which parameters go together, on which back end and with which ranks."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import torch

from meshwright import _running
from meshwright.optim._backends import native
from meshwright.optim._backends.hybrid import HybridBackend
from meshwright.optim._backends.interface import Backend, MuonPart, Part
from meshwright.optim._backends.newton_schulz import batch_elements
from meshwright.optim._backends.tensor import TensorBackend
from meshwright.optim._sharding.local_tensors import is_dtensor, local_part
from meshwright.optim._sharding.matrix_exchange import Exchange
from meshwright.optim._sharding.shard_indices import (
    holds_whole_experts,
    local_gradient,
    require_known_layout,
)
from meshwright.optim._step.settings import Group, MuonSettings, Settings, lr_ratios

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import DTensor

BACKENDS = ("auto", "native", "tensor")


class Kind(NamedTuple):
    """What the parameters of a unit have in common."""

    here: bool  # False if another replica updates them, and this rank only scans their gradients.
    backend: Backend
    device: torch.device
    dtype: torch.dtype
    iteration: Hashable  # None for AdamW.
    has_callback: bool
    is_dtensor: bool
    mesh: "DeviceMesh | None"  # Set if the matrices must be assembled.

    @property
    def in_stages(self) -> bool:
        return self.has_callback or self.mesh is not None


@dataclass
class PlannedUnit:
    kind: Kind
    runs: list[tuple[int, list[torch.Tensor]]]  # A group's index, and parameters of that group.
    _exchange: tuple[list[int], Exchange] | None = field(default=None, repr=False)

    def parts(self, groups: Sequence[Group], settings: Sequence[Settings]) -> list[Part[Any]]:
        """The parameters that have a gradient now."""
        parts = []
        for index, planned in self.runs:
            params = planned
            gradients = [gradient for param in params if (gradient := param.grad) is not None]
            if len(gradients) < len(params):
                params = [param for param in params if param.grad is not None]
            if not params:
                continue
            if any(gradient.layout is not torch.strided for gradient in gradients):
                raise RuntimeError("sparse gradients are not supported; turn sparse=True off")
            if self.kind.dtype.is_complex:
                raise RuntimeError("complex parameters are not supported; use real ones")
            weights = params
            if self.kind.is_dtensor:
                weights = [local_part(param) for param in params]
                gradients = [local_gradient(cast("DTensor", param)) for param in params]
            ratios = lr_ratios(groups[index], params)
            parts.append(Part(settings[index], params, weights, gradients, ratios))
        return parts

    def exchange(self, parts: Sequence[MuonPart]) -> Exchange | None:
        if self.kind.mesh is None:
            return None
        params = [cast("DTensor", param) for part in parts for param in part.params]
        present = [id(param) for param in params]
        if self._exchange is None or self._exchange[0] != present:
            costs = [flops(param, part.settings) for part in parts for param in part.params]
            self._exchange = present, Exchange(params, costs)
        return self._exchange[1]


def flops(param: torch.Tensor, settings: MuonSettings) -> float:
    """By the device alone, since ranks on different processors must agree on owners."""
    return settings.options.flops(param.shape, triangles=param.device.type == "cpu")


class Schedule:
    """Plans the units once, and again only when the parameters or their options change."""

    def __init__(self, backend: str) -> None:
        if backend not in BACKENDS:
            raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, but is {backend!r}")
        self._name = backend
        hybrid = backend == "auto" and not _running.kernels_suit_host()
        self._native = HybridBackend() if hybrid else native.NativeBackend()
        self._tensor = TensorBackend()
        self._signature: object = None
        self._units: list[PlannedUnit] = []
        self.meshes: list[DeviceMesh] = []

    def __reduce__(self) -> tuple[type["Schedule"], tuple[str]]:
        return Schedule, (self._name,)

    def fresh(self) -> "Schedule":
        """The same, without the scratch memory."""
        return Schedule(self._name)

    def units(
        self,
        groups: Sequence[Group],
        settings: Sequence[Settings],
        batch: bool,
        updates_here: Callable[[torch.Tensor], bool],
    ) -> list[PlannedUnit]:
        signature = batch, [_signature(*pair) for pair in zip(groups, settings, strict=True)]
        if signature != self._signature:
            listed = [(i, param) for i, group in enumerate(groups) for param in group["params"]]
            self.meshes = list(dict.fromkeys(p.device_mesh for _, p in listed if is_dtensor(p)))
            kinds = [self._kind(param, settings[i], updates_here(param)) for i, param in listed]
            self._units = _plan(listed, kinds, settings, batch)
            self._signature = signature
        return self._units

    def _kind(self, param: torch.Tensor, settings: Settings, here: bool) -> Kind:
        basics = here, self._backend(param), param.device, param.dtype
        if not isinstance(settings, MuonSettings):
            return Kind(*basics, None, False, is_dtensor(param), None)
        has_callback, mesh = settings.callback is not None, None
        if is_dtensor(param) and (
            has_callback or settings.options.flatten or not holds_whole_experts(param)
        ):
            require_known_layout(param)
            mesh = param.device_mesh
        iteration = tuple(map(tuple, settings.options.iteration))
        return Kind(*basics, iteration, has_callback, is_dtensor(param), mesh)

    def _backend(self, param: torch.Tensor) -> Backend:
        fits = param.device.type == "cpu" and param.dtype in native.DTYPES
        if self._name == "native" and not fits and not param.is_complex():
            raise ValueError(
                'backend="native" takes float32, bfloat16 and float16 parameters on the CPU, but '
                f'one is {param.dtype} on {param.device}; use backend="auto"'
            )
        return self._native if fits and self._name != "tensor" else self._tensor


def _plan(
    listed: list[tuple[int, torch.Tensor]],
    kinds: list[Kind],
    settings: Sequence[Settings],
    batch: bool,
) -> list[PlannedUnit]:
    numbers = {kind: number for number, kind in enumerate(dict.fromkeys(kinds))}
    members = [
        (
            numbers[kind],
            *_largest_matrix(param, settings[index]),
            param.numel(),
            batch_elements(kind.device) if batch else -1,
            1 if kind.mesh is None else kind.mesh.size(),
        )
        for (index, param), kind in zip(listed, kinds, strict=True)
    ]
    units = []
    for unit in _running.plan_units(members):
        by_group = groupby((listed[member] for member in unit), key=lambda pair: pair[0])
        runs = [(index, [param for _, param in run]) for index, run in by_group]
        units.append(PlannedUnit(kinds[unit[0]], runs))
    return units


def _signature(group: Group, settings: Settings) -> object:
    params = group["params"]
    held = list(map(id, params)), [p.dtype for p in params], [p.device for p in params]
    if not isinstance(settings, MuonSettings):
        return held
    options = settings.options
    return held, options.iteration, options.split, options.flatten, settings.callback is None


def _largest_matrix(param: torch.Tensor, settings: Settings) -> tuple[int, int]:
    return settings.largest_matrix(param.shape) if isinstance(settings, MuonSettings) else (0, 0)
