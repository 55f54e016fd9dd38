"""The optimizer beneath Muon and AdamW: it holds their state, and hands it out for a step."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

import torch
from torch.distributed import ProcessGroup
from torch.optim.optimizer import ParamsT

from meshwright.optim._checkpoint import consolidation, dcp, extras, loading, state_dicts
from meshwright.optim._checkpoint.background import BackgroundSave
from meshwright.optim._checkpoint.description import Description
from meshwright.optim._checkpoint.peers import Committee, Peers
from meshwright.optim._checkpoint.reading import FileSource
from meshwright.optim._checkpoint.saver import Save, Saver
from meshwright.optim._checkpoint.writing import Entry, StateContents, write_checkpoint
from meshwright.optim._proxies import forward_if_proxy
from meshwright.optim._state.holder import StateHolder
from meshwright.optim._state.masters import refreshed_state
from meshwright.optim._state.param_state import LookedUp
from meshwright.optim._state.spec import Chunk, Keeps, Slot, State, StateSpec
from meshwright.optim._state.swap import SwapTarget

AnyPath = str | os.PathLike[str]


class StatefulOptimizer(torch.optim.Optimizer):
    """Creates, swaps, saves and loads the state that a subclass describes and updates."""

    # A compiled step writes the state without asking a background save to let go of it.
    _is_stepped_by_a_graph = False
    # Until then a trainer may still put other parameters in the groups, and we hold on to none.
    _has_stepped = False
    # Whether every parameter that trains has its state, be it one that never had a gradient.
    _has_all_state = False
    # From consolidate_state_dict() until the state changes. Empty but on the rank that it named.
    _collected: consolidation.Collected | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        forward_if_proxy(cls)

    def __init__(
        self,
        params: ParamsT,
        defaults: dict[str, Any],
        *,
        swap: SwapTarget = None,
        swap_times: int = 16,
        process_group: ProcessGroup | None = None,
    ) -> None:
        self.skipped_steps = 0
        self._process_group = process_group
        self._swap_options = swap, swap_times
        self._start_holding()
        self._closed = False
        super().__init__(params, defaults)

    @property
    def state(self) -> defaultdict[torch.Tensor, Any]:
        """The state of each parameter, from the first step or load on.

        With swap, its tensors are on the host. They may be read and written between steps.
        """
        if not self._has_all_state and not self._closed and dcp.is_calling():
            self._create_state()
        self._holder.release()
        return self._holder.states

    @state.setter
    def state(self, states: defaultdict[torch.Tensor, Any]) -> None:
        self._has_all_state, is_usable = False, isinstance(states, defaultdict)
        self._holder.states = states = states if is_usable else defaultdict(dict, states)
        if states.default_factory is dict:
            states.default_factory = LookedUp(self._create_state)

    @property
    def interrupted(self) -> bool:
        """Whether an exception stopped a step or a load halfway.

        Saves then raise, until you load a checkpoint or set this to False.
        """
        return self._holder.guard.is_torn

    @interrupted.setter
    def interrupted(self, value: bool) -> None:
        with self._holder.guard.turn():
            self._holder.guard.is_torn = value

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self._has_all_state = False
        super().add_param_group(param_group)

    def state_dict(self) -> dict[str, Any]:
        """Returns the state and the groups, as in `torch.optim`, but without functions.

        Its tensors are the optimizer's own, and with swap they are on the host. With
        `process_group` it holds only the state that this rank owns, and warns about that, unless
        `consolidate_state_dict` has just collected the rest.
        """
        for before in self._optimizer_state_dict_pre_hooks.values():
            before(self)
        with self._holder.guard.reading():
            if self._has_state() or dcp.is_calling():
                self._create_state()
            slots = self._slots()
            states = self._holder.handed_out(self._current_states(slots))
            packed = state_dicts.pack(slots, states, self.param_groups, self._collected)
            packed["state"] |= extras.apart_from_parameters(self._holder.states)
            self._warn_if_partial(slots)
            self._let_go_if_unused()
        dcp.may_become_a_template(self, packed)
        for after in self._optimizer_state_dict_post_hooks.values():
            changed = after(self, packed)
            packed = packed if changed is None else changed
        return packed

    def consolidate_state_dict(self, to: int = 0) -> None:
        """Collects every rank's state on rank `to` of the process group, for its `state_dict()`.

        Every rank must call this. The others' state stays on that rank's host until the next step.
        DTensors stay sharded, and without a process group it does nothing.
        """
        if (group := self._process_group) is None:
            return
        if not 0 <= to < group.size():
            raise ValueError(f"to must be a rank from 0 to {group.size() - 1}, but is {to}")
        with self._holder.guard.turn():
            peers = Peers([group])
            peers.agree(self._holder.guard.require_whole)
            if any(peers.gather(self._has_state()).values()):
                peers.agree(self._create_state)
            slots = self._slots()
            self._collected = consolidation.collect(slots, self._current_states(slots), group, to)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copies in a `state_dict` of this class, or of the class of that name in `torch.optim`.

        The state keeps its dtype, options that were not saved keep their values, and master weights
        are copied into the model's weights. A `state_dict` that does not fit raises `ValueError`,
        and changes nothing. With `process_group`, every rank must call this.
        """
        saved = dict(state_dict)
        for before in self._optimizer_load_state_dict_pre_hooks.values():
            changed = before(self, saved)
            saved = saved if changed is None else changed
        slots = self._slots()
        has_owners = any(slot.spec.keeps is not Keeps.LOCAL for slot in slots)
        peers = self._peers() if has_owners else Peers([])
        source = partial(state_dicts.StateDictSource, saved, self._layout_for)
        self._load(self._open(source, peers), peers)

    @overload
    def save_state_dict_to_file(
        self, path: AnyPath, *, process_group: ProcessGroup | None = ..., wait: Literal[True] = ...
    ) -> None: ...

    @overload
    def save_state_dict_to_file(
        self, path: AnyPath, *, process_group: ProcessGroup | None = ..., wait: Literal[False]
    ) -> BackgroundSave: ...

    def save_state_dict_to_file(
        self, path: AnyPath, *, process_group: ProcessGroup | None = None, wait: bool = True
    ) -> BackgroundSave | None:
        """Saves the state, the master weights and the options as safetensors, with checksums.

        Args:
            path: A file, which keeps its old contents until the new ones are on the disk. If ranks
                share the optimizer, it is a folder, and every rank must make this call.
            process_group: Commits the optimizers of other ranks, such as other pipeline stages, in
                the same checkpoint.
            wait: If False, a thread writes the current state while training goes on. Call `wait()`
                on the result to know that it is on the disk.
        """
        target = Path(path) if wait else Path(path).absolute()
        with self._holder.guard.turn():
            committee = Committee(self._peers(), process_group)

            def capture() -> Save:
                state = self._capture(committee)
                return Save([state], partial(write_checkpoint, target, state, committee))

            return self._save(committee.peers, capture, wait)

    def load_state_dict_from_file(
        self, path: AnyPath, *, process_group: ProcessGroup | None = None
    ) -> None:
        """Loads what `save_state_dict_to_file` wrote, on the same or another number of ranks.

        Master weights are copied into the model's weights. A checkpoint that is damaged or does not
        fit raises `ValueError`, and changes nothing on any rank. Give the same `process_group` as
        to the save.
        """
        committee = Committee(self._peers(), process_group)
        committee.peers.agree(self._saver.settle)
        self._load(self._open_file(Path(path), committee), committee.peers)

    def close(self) -> None:
        """Frees the state and removes the swap files. Tensors that you still hold stay valid.

        It waits for a background save first, and raises if that has failed.
        """
        with self._holder.guard.turn():
            try:
                self._saver.close()
            finally:
                self._closed, self._collected = True, None
                self._holder.close()

    def __getstate__(self) -> dict[str, Any]:
        names = "skipped_steps", "_process_group", "_swap_options", "_closed"
        with self._holder.guard.reading():
            pickled = {**super().__getstate__(), **{name: getattr(self, name) for name in names}}
            return pickled | {"state": defaultdict(dict, self._holder.handed_out(pickled["state"]))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({key: value for key, value in state.items() if key != "state"})
        if "_holder" not in vars(self):
            self._start_holding()
        if "state" in state:
            self.state = state["state"]

    def _start_holding(self) -> None:
        self._holder = StateHolder(*self._swap_options)
        self._saver = Saver(self._holder.guard)

    def _specs(self) -> dict[int, StateSpec]:
        """By the id of each parameter, as it and its group are now."""
        raise NotImplementedError

    def _keep_only(self, ids: Collection[int]) -> None:
        """Drops all references to other parameters."""
        self._holder.keep_only(ids)

    def _take_routing_of(self, options: Collection[str]) -> bool:
        """Regroups for a checkpoint whose groups have these keys, and says whether it had to."""
        return False

    def _check_group(self, group: dict[str, Any]) -> None:
        """Raises ValueError for options that a step could not follow."""

    def _stepping(self) -> AbstractContextManager[None]:
        """Surrounds a step. One that raises after `_stream` has begun is marked as interrupted."""
        self._saver.warn_of_failure()
        self._collected = None
        return self._holder.guard.stepping()

    def _stream(self, units: Sequence[Sequence[torch.Tensor]]) -> Iterator[Chunk]:
        """The state of `units` in order, to be updated in place and then let go.

        A parameter is in one unit at most, and a unit is never cut. Cuts differ between ranks.
        """
        if self._closed or not all(map(self._holder.knows, units)):
            self._slots()
        return self._holder.stream(units)

    def _slots(self) -> list[Slot]:
        if self._closed:
            raise RuntimeError(
                "this optimizer is closed, and its state is gone; build another and load a "
                "checkpoint into it"
            )
        if not self._has_stepped:
            listed, states = set(map(id, self._params())), self._holder.states
            self._keep_only(listed)
            for key in [k for k in states if isinstance(k, torch.Tensor) and id(k) not in listed]:
                del states[key]
        slots: list[Slot] = []
        specs = self._specs()
        for group in self.param_groups:
            names = group.get("param_names") or [None] * len(group["params"])
            for name, param in zip(names, group["params"], strict=True):
                self._holder.describe(param, specs[id(param)])
                slots.append(Slot(len(slots), name, param, specs[id(param)]))
        return slots

    def _params(self) -> list[torch.Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def _has_state(self) -> bool:
        return self._holder.has_state()

    def _let_go_if_unused(self) -> None:
        if not self._has_stepped and not self._has_state():
            self._keep_only(())

    def _current_states(self, slots: Sequence[Slot]) -> dict[torch.Tensor, State]:
        """An empty entry stays only where it says that another rank owns the parameter."""
        self._holder.release()
        held, is_begun = self._holder.states, self._has_state()
        return {
            param: refreshed_state(param, self._holder)
            for _, _, param, spec in slots
            if held.get(param) or (is_begun and param in held and spec.keeps is Keeps.NOTHING)
        }

    def _warn_if_partial(self, slots: Sequence[Slot]) -> None:
        missing = sum(slot.spec.keeps is Keeps.NOTHING for slot in slots)
        if missing and self._collected is None and self._has_state() and not dcp.is_calling():
            warnings.warn(
                f"this state_dict lacks the state of {missing} of {len(slots)} parameters: "
                f"{state_dicts.ONE_RANKS_PART}",
                stacklevel=3,
            )

    def _create_state(self) -> None:
        """Completes the state of all parameters but frozen ones that have none."""
        slots, states = self._slots(), self._holder.states
        self._holder.complete([p for _, _, p, _ in slots if p.requires_grad or states.get(p)])
        self._has_all_state = True

    def _state_of(self, params: Sequence[torch.Tensor]) -> list[State]:
        """Completes it for these alone, frozen or not."""
        self._slots()
        return self._holder.complete(params)

    def _peers(self) -> Peers:
        return Peers.sharing(self._params(), self._process_group)

    def _save(self, peers: Peers, capture: Callable[[], Save], wait: bool) -> BackgroundSave | None:
        with self._holder.guard.turn():
            save = self._saver.run(peers, capture, wait)
            if self._is_stepped_by_a_graph:
                self._holder.release()
            return save

    def _capture(self, committee: Committee) -> StateContents:
        """This rank's file of a checkpoint. Every rank of `committee` calls this, in its turn."""
        slots, states, sharing = self._slots(), self._holder.states, self._peers()
        committee.peers.agree(self._create_state)
        # Only its owner can tell whether a frozen parameter has state.
        frozen = [s.number for s in slots if not s.param.requires_grad and states.get(s.param)]
        steps, frozen_with_state = zip(
            *sharing.gather((self._holder.guard.steps, frozen)).values(), strict=True
        )
        with_state = {slot.number for slot in slots if slot.param.requires_grad}
        with_state.update(*frozen_with_state)
        added, tensors = extras.collect(slots, states, sharing)

        def capture() -> StateContents:
            if len(set(steps)) > 1:
                raise RuntimeError(
                    f"cannot save: the ranks have taken from {min(steps)} to {max(steps)} steps; "
                    "save after the same step on each, from the thread that trains"
                )
            groups, skipped = self.param_groups, self.skipped_steps
            description = Description.of(slots, with_state, groups, skipped, added)
            entries = [Entry(added[i].info(i, slots), tensor) for i, tensor in tensors.items()]
            return StateContents(description, slots, self._holder, entries)

        return committee.peers.on_all(capture)

    def _open_file(self, path: Path, committee: Committee) -> FileSource:
        return self._open(lambda: FileSource(path, committee, self._layout_for), committee.peers)

    def _layout_for(self, saved: Sequence[dict[str, Any]], sizes: Sequence[int]) -> loading.Layout:
        """Changes nothing, whatever it chooses."""
        return loading.Layout(self._slots(), self.param_groups)

    def _open(
        self, open_source: Callable[[], loading.AnySource], peers: Peers
    ) -> loading.AnySource:
        """The half of a load that checks everything, and changes nothing."""

        def open_checked() -> loading.AnySource:
            source = open_source()
            for group in source.groups:
                self._check_group(group)
            return source

        return peers.on_all(open_checked)

    def _load(
        self, source: loading.Source, peers: Peers, rest: Callable[[], None] | None = None
    ) -> None:
        """The other half. `rest` loads whatever else belongs to the same step."""
        with self._holder.guard.loading():
            self._collected, self._has_all_state = None, False
            source.layout.adopt()
            loading.load(source, self._slots(), self._holder, peers, self._process_group)
            for group, merged in zip(self.param_groups, source.groups, strict=True):
                group.update(merged)
            if isinstance(source, FileSource):
                self.skipped_steps = source.description.skipped_steps
            if rest is not None:
                peers.agree(rest)
            self._let_go_if_unused()
        for after in self._optimizer_load_state_dict_post_hooks.values():
            after(self)
