"""The routing of release 0.1, faults included. Its checkpoints depend on it: never change it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from meshwright.optim._step.settings import Group

_HEAD_NAMES = re.compile(r"(\w+_)?head|output(_layer)?|classifier|score|unembed\w*|embed_out")
# Bare parameters that have two dimensions or more, but are not linear maps.
_NOT_A_MAP = re.compile(r"(^|_)(bias|emb|embed|embeddings?|tokens?|A_log)($|_)")
_CONVOLUTIONS = (nn.Conv1d, nn.ConvTranspose1d)  # Others are flattened without being asked.


def route_parameters(
    model: nn.Module,
    adamw: Mapping[str, Any],
    exclude: Sequence[str],
    split: Mapping[str, Sequence[int]],
) -> list[Group]:
    exclude = [exclude] if isinstance(exclude, str) else exclude
    names = defaultdict(list)  # A tied parameter has several.
    for name, param in model.named_parameters(remove_duplicate=False):
        names[param].append(name)
    outer = {param for module in _outer_modules(model) for param in module.parameters()}
    kernels = {
        param
        for module in model.modules()
        if isinstance(module, _CONVOLUTIONS)
        for param in module.parameters()
    }
    hidden: dict[tuple[str | None, bool], list[Tensor]] = defaultdict(list)
    rest = []
    for param, aliases in names.items():
        if not param.requires_grad:
            continue
        is_map = param.ndim >= 2 and not _NOT_A_MAP.search(aliases[0].rpartition(".")[2])
        if is_map and param not in outer and _first_match(exclude, aliases) is None:
            hidden[_first_match(split, aliases), param in kernels].append(param)
        else:
            rest.append(param)
    _require_used(exclude, split, [name for aliases in names.values() for name in aliases])
    groups: list[Group] = [
        {"params": params, "split": None if key is None else tuple(split[key]), "flatten": flatten}
        for (key, flatten), params in hidden.items()
    ]
    return [*groups, {**adamw, "params": rest, "use_muon": False}] if rest else groups


def _first_match(patterns: Iterable[str], names: Sequence[str]) -> str | None:
    return next((part for part in patterns if any(part in name for name in names)), None)


def _require_used(exclude: Iterable[str], split: Iterable[str], names: Sequence[str]) -> None:
    for option, patterns in (("exclude", exclude), ("split", split)):
        for pattern in patterns:
            if _first_match([pattern], names) is None:
                raise ValueError(
                    f"{option} names {pattern!r}, but no parameter's name contains it; "
                    "see model.named_parameters()"
                )


def _outer_modules(model: nn.Module) -> Iterator[nn.Module]:
    """The embeddings, norms and head."""
    for module in model.modules():
        is_leaf = next(module.children(), None) is None
        if isinstance(module, nn.Embedding | nn.EmbeddingBag) or (
            is_leaf and type(module).__name__.endswith("Norm")
        ):
            yield module
    yield from _heads(model)


def _heads(model: nn.Module) -> list[nn.Module]:
    """Those that the model declares or names as such, or else a last layer that looks like one."""
    modules = dict(model.named_modules(remove_duplicate=False))
    declared = getattr(model, "get_output_embeddings", lambda: None)()
    heads = [declared] if isinstance(declared, nn.Module) else []
    for name, module in modules.items():
        if _HEAD_NAMES.fullmatch(name.rpartition(".")[2]) and not _in_a_block(name):
            heads.append(module)
    layers = [(name, m) for name, m in modules.items() if isinstance(m, nn.Linear | nn.Conv2d)]
    if heads or len(layers) < 2:
        return heads
    name, last = layers[-1]
    if not isinstance(last, nn.Linear):
        return []
    vocabularies = {m.num_embeddings for m in modules.values() if isinstance(m, nn.Embedding)}
    at_top = "." not in name.removeprefix("module.")
    return [last] if at_top or (last.out_features in vocabularies and not _in_a_block(name)) else []


def _in_a_block(name: str) -> bool:
    return any(step.isdigit() for step in name.split(".")[:-1])
