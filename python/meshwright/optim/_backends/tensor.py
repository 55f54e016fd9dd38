"""The back end that runs on any device, through batched PyTorch operations."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from meshwright import _running
from meshwright.optim._backends import newton_schulz
from meshwright.optim._backends.interface import (
    EXP_AVG,
    EXP_AVG_SQ,
    MOMENTUM,
    AdamWPart,
    MuonPart,
    Part,
    Unit,
    travel_dtype,
)
from meshwright.optim._backends.muon_phases import step_in_stages
from meshwright.optim._step.settings import MuonSettings


class TensorBackend:
    """Never reads a value back from the device."""

    def finite(self, parts: Sequence[Part[Any]]) -> list[torch.Tensor]:
        alike = defaultdict(list)
        for part in parts:
            for gradient in part.gradients:
                if gradient.numel() > 0:
                    alike[gradient.device, gradient.dtype].append(gradient)
        return [
            torch.stack(_extremes(gradients)).to(travel_dtype(device)).isfinite().all()
            for (device, _), gradients in alike.items()
        ]

    def update(self, units: Sequence[Unit]) -> None:
        for unit in units:
            if isinstance(unit[0].settings, MuonSettings):
                step_in_stages(self, unit)
            else:
                for part in unit:
                    _adamw(part)

    def advance(self, part: MuonPart) -> list[torch.Tensor]:
        options, momenta = part.settings.options, part.state(MOMENTUM)
        gradients = [gradient.to(momenta[0].dtype) for gradient in part.gradients]
        torch._foreach_lerp_(momenta, gradients, 1 - options.momentum)
        if not options.nesterov:
            return momenta
        return list(torch._foreach_lerp(gradients, momenta, options.momentum))

    def orthogonalize(
        self, directions: Sequence[torch.Tensor], options: Sequence[_running.MuonOptions]
    ) -> list[torch.Tensor]:
        return newton_schulz.orthogonalize(directions, options)

    def apply(self, part: MuonPart, updates: Sequence[torch.Tensor]) -> None:
        options = part.settings.options
        values = _decayed_weights(part, options.lr * options.weight_decay)
        updates = [update.to(values[0].dtype) for update in updates]
        if len(set(part.lr_ratios)) == 1:
            torch._foreach_add_(values, updates, alpha=-options.lr * part.lr_ratios[0])
        else:
            for value, update, ratio in zip(values, updates, part.lr_ratios, strict=True):
                value.add_(update, alpha=-options.lr * ratio)
        _store(part.weights, values)


def _extremes(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """Scalars that are all finite just if every element is. A sum might overflow."""
    if tensors[0].device.type == "cpu":  # Its infinity norm is not vectorised.
        return [extreme for tensor in tensors for extreme in torch.aminmax(tensor)]
    return list(torch._foreach_norm(tensors, math.inf))


def _at_least_fp32(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def _decayed_weights(part: Part[Any], decay: float) -> list[torch.Tensor]:
    """The masters, or else the weights in at least fp32, so that a step rounds only once."""
    values = part.masters()
    for master, weight in zip(values, part.weights, strict=False):
        # A weight that its master no longer rounds to has been written by someone else.
        torch.where(master.to(weight.dtype) == weight, master, weight, out=master)
    values = values or [_at_least_fp32(weight) for weight in part.weights]
    if decay != 0:
        torch._foreach_mul_(values, [1 - decay * ratio for ratio in part.lr_ratios])
    return values


def _store(targets: list[torch.Tensor], values: list[torch.Tensor]) -> None:
    if targets[0] is not values[0]:
        torch._foreach_copy_(targets, values)


def _adamw(part: AdamWPart) -> None:
    options, steps = part.settings, [taken + 1 for taken in part.count_step()]
    means = [_at_least_fp32(mean) for mean in part.state(EXP_AVG)]
    squares = [_at_least_fp32(square) for square in part.state(EXP_AVG_SQ)]
    gradients = [gradient.to(means[0].dtype) for gradient in part.gradients]
    torch._foreach_lerp_(means, gradients, 1 - options.beta1)
    torch._foreach_mul_(squares, options.beta2)
    torch._foreach_addcmul_(squares, gradients, gradients, 1 - options.beta2)
    _store(part.state(EXP_AVG), means)
    _store(part.state(EXP_AVG_SQ), squares)

    divisors = torch._foreach_sqrt(squares)
    torch._foreach_div_(divisors, [math.sqrt(1 - options.beta2**step) for step in steps])
    torch._foreach_add_(divisors, options.eps)
    rates = [
        -options.lr * ratio / (1 - options.beta1**step)
        for ratio, step in zip(part.lr_ratios, steps, strict=True)
    ]
    values = _decayed_weights(part, options.lr * options.weight_decay)
    torch._foreach_addcdiv_(values, means, divisors, rates)
    _store(part.weights, values)
