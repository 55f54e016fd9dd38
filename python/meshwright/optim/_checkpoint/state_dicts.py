"""State in the form of torch.optim's state_dict."""

import copy
import numbers
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from meshwright.optim._checkpoint.consolidation import Collected
from meshwright.optim._checkpoint.extras import added_to
from meshwright.optim._checkpoint.group_options import Group, merge_options, without_callbacks
from meshwright.optim._checkpoint.loading import (
    LayoutFor,
    require_group_sizes,
    require_names,
    require_own_copy,
    require_same_order,
    require_shape,
)
from meshwright.optim._checkpoint.saved_pieces import assembled, cut_like, place_like
from meshwright.optim._sharding.local_tensors import is_dtensor, local_part
from meshwright.optim._state.spec import BUFFER_NAMES, MASTER, STEP, Keeps, Slot, State

ORIGIN = "the state_dict"
ONE_RANKS_PART = (
    "a rank's state_dict holds only what that rank owns, so load each rank's own, or call "
    "consolidate_state_dict() on all ranks before you take it, or use save_state_dict_to_file or "
    "torch.distributed.checkpoint"
)
# The only key of a consolidated entry, where each rank has a parameter of its own.
_OF_EACH_RANK = "of_each_rank"


def pack(
    slots: Sequence[Slot],
    states: Mapping[torch.Tensor, State],
    groups: Sequence[Group],
    collected: Collected | None,
) -> dict[str, Any]:
    """A state_dict whose tensors share the memory of the state. Its dicts are new."""
    numbers_of = {slot.param: slot.number for slot in slots}
    packed: dict[int, Any] = {}
    for slot in slots:
        state, sent = states.get(slot.param), (collected or {}).get(slot.number, {})
        if slot.spec.own_copy and sent:
            own, ranks = slot.spec.own_copy
            by_rank = {own: state or {}, **sent}
            entries = [_pack_state(slot, by_rank.get(rank, {})) for rank in range(ranks)]
            packed[slot.number] = {_OF_EACH_RANK: entries}
        elif (state := next(iter(sent.values()), state)) is not None:
            packed[slot.number] = _pack_state(slot, state)
    return {
        "state": packed,
        "param_groups": [
            {**without_callbacks(group), "params": [numbers_of[p] for p in group["params"]]}
            for group in groups
        ],
    }


def _pack_state(slot: Slot, state: State) -> State:
    spec, sharded = slot.spec, slot.spec.dtypes()
    return {
        key: place_like(value, spec.like(slot.param, key)) if key in sharded else value
        for key, value in state.items()
    }


