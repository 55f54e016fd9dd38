"""Lets a checkpoint keep the routing that it was saved under."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from meshwright.optim._routing import release_0_1
from meshwright.optim._routing.groups import SplitRequest
from meshwright.optim._step.settings import Group

_ROUTING_KEYS = ("params", "param_names", "use_muon", "split", "split_repeats", "flatten")


def groups_of_release_0_1(
    model: nn.Module, adamw: Mapping[str, Any], exclude: Sequence[str], split: SplitRequest
) -> list[Group]:
    given = split.items() if isinstance(split, Mapping) else ()
    sizes = {name: rows for name, rows in given if rows is not None}
    if split and (not sizes or len(sizes) < len(given)):
        raise ValueError(
            f"the routing of release 0.1 knows no fused weights, but split is {split!r}; "
            'give their rows, as in {"qkv_proj": (512, 128, 128)}'
        )
    return release_0_1.route_parameters(model, adamw, exclude, sizes)


def is_of_release_0_1(groups: Sequence[Group]) -> bool:
    """Since then, for_model says of every group whether it is transposed."""
    return not any("transposed" in group for group in groups[:1])


def routes_alike(left: Sequence[Group], right: Sequence[Group]) -> bool:
    return list(map(_route, left)) == list(map(_route, right))


def _route(group: Group) -> tuple[Any, ...]:
    flags = (bool(group.get(key)) for key in ("flatten", "transposed"))
    return list(map(id, group["params"])), group.get("use_muon", True), *flags


def note(earlier: Sequence[Group], present: Sequence[Group]) -> str:
    rules = {param: _route(group)[1:] for group in earlier for param in group["params"]}
    changed = [
        name
        for group in present
        for name, param in zip(group["param_names"], group["params"], strict=True)
        if rules[param] != _route(group)[1:]
    ]
    text = "this checkpoint has the routing of release 0.1, and the optimizer keeps it"
    if changed:
        text += f"; a new run treats {len(changed)} parameters differently, such as {changed[0]}"
    if len(earlier) != len(present):
        text += (
            f". It has {len(earlier)} groups in place of {len(present)}, so build an LR scheduler "
            'for those: give for_model routing="0.1"'
        )
    return text


def completed(
    routed: Sequence[Group], present: Sequence[Group], defaults: Mapping[str, Any]
) -> list[Group]:
    """The groups of another routing, with the options and callbacks of the present ones."""
    names = {p: n for g in present for p, n in zip(g["params"], g["param_names"], strict=True)}
    groups = []
    for group in routed:
        like = next((g for g in present if g["use_muon"] == group.get("use_muon", True)), {})
        options = {key: like[key] for key in like if key not in (*_ROUTING_KEYS, "transposed")}
        own_names = [names[param] for param in group["params"]]
        groups.append({**defaults, **options, **group, "param_names": own_names})
    return groups
