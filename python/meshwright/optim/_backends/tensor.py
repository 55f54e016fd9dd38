"""The back end that runs on any device, through batched PyTorch operations.

No operation is called for each tensor. Lists go to the foreach operations, and where those have no
form, or would fall back to a loop because types differ, tensors are joined into one.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch

from meshwright import _running
from meshwright.optim._backends import muon_phases, newton_schulz
from meshwright.optim._backends.interface import AdamWPart, MuonPart, Part, Unit, travel_dtype
from meshwright.optim._backends.joined import cut, join, joinable, joined_copy
from meshwright.optim._backends.precise import decay_cautiously, precise_weights, rate_of
from meshwright.optim._state.spec import EXP_AVG, EXP_AVG_SQ, MAX_EXP_AVG_SQ, MOMENTUM
from meshwright.optim._step.settings import AdamWVariant, MuonSettings, uses_amsgrad

if TYPE_CHECKING:
    from meshwright.optim._sharding.matrix_exchange import Exchange


class TensorBackend:
    """Never reads a value back from the device."""

    def finite(self, parts: Sequence[Part[Any]]) -> list[torch.Tensor]:
        alike = defaultdict(list)
        for part in parts:
            for gradient in part.gradients:
                if gradient.numel() > 0:
                    alike[gradient.device, gradient.dtype].append(gradient)
        return [torch.stack(_extremes(each)).abs().amax() < math.inf for each in alike.values()]

    def update(self, units: Sequence[Unit]) -> None:
        for unit in units:
            if isinstance(unit[0].settings, MuonSettings):
                _muon([part.select(indices) for part in unit for indices in joinable(part)])
            else:
                for part in unit:
                    _adamw(part)

    def update_shards(self, unit: Sequence[MuonPart], exchange: "Exchange") -> Iterator[None]:
        wire = travel_dtype(unit[0].weights[0].device)
        return muon_phases.step_across_ranks(self, unit, exchange, wire)

    def advance(self, part: MuonPart) -> list[torch.Tensor]:
        directions: dict[int, torch.Tensor] = {}
        for indices in joinable(part):
            directions.update(zip(indices, _advance(part.select(indices))[1], strict=True))
        return [directions[index] for index in range(len(directions))]

    def orthogonalize(
        self, directions: Sequence[torch.Tensor], options: Sequence[_running.MuonOptions]
    ) -> list[torch.Tensor]:
        return newton_schulz.orthogonalize(directions, options)

    def apply(self, part: MuonPart, updates: Sequence[torch.Tensor]) -> None:
        for indices in joinable(part):
            _apply(part.select(indices), join([updates[index] for index in indices]))


def _extremes(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """Scalars that are all finite just if every element is. A sum might overflow."""
    if tensors[0].device.type == "cpu":  # Its infinity norm is not vectorised.
        return [extreme for tensor in tensors for extreme in torch.aminmax(tensor)]
    return list(torch._foreach_norm(tensors, math.inf))


def _muon(parts: Sequence[MuonPart]) -> None:
    """Each part's parameters have one shape, so its directions are made as one stack."""
    directions = [_advance(part)[0] for part in parts]
    options = [part.settings.options for part in parts]
    shapes = [each.stack(part.weights[0].shape) for part, each in zip(parts, options, strict=True)]
    stacks = [
        direction.view(len(part.weights) * count, rows, columns)
        for part, direction, (count, rows, columns) in zip(parts, directions, shapes, strict=True)
    ]
    updates = newton_schulz.orthogonalize_stacks(stacks, options)
    for part, direction, update in zip(parts, directions, updates, strict=True):
        _apply(part, update.reshape(direction.shape))


def _advance(part: MuonPart) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """The directions, joined and one by one."""
    options, momenta = part.settings.options, part.state(MOMENTUM)
    joined, directions = joined_copy(part.gradients, momenta[0].dtype)
    _blend(momenta, joined, directions, options.momentum, part.taken)
    if options.nesterov:
        torch._foreach_lerp_(directions, momenta, options.momentum)
    else:
        torch._foreach_copy_(directions, momenta)
    return joined, directions


def _blend(
    means: list[torch.Tensor],
    joined: torch.Tensor,
    gradients: list[torch.Tensor],
    keep: float,
    taken: torch.Tensor | None,
) -> None:
    if taken is not None:  # A mean that moves towards itself stays as it is, to the bit.
        joined.copy_(torch.where(taken, joined, join(means)))
    torch._foreach_lerp_(means, gradients, 1 - keep)


