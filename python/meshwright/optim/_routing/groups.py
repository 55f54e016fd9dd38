"""Sorts a model's parameters into Muon's groups and AdamW's."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from torch import nn

from meshwright.optim._routing import roles
from meshwright.optim._routing.fused import Split, known_split
from meshwright.optim._routing.places import Place, layers_of, places_in
from meshwright.optim._step.settings import Group

SplitRequest = Mapping[str, Sequence[int] | None] | Sequence[str] | bool | None

_ADAMW_OPTIONS = ("lr", "betas", "eps", "weight_decay", "lr_ratio", "amsgrad", "maximize")
# These change no update: PyTorch's choice of kernels, and what schedulers and loggers read.
_INERT_KEYS = ("foreach", "fused", "initial_lr", "max_lr", "min_lr", "name")
_ROUTER = "router"


class _Matrix(NamedTuple):
    """What the parameters of one of Muon's groups have in common."""

    split: Split | None
    flatten: bool
    transposed: bool

    def options(self) -> Group:
        sizes, repeats = self.split or (None, 1)
        repeating = {"split_repeats": repeats} if repeats > 1 else {}
        return {"split": sizes, **repeating, "flatten": self.flatten, "transposed": self.transposed}


def route_parameters(
    model: nn.Module,
    adamw: Mapping[str, Any],
    exclude: Sequence[str],
    split: SplitRequest,
    decay_norms: bool,
) -> list[Group]:
    _require_adamw_options(adamw)
    layers = layers_of(model)
    places: dict[nn.Parameter, list[Place]] = defaultdict(list)
    for place in (place for layer in layers for place in places_in(layer)):
        roles.require_shaped(place)
        places[place.param].append(place)
    routers = roles.router_parameters(layers) if _ROUTER in exclude else set()
    sizes = _sizes_by_name(split)
    _require_used("exclude", [part for part in exclude if part != _ROUTER or not routers], places)
    _require_used("split", sizes, places)
    not_muon = roles.outer_parameters(layers) | routers

    matrices, decayed, undecayed = defaultdict(list), [], []
    for name, param in model.named_parameters():
        if not param.requires_grad:
            continue
        uses = places[param]
        if param not in not_muon and all(map(roles.is_map, uses)) and _match(exclude, uses) is None:
            matrices[_as_matrix(uses, sizes, split is True)].append((name, param))
        elif decay_norms or not _is_gain_or_bias(uses[0]):
            decayed.append((name, param))
        else:
            undecayed.append((name, param))
    groups = [
        *({"params": params, **matrix.options()} for matrix, params in matrices.items()),
        {**adamw, "params": decayed, "use_muon": False, "transposed": False},
        {**adamw, "params": undecayed, "use_muon": False, "transposed": False, "weight_decay": 0.0},
    ]
    return [group for group in groups if group["params"]]


def _is_gain_or_bias(place: Place) -> bool:
    return place.param.ndim < 2 or place.layer.is_a("Norm") or place.attribute.endswith("bias")


def _as_matrix(
    uses: Sequence[Place], sizes: Mapping[str, Sequence[int] | None], all_known: bool
) -> _Matrix:
    place, key, split = uses[0], _match(sizes, uses), None
    transposed = roles.is_transposed(place)
    if place.layer.adapter in (None, "lora_B"):  # The other factor's outputs are not fused.
        if key is not None and (given := sizes[key]) is not None:
            split = Split(tuple(given))
        elif key is not None or all_known:
            split = known_split(place, transposed)
        if key is not None and split is None:
            raise ValueError(
                f"split names {key!r}, but it is not known how {place.name} is fused; give the "
                f"outputs of each of its matrices, as in split={{{key!r}: (512, 128, 128)}}"
            )
    return _Matrix(split, roles.is_flattened(place), transposed)


def _sizes_by_name(split: SplitRequest) -> Mapping[str, Sequence[int] | None]:
    if split is None or isinstance(split, bool):
        return {}
    if isinstance(split, Mapping):
        return split
    return dict.fromkeys([split] if isinstance(split, str) else split)


def _match(parts: Iterable[str], uses: Sequence[Place]) -> str | None:
    return next((part for part in parts if any(use.is_named(part) for use in uses)), None)


def _require_used(option: str, parts: Iterable[str], places: Mapping[Any, list[Place]]) -> None:
    for part in parts:
        if not any(use.is_named(part) for uses in places.values() for use in uses):
            raise ValueError(
                f"{option} names {part!r}, but no parameter's name contains it; "
                "see model.named_parameters()"
            )


def _require_adamw_options(adamw: Mapping[str, Any]) -> None:
    for key in adamw:
        if key not in (*_ADAMW_OPTIONS, *_INERT_KEYS):
            raise ValueError(
                f"adamw has the key {key!r}, which is no option of an AdamW group; "
                f"use {', '.join(_ADAMW_OPTIONS)}"
            )
