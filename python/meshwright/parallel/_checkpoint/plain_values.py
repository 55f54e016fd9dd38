"""Python values as JSON and a list of byte tensors, so that loading them runs no code."""

import json
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import torch

from meshwright._dtypes import dtype_name, dtype_named

# Each is saved as its name and a list, from which its constructor makes it again.
_SEQUENCES = {kind.__name__: kind for kind in (tuple, set, frozenset, torch.Size)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_BYTES = {kind.__name__: kind for kind in (bytes, bytearray)}
_SPARSE_LAYOUTS = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)


def pack(value: object) -> list[torch.Tensor]:
    """The JSON comes first, and then the bytes of each tensor that it refers to by number."""
    tensors: list[torch.Tensor] = []

    def refer(tensor: torch.Tensor) -> int:
        tensors.append(as_bytes(tensor))
        return len(tensors)

    text = json.dumps(_encode(value, refer), separators=(",", ":"))
    return [torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8), *tensors]


def unpack(text: bytes | bytearray, tensors: Sequence[torch.Tensor]) -> Any:
    """`tensors` are those that followed the JSON."""

    def decode(tagged: dict[str, Any]) -> Any:
        ((kind, parts),) = tagged.items()
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](parts)
        if kind in _MAPPINGS:
            return _MAPPINGS[kind](dict(parts))
        if kind in _BYTES:
            return _BYTES[kind].fromhex(parts)
        if kind in ("Tensor", "Parameter"):
            number, dtype, shape, requires_grad = parts
            tensor = from_bytes(tensors[number - 1], dtype, shape).requires_grad_(requires_grad)
            return tensor if kind == "Tensor" else torch.nn.Parameter(tensor, requires_grad)
        if kind == "sparse":
            indices, values, shape, layout = parts
            whole = torch.sparse_coo_tensor(indices, values, shape, check_invariants=True)
            return whole.coalesce().to_sparse(layout=layout)
        if kind == "layout":
            return getattr(torch, parts)
        if kind == "object":
            return _restore_object(*parts)
        if kind == "complex":
            return complex(*parts)
        return torch.device(parts) if kind == "device" else dtype_named(parts)

    return json.loads(text, object_hook=decode)


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    dense = tensor.detach().resolve_conj().resolve_neg().contiguous()
    return dense.as_strided([dense.numel()], [1]).view(torch.uint8)


def from_bytes(data: torch.Tensor, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device="cpu").set_(data.untyped_storage()).view(shape)


def _encode(value: Any, refer: Callable[[torch.Tensor], int]) -> Any:
    """By exact type: a subclass would come back as something else."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return [_encode(item, refer) for item in value]
    parts: Any
    if kind in _SEQUENCES.values():
        parts = _encode(list(value), refer)
    elif kind in _MAPPINGS.values():
        parts = _encode([list(pair) for pair in value.items()], refer)
    elif kind in _BYTES.values():
        parts = value.hex()
    elif kind is complex:
        parts = [value.real, value.imag]
    elif kind is torch.dtype:
        parts = dtype_name(value)
    elif kind is torch.device:
        parts = str(value)
    elif kind in (torch.Tensor, torch.nn.Parameter) and _is_dense(value):
        parts = [refer(value), _encode(value.dtype, refer), list(value.shape), value.requires_grad]
    elif kind is torch.layout:
        parts = str(value).removeprefix("torch.")
    elif kind is torch.Tensor and value.layout in _SPARSE_LAYOUTS:
        coo = value.detach().to_sparse_coo().coalesce()
        return {"sparse": _encode([coo.indices(), coo.values(), [*coo.shape], value.layout], refer)}
    elif _safe_classes().get(_name_of(kind)) is kind and _is_only_attributes(value):
        return {"object": [_name_of(kind), _encode(vars(value), refer)]}
    else:
        raise ValueError(
            f"progress holds a {_name_of(kind)} that only a pickle could "
            "save; use plain values: numbers, strings, bytes, tensors, and lists, tuples, "
            "sets and dicts of them"
        )
    return {kind.__name__: parts}


def _is_dense(tensor: torch.Tensor) -> bool:
    is_special = tensor.is_meta or tensor.is_quantized or tensor.is_nested
    return tensor.layout is torch.strided and not is_special


def _name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _safe_classes() -> dict[str, type]:
    """Those that the program has vouched for, as it must for torch.load."""
    allowed = torch.serialization.get_safe_globals()
    return {_name_of(kind): kind for kind in allowed if isinstance(kind, type)}


def _is_only_attributes(value: object) -> bool:
    """Whether a pickle would hold nothing but its class and its __dict__."""
    if not hasattr(value, "__dict__") or hasattr(value, "__setstate__"):
        return False
    reduced: Any = value.__reduce_ex__(2)
    _, arguments, *rest = reduced
    parts = [part for part in rest if part is not None]
    return arguments == (type(value),) and all(part is vars(value) for part in parts)


def _restore_object(name: str, attributes: dict[str, Any]) -> object:
    if (kind := _safe_classes().get(name)) is None:
        raise ValueError(
            f"progress holds a {name}, which this program has not allowed; pass that class to "
            "torch.serialization.add_safe_globals before loading"
        )
    restored: object = object.__new__(kind)
    vars(restored).update(attributes)
    return restored
