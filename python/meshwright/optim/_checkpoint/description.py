"""What a checkpoint file says besides its tensors: groups, options and parameters."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from meshwright._dtypes import dtype_name, dtype_named
from meshwright.optim._checkpoint.extras import Extra
from meshwright.optim._checkpoint.group_options import Group, decode_options, encode_options
from meshwright.optim._checkpoint.loading import (
    OTHER_MODEL,
    require_group_sizes,
    require_names,
    require_own_copy,
    require_shape,
)
from meshwright.optim._names import unwrapped
from meshwright.optim._state.spec import MASTER, Slot


@dataclass(frozen=True)
class SavedParam:
    name: str | None
    shape: tuple[int, ...]
    state: dict[str, torch.dtype]  # Empty if it had no state.
    ranks: int | None = None  # How many ranks had a parameter of their own in this place.

    @classmethod
    def decode(cls, saved: dict[str, Any]) -> "SavedParam":
        state = {key: dtype_named(name) for key, name in saved["state"].items()}
        name = saved["name"] and str(saved["name"])
        return cls(name, tuple(saved["shape"]), state, saved.get("ranks"))

    def encode(self) -> dict[str, Any]:
        state = {key: dtype_name(dtype) for key, dtype in self.state.items()}
        ranks = {} if self.ranks is None else {"ranks": self.ranks}
        return {"name": self.name, "shape": self.shape, "state": state, **ranks}

    def require_fit(self, slot: Slot, origin: str) -> None:
        if slot.name and self.name and unwrapped(slot.name) != unwrapped(self.name):
            raise ValueError(f"{origin} has {self.name} in place of {slot}; {OTHER_MODEL}")
        if self.ranks is None:
            require_shape(self.shape, slot, origin)
        else:  # The ranks' shapes may differ, and the reader checks each tensor's.
            require_own_copy(self.ranks, slot, origin)
        if self.state:
            require_names(self.state, slot, origin)
        if MASTER in self.state and not slot.spec.master:
            raise ValueError(
                f"{origin} has a master weight for {slot}, but this optimizer keeps none; "
                "give it 16-bit weights and master_weights=True, as when it was saved"
            )
        for key, dtype in slot.spec.all_dtypes().items():
            if torch.promote_types(self.state.get(key, dtype), dtype) != dtype:
                raise ValueError(
                    f"{origin} has the {key} of {slot} in {self.state[key]}, which this "
                    f"optimizer would round to {dtype}; {OTHER_MODEL}"
                )


@dataclass(frozen=True)
class Description:
    group_sizes: list[int]
    options: list[Group]
    params: list[SavedParam]
    skipped_steps: int
    extras: Sequence[Extra] = ()

    @classmethod
    def of(
        cls,
        slots: Sequence[Slot],
        with_state: Collection[int],
        groups: Sequence[Group],
        skipped_steps: int,
        extras: Sequence[Extra],
    ) -> "Description":
        params = [
            SavedParam(
                name,
                tuple(param.shape),
                spec.all_dtypes() if n in with_state else {},
                spec.own_copy[1] if spec.own_copy else None,
            )
            for n, name, param, spec in slots
        ]
        sizes = [len(group["params"]) for group in groups]
        return cls(sizes, list(groups), params, skipped_steps, extras)

    @classmethod
    def from_json(cls, text: str, origin: str) -> "Description":
        try:
            saved = json.loads(text)
            return cls(
                [int(group["size"]) for group in saved["param_groups"]],
                [decode_options(group["options"]) for group in saved["param_groups"]],
                [SavedParam.decode(param) for param in saved["params"]],
                int(saved["skipped_steps"]),
                [Extra(**extra) for extra in saved.get("extras", ())],
            )
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise ValueError(
                f"{origin} does not describe a PyTorch optimizer ({error!r}); "
                "give a path that save_state_dict_to_file wrote"
            ) from error

    def to_json(self) -> str:
        groups = zip(self.group_sizes, self.options, strict=True)
        saved = {
            "param_groups": [{"size": size, "options": encode_options(g)} for size, g in groups],
            "params": [param.encode() for param in self.params],
            "skipped_steps": self.skipped_steps,
        }
        if self.extras:
            saved["extras"] = [extra._asdict() for extra in self.extras]
        return json.dumps(saved, separators=(",", ":"))

    def require_fit(self, slots: Sequence[Slot], groups: Sequence[Group], origin: str) -> None:
        """Refuses the checkpoint of another model or another kind of optimizer."""
        require_group_sizes(self.group_sizes, groups, origin)
        for slot, saved in zip(slots, self.params, strict=True):
            saved.require_fit(slot, origin)
