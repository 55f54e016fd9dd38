"""The capturable step of the tensor back end, as torch.compile sees it.

Dynamo cannot follow calls into C++, where a step is planned. So the plan is made while compiling,
as a constant, and the step enters the graph as one call that AOTAutograd then traces through.
"""

import dataclasses
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from meshwright.optim._step import capture, execution, finite_vote
from meshwright.optim._step.unit_plan import Work

if TYPE_CHECKING:
    from meshwright.optim._step.batched_optimizer import BatchedOptimizer


class _Plan(NamedTuple):
    work: list[Work]  # Its parts hold no tensors.
    places: list[list[list[int]]]  # Of each part's parameters, among those that have gradients.
    batch: bool


# Before that Dynamo cannot trace guard_scalar, and so could not notice a changed option.
_GUARDS_OPTIONS = torch.__version__ >= "2.8"
_OPTIMIZERS: "WeakValueDictionary[str, BatchedOptimizer]" = WeakValueDictionary()
_PLANS: "WeakKeyDictionary[BatchedOptimizer, list[_Plan]]" = WeakKeyDictionary()


def register(optimizer: "BatchedOptimizer") -> str:
    """A key for `optimizer`, since only plain values can be passed to a constant function."""
    key = uuid.uuid4().hex
    _OPTIMIZERS[key] = optimizer
    return key


def step(optimizer: "BatchedOptimizer") -> bool:
    """False, with nothing done, if this optimizer's step cannot be part of a graph."""
    groups, key = optimizer.param_groups, optimizer._trace_key
    if not _is_traceable(key):
        return False
    params = [param for group in groups for param in group["params"] if param.grad is not None]
    # Reading the options makes Dynamo compile again when one of them changes.
    for group in groups:
        for name in group:
            if name not in ("params", "param_names"):
                _guard(group[name])
    number = _make_plan(key)
    if params:
        states = [optimizer._holder.states[param] for param in params]
        _run_plan(
            key,
            number,
            params,
            [param.grad for param in params],
            [[state[name] for name in sorted(state)] for state in states],
            [sorted(state) for state in states],
            [group["lr"] if isinstance(group["lr"], torch.Tensor) else None for group in groups],
            optimizer._skipped_on_device,
        )
    return True


def _guard(value: Any) -> None:
    if isinstance(value, (list, tuple)):
        for item in value:
            _guard(item)
    elif isinstance(value, (bool, int, float)):
        _constant(guard_scalar(value))
    elif value is None or isinstance(value, str):
        _constant(value)
    elif callable(value):
        _constant(id(value))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _constant(value: Any) -> bool:
    return True


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_traceable(key: str) -> bool:
    optimizer = _OPTIMIZERS[key]
    schedule = optimizer._schedule
    if not schedule.backends.capturable:
        return False
    if not _GUARDS_OPTIONS:
        _refuse_full_graph()
        return False
    work, _ = optimizer._planned_work()
    return not schedule.voters and all(u.kind.backend is schedule.backends.tensor for u, _ in work)


def _refuse_full_graph() -> None:
    """Dynamo's own refusal would not say that the cause is its release."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    if InstructionTranslator.current_tx().one_graph:
        raise RuntimeError(
            f"compiling a step as one graph needs PyTorch 2.8 or later, but this is "
            f"{torch.__version__}; upgrade it, or leave out fullgraph=True"
        )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _make_plan(key: str) -> int:
    """Also makes the state, which the graph takes as its inputs."""
    optimizer = _OPTIMIZERS[key]
    work, batch = optimizer._planned_work()
    params = [p for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
    place_of = {id(param): place for place, param in enumerate(params)}
    parts = [part for each in work for part in each.parts]
    optimizer._is_stepped_by_a_graph = True
    with optimizer._stepping():
        chunks = optimizer._stream([part.params for part in parts])
        for part, states in zip(parts, [s for each in chunks for s in each.states], strict=True):
            taken = optimizer._skip_counter(params[0].device)
            capture.move_counts(dataclasses.replace(part, states=states, taken=taken))
    places = [[[place_of[id(p)] for p in part.params] for part in each.parts] for each in work]
    for part in parts:
        part.params = part.weights = part.gradients = []
    plans = _PLANS.setdefault(optimizer, [])
    plans.append(_Plan(work, places, batch))
    return len(plans) - 1


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _run_plan(
    key: str,
    number: int,
    params: Sequence[torch.Tensor],
    gradients: Sequence[torch.Tensor],
    states: Sequence[Sequence[torch.Tensor]],
    names: Sequence[Sequence[str]],
    lrs: Sequence[torch.Tensor | None],
    skipped: torch.Tensor,
) -> torch.Tensor:
    plan = _PLANS[_OPTIMIZERS[key]][number]
    work = []
    for (unit, parts), places in zip(plan.work, plan.places, strict=True):
        filled = [
            dataclasses.replace(
                part,
                params=[params[i] for i in own],
                weights=[params[i] for i in own],
                gradients=[gradients[i] for i in own],
                states=[dict(zip(names[i], states[i], strict=True)) for i in own],
            )
            for part, own in zip(parts, places, strict=True)
        ]
        work.append(Work(unit, filled))
    taken = finite_vote.all_finite_on_device(execution.scan(work), params[0].device, [])
    capture.hand_over_scalars(work, lrs, taken)
    execution.run(work, plan.batch, overlaps=False)
    return skipped.add_(~taken)
