"""The optimizer beneath Muon and AdamW: it holds their state, and hands it out for a step."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

import torch
from torch.distributed import ProcessGroup
from torch.optim.optimizer import ParamsT

from meshwright.optim._checkpoint import loading, state_dicts
from meshwright.optim._checkpoint.background import BackgroundSave
from meshwright.optim._checkpoint.description import Description
from meshwright.optim._checkpoint.peers import Committee, Peers
from meshwright.optim._checkpoint.reading import FileSource
from meshwright.optim._checkpoint.saver import Save, Saver
from meshwright.optim._checkpoint.writing import StateContents, write_checkpoint
from meshwright.optim._state.holder import StateHolder
from meshwright.optim._state.masters import refreshed_state
from meshwright.optim._state.spec import Chunk, Keeps, Slot, StateSpec
from meshwright.optim._state.swap import SwapTarget

AnyPath = str | os.PathLike[str]


class StatefulOptimizer(torch.optim.Optimizer):
    """Creates, swaps, saves and loads the state that a subclass describes and updates."""

    # A compiled step writes the state without asking a background save to let go of it.
    _is_stepped_by_a_graph = False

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
        """The state of each parameter. Under swap its tensors are the mirrors."""
        # Made on sight, or torch.distributed.checkpoint would make it by a step, which counts.
        if not self._holder.states and not self._closed:
            self._create_state()
        self._holder.release()
        return self._holder.states

    @state.setter
    def state(self, states: defaultdict[torch.Tensor, Any]) -> None:
        is_usable = isinstance(states, defaultdict)
        self._holder.states = states if is_usable else defaultdict(dict, states)

    @property
    def interrupted(self) -> bool:
        """Whether a step or a load stopped halfway. Saves refuse until a load, or until you set it
        to False."""
        return self._holder.guard.is_torn

    @interrupted.setter
    def interrupted(self, value: bool) -> None:
        with self._holder.guard.turn():
            self._holder.guard.is_torn = value

    def state_dict(self) -> dict[str, Any]:
        """As in torch.optim, but without callbacks. Under swap its tensors are the mirrors.

        Of a sharded optimizer, it holds this rank's part.
        """
        for before in self._optimizer_state_dict_pre_hooks.values():
            before(self)
        with self._holder.guard.reading():
            self._create_state()
            self._holder.release()
            slots, held = self._slots(), self._holder.states
            states = {p: refreshed_state(p, self._holder) for _, _, p, _ in slots if p in held}
            packed = state_dicts.pack(slots, self._holder.handed_out(states), self.param_groups)
        for after in self._optimizer_state_dict_post_hooks.values():
            changed = after(self, packed)
            packed = packed if changed is None else changed
        return packed

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copies in a state_dict of this class or of its twin in torch.optim.

        State keeps its dtype, options that were not saved keep their values, and masters are
        written into their weights. One that does not fit is a ValueError, and changes nothing.
        With owners, every rank must call this.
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
        """Saves state, masters and options as safetensors, with checksums.

        `path` holds what it did before until the whole checkpoint is on the disk. For a sharded
        optimizer it is a folder, and every rank must call this. `process_group` joins optimizers
        of other parameters, such as pipeline stages, in the one checkpoint.

        With `wait=False` a thread writes the current step while later ones are taken. Call `wait()`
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
        """Loads a checkpoint from any number of ranks, and writes its masters into the weights.

        One that is damaged or does not fit is a ValueError, and changes nothing on any rank.
        `process_group` is as for the save.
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
                self._closed = True
                self._holder.close()

    def __getstate__(self) -> dict[str, Any]:
        names = "skipped_steps", "_process_group", "_swap_options", "_closed"
        with self._holder.guard.reading():
            pickled = {**super().__getstate__(), **{name: getattr(self, name) for name in names}}
            return pickled | {"state": self._holder.handed_out(pickled["state"])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({key: value for key, value in state.items() if key != "state"})
        if "_holder" not in vars(self):
            self._start_holding()
        if "state" in state:
            self.state = state["state"]

    def _start_holding(self) -> None:
        self._holder = StateHolder(*self._swap_options)
        self._saver = Saver(self._holder.guard)

    def _describe_state(self, param: torch.Tensor, group: dict[str, Any]) -> StateSpec:
        """Asked once a parameter, on every rank, when any state is first needed."""
        raise NotImplementedError

    def _check_group(self, group: dict[str, Any]) -> None:
        """Raises ValueError for options that a step could not follow."""

    def _stepping(self) -> AbstractContextManager[None]:
        """Surrounds a step. One that raises after `_stream` has begun is marked as interrupted."""
        self._saver.warn_of_failure()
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
        slots: list[Slot] = []
        for group in self.param_groups:
            names = group.get("param_names") or [None] * len(group["params"])
            for name, param in zip(names, group["params"], strict=True):
                if not self._holder.knows([param]):
                    self._holder.add(param, self._describe_state(param, group))
                slots.append(Slot(len(slots), name, param, self._holder.spec_of(param)))
        return slots

    def _create_state(self) -> None:
        """Completes the state of all parameters but frozen ones that have none."""
        slots, states = self._slots(), self._holder.states
        self._holder.complete([p for _, _, p, _ in slots if p.requires_grad or states.get(p)])

    def _peers(self) -> Peers:
        params = (param for group in self.param_groups for param in group["params"])
        return Peers.sharing(params, self._process_group)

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

        def capture() -> StateContents:
            if len(set(steps)) > 1:
                raise RuntimeError(
                    f"cannot save: the ranks have taken from {min(steps)} to {max(steps)} steps; "
                    "save after the same step on each, from the thread that trains"
                )
            description = Description.of(slots, with_state, self.param_groups, self.skipped_steps)
            return StateContents(description, slots, self._holder)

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
            source.layout.adopt()
            loading.load(source, self._slots(), self._holder, peers, self._process_group)
            for group, merged in zip(self.param_groups, source.groups, strict=True):
                group.update(merged)
            if isinstance(source, FileSource):
                self.skipped_steps = source.description.skipped_steps
            if rest is not None:
                peers.agree(rest)
        for after in self._optimizer_load_state_dict_post_hooks.values():
            after(self)