class StateDictSource:
    """A state_dict of ours, of torch.optim.Muon or of torch.optim.AdamW, as a loading.Source."""

    def __init__(self, state_dict: Mapping[str, Any], layout_for: LayoutFor) -> None:
        if not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError(
                f'{ORIGIN} must have the keys "state" and "param_groups", but has '
                f"{list(state_dict)[:5]}; pass what an optimizer's state_dict() returned"
            )
        saved_groups = state_dict["param_groups"]
        sizes = [len(group["params"]) for group in saved_groups]
        slots, groups, _ = self.layout = layout_for(saved_groups, sizes)
        require_group_sizes(sizes, groups, ORIGIN)
        self.groups = [merge_options(*pair) for pair in zip(groups, saved_groups, strict=True)]
        keys = [key for group in saved_groups for key in group["params"]]
        names = [name for group in saved_groups for name in group.get("param_names", ())]
        # torch.distributed.checkpoint has keyed the state by name, and put it in our order.
        if len(names) == len(keys) and not any(isinstance(key, str) for key in keys):
            require_same_order(names, slots, ORIGIN)
        self._entries: dict[int, State] = {}
        state, known = state_dict["state"], set(keys)
        self._extras: dict[int | None, dict[Any, Any]] = {
            None: {k: v for k, v in state.items() if k not in known}
        }
        is_begun = not all(BUFFER_NAMES.isdisjoint(state.get(key) or ()) for key in keys)
        for slot, key in zip(slots, keys, strict=True):
            entry = state.get(key)
            if entry and _OF_EACH_RANK in entry:
                entries = entry[_OF_EACH_RANK]
                entry = entries[require_own_copy(len(entries), slot, ORIGIN)] or None
            if entry is None:
                continue
            self._extras[slot.number] = {
                k: v for k, v in added_to(entry, slot).items() if k != MASTER
            }
            if not BUFFER_NAMES.isdisjoint(entry):
                self._entries[slot.number] = _checked(entry, slot)
            elif (is_begun or not entry) and self._accepts_empty(slot):
                self._entries[slot.number] = {}

    def names(self, slot: Slot) -> Collection[str] | None:
        return self._entries.get(slot.number)

    def fill(self, slot: Slot, state: State) -> torch.Tensor | None:
        master = None
        for key, value in self._entries[slot.number].items():
            # Ranks that keep nothing come this far too, since a DTensor is assembled by all.
            part = value if key == STEP else _local_part_of(value, slot.spec.like(slot.param, key))
            if key in state:
                state[key].copy_(part)
            if key == MASTER and slot.spec.keeps is not Keeps.NOTHING:
                master = state.get(MASTER, part)
        return master

    def extras(self, slot: Slot | None) -> dict[Any, Any]:
        saved = self._extras.get(None if slot is None else slot.number, {})
        return {key: _copied(value, key, slot) for key, value in saved.items()}

    @staticmethod
    def _accepts_empty(slot: Slot) -> bool:
        """An empty entry is what a rank saves for a parameter that another rank owns."""
        if slot.spec.keeps is Keeps.OWNED:
            raise ValueError(f"{ORIGIN} has no state for {slot}, owned here; {ONE_RANKS_PART}")
        if slot.spec.keeps is Keeps.LOCAL:
            warnings.warn(
                f"{ORIGIN} has empty entries, whose state starts afresh; {ONE_RANKS_PART}",
                stacklevel=2,
            )
        return slot.spec.keeps is Keeps.NOTHING


def _copied(value: Any, key: Any, slot: Slot | None) -> Any:
    """A tensor goes to its parameter's device, as in PyTorch, but keeps its dtype."""
    if not isinstance(value, torch.Tensor):
        return copy.deepcopy(value)
    like = value if slot is None or key == STEP else slot.param
    return value.detach().to(like.device, copy=True)


def _checked(entry: Mapping[str, Any], slot: Slot) -> State:
    require_names(entry, slot, ORIGIN)
    keys = [key for key in (*slot.spec.all_dtypes(), MASTER) if key in entry]
    checked = {key: _checked_tensor(entry[key], key, slot) for key in keys}
    # torch.optim carries a master along, rounded to the weight's dtype, and never updates it.
    if MASTER in checked and checked[MASTER].dtype.itemsize < torch.float32.itemsize:
        del checked[MASTER]
    return checked


def _checked_tensor(value: object, key: str, slot: Slot) -> torch.Tensor:
    if key == STEP and isinstance(value, numbers.Real):
        return torch.tensor(float(value))
    if isinstance(value, torch.Tensor) and not value.is_meta and not value.is_sparse:
        if key != STEP:
            require_shape(value.shape, slot, f"the {key} in {ORIGIN}", key)
            return value.detach()
        if value.numel() == 1:
            return local_part(value).reshape(())
    wanted = "one number" if key == STEP else "a dense tensor"
    raise ValueError(
        f"the {key} of {slot} in {ORIGIN} must be {wanted}, but is {value!r:.80}; "
        "pass what an optimizer's state_dict() returned"
    )


def _local_part_of(value: torch.Tensor, param: torch.Tensor) -> torch.Tensor:
    """The elements of a saved tensor that belong to this rank's part of `param`."""
    if is_dtensor(value):
        cut = value.device_mesh, value.placements
        if is_dtensor(param) and cut == (param.device_mesh, param.placements):
            return value.to_local()
    return cut_like(assembled(value), param)
