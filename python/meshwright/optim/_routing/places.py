"""Where each parameter sits in a model, seen through wrappers and adapters."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import nn

from meshwright.optim._names import WRAPPERS

# With the names under which PEFT keeps a layer that it adapts or copies.
_TRANSPARENT = (*WRAPPERS, "base_layer", "original_module", "modules_to_save")


class Layer(NamedTuple):
    module: nn.Module
    name: str  # As in named_modules().
    path: tuple[str, ...]  # The name that it would have without wrappers and adapters.
    parent: nn.Module  # The module that calls it, past wrappers.
    adapter: str | None = None  # Such as "lora_A", if it is part of one.

    def is_a(self, *endings: str) -> bool:
        """By the names of its classes, since transformers need not be installed."""
        return has_class(self.module, *endings)


class Place(NamedTuple):
    """One use of a parameter. A tied parameter has several."""

    param: nn.Parameter
    name: str  # As in named_parameters().
    layer: Layer
    attribute: str

    def is_named(self, part: str) -> bool:
        return part in self.name or part in ".".join((*self.layer.path, self.attribute))


def has_class(module: nn.Module, *endings: str) -> bool:
    return any(cls.__name__.endswith(endings) for cls in type(module).__mro__)


def layers_of(model: nn.Module) -> list[Layer]:
    return list(_walk(Layer(model, "", (), model)))


def places_in(layer: Layer) -> Iterator[Place]:
    module = layer.module
    for name, param in module.named_parameters(layer.name, recurse=False, remove_duplicate=False):
        yield Place(param, name, layer, name.rpartition(".")[2])
    parametrized = module._modules.get("parametrizations")
    for attribute, sources in () if parametrized is None else parametrized.named_children():
        prefix = _joined(layer.name, f"parametrizations.{attribute}")
        for name, param in sources.named_parameters():
            is_weight = name.startswith("original")
            yield Place(param, _joined(prefix, name), layer, attribute if is_weight else name)


def _walk(layer: Layer) -> Iterator[Layer]:
    yield layer
    holds_copies = layer.name.endswith("modules_to_save")
    for key, child in layer.module._modules.items():
        if child is None or key == "parametrizations":
            continue
        inner = layer._replace(module=child, name=_joined(layer.name, key))
        if key.startswith("lora_"):
            inner = inner._replace(adapter=key)
        elif not (key in _TRANSPARENT or holds_copies or layer.adapter):
            inner = inner._replace(path=(*layer.path, key), parent=layer.module)
        yield from _walk(inner)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name