def _apply(part: MuonPart, update: torch.Tensor) -> None:
    options = part.settings.options
    rate = rate_of(part, options.lr)
    if _steps_in_place(part):
        _decay(part.weights, rate, options.weight_decay)
        updates = cut(update.to(part.weights[0].dtype), part.weights)
        torch._foreach_add_(part.weights, updates, alpha=-float(rate))
        return
    with precise_weights(part) as (joined, _):
        _decay([joined], rate, options.weight_decay)
        if isinstance(rate, torch.Tensor):
            joined.addcmul_(update, rate, value=-1)
        else:
            joined.add_(update, alpha=-rate)


def _decay(values: list[torch.Tensor], rate: float | torch.Tensor, weight_decay: float) -> None:
    if weight_decay != 0:
        torch._foreach_mul_(values, 1 - rate * weight_decay)


def _steps_in_place(part: Part[Any]) -> bool:
    return part.weights[0].element_size() >= 4 and part.taken is None


@contextmanager
def _in_fp32(tensors: list[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
    if tensors[0].element_size() >= 4:
        yield tensors
    else:
        _, values = joined_copy(tensors, torch.float32)
        yield values
        torch._foreach_copy_(tensors, values)


def _adamw(whole: AdamWPart) -> None:
    options = whole.settings
    # m / (sqrt(v) / root + eps) / first is m / (sqrt(v) + eps root) times root / first.
    if whole.taken is None:
        pairs = whole.corrections()
        offsets: Sequence[Any] = [options.eps * root for _, root in pairs]
        gains: Sequence[Any] = [root / first for first, root in pairs]
    else:
        firsts, roots = whole.corrections_on_device()
        offsets, gains = (options.eps * roots).unbind(), (roots / firsts).unbind()
    for indices in joinable(whole):
        part = whole.select(indices)
        with _in_fp32(part.state(EXP_AVG)) as means, _in_fp32(part.state(EXP_AVG_SQ)) as squares:
            _advance_moments(part, means, squares)
            divisors = _roots(part, squares)
        torch._foreach_add_(divisors, [offsets[index] for index in indices])
        own_gains = [gains[index] for index in indices]
        if _steps_in_place(part):
            _descend(part, part.weights, means, divisors, own_gains)
        else:
            with precise_weights(part) as (_, values):
                _descend(part, values, means, divisors, own_gains)


def _roots(part: AdamWPart, squares: list[torch.Tensor]) -> list[torch.Tensor]:
    """Of the second moments or, with amsgrad, of the largest that they have been."""
    if not uses_amsgrad(part.settings):
        return list(torch._foreach_sqrt(squares))
    with _in_fp32(part.state(MAX_EXP_AVG_SQ)) as maxima:
        torch._foreach_maximum_(maxima, squares)
        return list(torch._foreach_sqrt(maxima))


def _advance_moments(
    part: AdamWPart, means: list[torch.Tensor], squares: list[torch.Tensor]
) -> None:
    options, gradients, taken = part.settings, part.gradients, part.taken
    joined = gradients[0]  # Unused without `taken`.
    ascends = isinstance(options, AdamWVariant) and options.maximize
    if ascends or taken is not None or any(each.dtype != means[0].dtype for each in gradients):
        joined, gradients = joined_copy(gradients, means[0].dtype)
    if ascends:
        joined.neg_()
    if taken is None:
        torch._foreach_mul_(squares, options.beta2)
    else:
        joined.masked_fill_(~taken, 0)
        torch._foreach_mul_(squares, torch.where(taken, joined.new_full((), options.beta2), 1))
    torch._foreach_addcmul_(squares, gradients, gradients, 1 - options.beta2)
    _blend(means, joined, gradients, options.beta1, taken)


def _descend(
    part: AdamWPart,
    values: list[torch.Tensor],
    means: list[torch.Tensor],
    divisors: list[torch.Tensor],
    gains: list[Any],
) -> None:
    rate = rate_of(part, part.settings.lr)
    if isinstance(part.settings, AdamWVariant) and part.settings.cautious:
        for value, mean in zip(values, means, strict=True):
            decay_cautiously(value, mean, rate * part.settings.weight_decay)
    else:
        _decay(values, rate, part.settings.weight_decay)
    if part.taken is None:
        torch._foreach_addcdiv_(values, means, divisors, [-rate * gain for gain in gains])
    else:  # addcdiv takes its factors from the host only.
        torch._foreach_div_(divisors, torch._foreach_mul(gains, -rate))
        torch._foreach_addcdiv_(values, means, divisors)
