"""The optimizer beneath Muon and AdamW: it holds their state, and hands it out for a step."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.distributed import ProcessGroup
from torch.optim.optimizer import ParamsT

from meshwright import _running
from meshwright.optim._checkpoint import files, loading, state_dicts
from meshwright.optim._checkpoint.description import Description
from meshwright.optim._checkpoint.peers import Peers
from meshwright.optim._state.holder import StateHolder
from meshwright.optim._state.masters import refresh_master
from meshwright.optim._state.spec import Chunk, Keeps, Slot, StateSpec
from meshwright.optim._state.swap import SwapTarget


class StatefulOptimizer(torch.optim.Optimizer):
    """Creates, swaps, saves and loads the state that a subclass describes and updates."""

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
        self._holder = StateHolder(swap, swap_times)
        self._closed = False
        super().__init__(params, defaults)

    @property
    def state(self) -> defaultdict[torch.Tensor, Any]:
        """The state of each parameter. Under swap its tensors are the mirrors."""
        # Made on sight, or torch.distributed.checkpoint would make it by a step, which counts.
        if not self._holder.states and not self._closed:
            self._create_state()
        return self._holder.states

    @state.setter
    def state(self, states: defaultdict[torch.Tensor, Any]) -> None:
        is_usable = isinstance(states, defaultdict)
        self._holder.states = states if is_usable else defaultdict(dict, states)

    def state_dict(self) -> dict[str, Any]:
        """As in torch.optim, but without callbacks. Under swap its tensors are the mirrors.

        Of a sharded optimizer, it holds this rank's part.
        """
        for before in self._optimizer_state_dict_pre_hooks.values():
            before(self)
        self._create_state()
        slots, states = self._slots(), self._holder.states
        for slot in slots:
            if slot.spec.master:
                with self._holder.resident(slot.param, to_write=False):
                    refresh_master(slot.param, states.get(slot.param, {}))
        packed = state_dicts.pack(slots, states, self.param_groups)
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
        self._load(
            lambda: state_dicts.StateDictSource(saved, slots, self.param_groups),
            self._peers() if has_owners else Peers([]),
        )

    def save_state_dict_to_file(
        self, path: str | os.PathLike[str], *, process_group: ProcessGroup | None = None
    ) -> None:
        """Saves state, masters and options as safetensors, with checksums.

        `path` holds what it did before until the whole checkpoint is on the disk. For a sharded
        optimizer it is a folder, and every rank must call this. `process_group` joins optimizers
        of other parameters, such as pipeline stages, in the one checkpoint.
        """
        path = Path(path)
        slots, states, sharing = self._slots(), self._holder.states, self._peers()
        committee = files.Committee(sharing, process_group)
        committee.peers.agree(self._create_state)
        # Only its owner can tell whether a frozen parameter has state.
        frozen = [s.number for s in slots if not s.param.requires_grad and states.get(s.param)]
        with_state = {slot.number for slot in slots if slot.param.requires_grad}
        with_state.update(*sharing.gather(frozen).values())
        description = Description.of(slots, with_state, self.param_groups, self.skipped_steps)

        def write(file: Path) -> str:
            return files.write_file(file, description, slots, self._holder)

        if committee.peers.groups or _running.is_checkpoint_folder(path):
            files.write_folder(path, committee, write)
        else:
            write(path)

    def load_state_dict_from_file(
        self, path: str | os.PathLike[str], *, process_group: ProcessGroup | None = None
    ) -> None:
        """Loads a checkpoint from any number of ranks, and writes its masters into the weights.

        One that is damaged or does not fit is a ValueError, and changes nothing on any rank.
        `process_group` is as for the save.
        """
        slots = self._slots()
        committee = files.Committee(self._peers(), process_group)
        source = self._load(
            lambda: files.FileSource(Path(path), committee, slots, self.param_groups),
            committee.peers,
        )
        self.skipped_steps = source.description.skipped_steps

    def close(self) -> None:
        """Frees the state and removes the swap files. Tensors that you still hold stay valid."""
        self._closed = True
        self._holder.close()

    def __getstate__(self) -> dict[str, Any]:
        names = "skipped_steps", "_process_group", "_swap_options", "_closed"
        return {**super().__getstate__(), **{name: getattr(self, name) for name in names}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({key: value for key, value in state.items() if key != "state"})
        if "_holder" not in vars(self):
            self._holder = StateHolder(*self._swap_options)
        if "state" in state:
            self.state = state["state"]

    def _describe_state(self, param: torch.Tensor, group: dict[str, Any]) -> StateSpec:
        """Asked once a parameter, on every rank, when any state is first needed."""
        raise NotImplementedError

    def _check_group(self, group: dict[str, Any]) -> None:
        """Raises ValueError for options that a step could not follow."""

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

    def _load(
        self, open_source: Callable[[], loading.AnySource], peers: Peers
    ) -> loading.AnySource:
        def open_checked() -> loading.AnySource:
            source = open_source()
            for group in source.groups:
                self._check_group(group)
            return source

        source = peers.on_all(open_checked)
        loading.load(source, self._slots(), self._holder, peers, self._process_group)
        for group, merged in zip(self.param_groups, source.groups, strict=True):
            group.update(merged)
        for after in self._optimizer_load_state_dict_post_hooks.values():
            after(self)
        return source
