"""What a user or a subclass has added to optimizer.state, on its way through a file."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from meshwright import _running
from meshwright._dtypes import dtype_name, dtype_named
from meshwright.optim._checkpoint.group_options import decode_value, encode_value
from meshwright.optim._checkpoint.peers import Peers
from meshwright.optim._checkpoint.saved_pieces import is_first_replica, local_runs, place_like
from meshwright.optim._sharding.local_tensors import is_dtensor, local_part
from meshwright.optim._state.spec import Keeps, Slot


class Extra(NamedTuple):
    """Its fields are JSON values."""

    param: int | None  # None for a key of optimizer.state that is no parameter.
    key: Any
    value: Any = None
    # A tensor has these in place of a value.
    dtype: str | None = None
    shape: Sequence[int] = ()
    cut: str | None = None  # "DTensor" or "local", if it is sharded as its parameter is.
    rank: int | None = None  # In the process group, if each rank has a parameter of its own.
    owner_only: bool = False

    def info(self, index: int, slots: Sequence[Slot]) -> _running.TensorInfo:
        runs = local_runs(slots[self.param].param) if self.cut and self.param is not None else []
        return _running.TensorInfo(f"extra.{index}", str(self.dtype), list(self.shape), runs)

    def is_for(self, slots: Sequence[Slot]) -> bool:
        """Whether this rank loads it."""
        if self.param is None:
            return True
        spec = slots[self.param].spec
        is_own = self.rank is None or (spec.own_copy is not None and spec.own_copy[0] == self.rank)
        return is_own and not (self.owner_only and spec.keeps is Keeps.NOTHING)

    def restored(self, slots: Sequence[Slot], read: Callable[[torch.Tensor], None]) -> Any:
        if self.dtype is None:
            return decode_value(self.value)
        param = torch.empty(0) if self.param is None else slots[self.param].param
        shape = local_part(param).shape if self.cut else self.shape
        tensor = torch.empty(shape, dtype=dtype_named(self.dtype), device="cpu")
        read(tensor)
        tensor = tensor.to(param.device)
        return place_like(tensor, param) if self.cut == "DTensor" else tensor


def added_to(entry: Mapping[str, Any], slot: Slot) -> dict[str, Any]:
    own = slot.spec.all_dtypes()
    return {key: value for key, value in entry.items() if key not in own}


def apart_from_parameters(states: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in states.items() if not isinstance(key, torch.Tensor)}


def collect(
    slots: Sequence[Slot], states: Mapping[Any, Any], sharing: Peers
) -> tuple[list[Extra], dict[int, torch.Tensor]]:
    """The extras of all ranks, and by their places the tensors that this rank writes.

    Of ranks that hold the same extra, the parameter's owner speaks for all, or else the first.
    """
    own = {_name(extra): (extra, value) for extra, value in _described(slots, states)}
    reports = sharing.gather([extra for extra, _ in own.values()])
    chosen: dict[str, tuple[Extra, int]] = {}
    for rank, extra in ((rank, extra) for rank, report in reports.items() for extra in report):
        known, writer = chosen.setdefault(_name(extra), (extra, rank))
        if known.owner_only != extra.owner_only:
            known, writer = (extra, rank) if extra.owner_only else (known, writer)
            chosen[_name(extra)] = known._replace(owner_only=False), writer
    tensors = {}
    for index, (name, (extra, writer)) in enumerate(chosen.items()):
        writes = writer == sharing.rank
        if extra.cut and extra.param is not None and name in own:
            slot = slots[extra.param]
            writes = slot.spec.keeps is not Keeps.NOTHING and is_first_replica(slot.param)
        if writes and extra.dtype is not None:
            tensors[index] = local_part(own[name][1])
    return [extra for extra, _ in chosen.values()], tensors


def _name(extra: Extra) -> str:
    return repr((extra.param, extra.key, extra.rank))


def _described(slots: Sequence[Slot], states: Mapping[Any, Any]) -> Iterator[tuple[Extra, Any]]:
    entries: list[tuple[Slot | None, dict[Any, Any]]] = [(None, apart_from_parameters(states))]
    entries += [(slot, added_to(states.get(slot.param, {}), slot)) for slot in slots]
    for slot, entry in entries:
        for key, value in entry.items():
            try:
                yield _describe(slot, key, value), value
            except TypeError as error:
                warnings.warn(
                    f"the checkpoint leaves out {key!r} in the state of {slot or 'the optimizer'}: "
                    f"{error}; set it again when you resume",
                    stacklevel=1,
                )


def _describe(slot: Slot | None, key: Any, value: Any) -> Extra:
    extra = Extra(None, encode_value(key))
    if slot is not None:
        rank = slot.spec.own_copy[0] if slot.spec.own_copy else None
        extra = extra._replace(
            param=slot.number, rank=rank, owner_only=slot.spec.keeps is Keeps.OWNED
        )
    if not isinstance(value, torch.Tensor):
        return extra._replace(value=encode_value(value))
    if value.layout is not torch.strided or value.is_complex():
        raise TypeError("it holds only dense tensors of real numbers")
    extra = extra._replace(dtype=dtype_name(value.dtype), shape=list(value.shape))
    if slot is not None and is_dtensor(param := slot.param):
        if is_dtensor(value) and (value.shape, value.placements) == (param.shape, param.placements):
            return extra._replace(cut="DTensor")
        if not is_dtensor(value) and value.shape == local_part(param).shape:
            return extra._replace(cut="local", shape=list(param.shape))
    if is_dtensor(value):
        raise TypeError("it holds a DTensor only if that is sharded as its parameter is")
    return extra
