"""The options of parameter groups, as they are saved and loaded."""

import copy
import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import torch

from meshwright._dtypes import dtype_name, dtype_named

Group = dict[str, Any]


def without_callbacks(group: Group) -> Group:
    """Callbacks are code: they cannot be saved, and the script that resumes gives them again."""
    return {key: value for key, value in group.items() if not callable(value)}


def merge_options(group: Group, saved: Mapping[str, Any]) -> Group:
    """A copy of `group` with the saved options, and with those of its own that were not saved."""
    merged = dict(group)
    for key, value in saved.items():
        present = group.get(key)
        if key == "params" or callable(present) or (key == "param_names" and present):
            continue
        merged[key] = copy.deepcopy(value)
        if isinstance(value, torch.Tensor) and isinstance(present, torch.Tensor):
            merged[key] = merged[key].to(present.device)
    return merged


def encode_options(group: Group) -> dict[str, Any]:
    """The options as JSON values that keep their Python types."""
    encoded = {}
    for key, value in without_callbacks(group).items():
        try:
            if key not in ("params", "param_names"):
                encoded[key] = encode_value(value)
        except TypeError as error:
            warnings.warn(
                f"the checkpoint leaves out the group option {key!r}: {error}; "
                "set it again when you resume",
                stacklevel=2,
            )
    return encoded


def decode_options(encoded: Mapping[str, Any]) -> Group:
    return {key: decode_value(value) for key, value in encoded.items()}


def encode_value(value: object) -> Any:
    match value:
        case None | bool() | str():
            return value
        case numbers.Integral():
            return int(value)
        case numbers.Real():
            return float(value)
        case list():
            return [encode_value(item) for item in value]
        case tuple():
            return {"tuple": [encode_value(item) for item in value]}
        case dict():
            return {
                "dict": [[encode_value(key), encode_value(item)] for key, item in value.items()]
            }
        case torch.dtype():
            return {"dtype": dtype_name(value)}
        case torch.Tensor():
            return {"tensor": encode_value(value.tolist()), "of": encode_value(value.dtype)}
    raise TypeError(f"it cannot hold a {type(value).__name__}")


def decode_value(value: Any) -> Any:
    match value:
        case list():
            return [decode_value(item) for item in value]
        case {"tuple": items}:
            return tuple(decode_value(item) for item in items)
        case {"dict": pairs}:
            return {decode_value(key): decode_value(item) for key, item in pairs}
        case {"dtype": name}:
            return dtype_named(name)
        case {"tensor": elements, "of": dtype}:
            return torch.tensor(elements, dtype=decode_value(dtype), device="cpu")
        case dict():
            raise ValueError(f"{value} is no kind of option")
    return value
