"""Runs each part of a step as launches over tables of addresses."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, cast

import torch

from meshwright import _running, _triton
from meshwright.optim._backends import muon_phases
from meshwright.optim._backends.interface import AdamWPart, MuonPart, Part, Unit
from meshwright.optim._backends.tensor import TensorBackend
from meshwright.optim._backends.triton import flat_kernels, records
from meshwright.optim._backends.triton.iteration import iterate
from meshwright.optim._backends.triton.matrices import (
    PASS_OPTIONS,
    Batch,
    Operands,
    Rule,
    Stack,
    batches_of,
    stacks_in,
)
from meshwright.optim._backends.triton.tables import Operand, Uploads
from meshwright.optim._sharding.matrix_exchange import Exchange
from meshwright.optim._sharding.shard_indices import held_indices
from meshwright.optim._state.spec import EXP_AVG, EXP_AVG_SQ, MOMENTUM
from meshwright.optim._step.settings import MuonSettings

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

# A program's elements. AdamW holds five operands in registers, and the scan only one.
_SCAN_BLOCK, _ADAMW_BLOCK = 8192, 2048


class TritonBackend:
    """Never reads a value back from the device."""

    def __init__(self, capturable: bool = False) -> None:
        self._uploads = Uploads(capturable)
        # A callback takes and gives whole fp32 tensors, so there is no pass to fuse around it.
        self._tensor = TensorBackend()

    def finite(self, parts: Sequence[Part[Any]]) -> list[torch.Tensor]:
        self._uploads.start_step()
        alike: dict[tuple[torch.device, torch.dtype], list[torch.Tensor]] = defaultdict(list)
        for part in parts:
            alike[part.weights[0].device, part.gradients[0].dtype] += part.gradients
        return [self._scan(gradients) for gradients in alike.values()]

    def update(self, units: Sequence[Unit]) -> None:
        for unit in units:
            if isinstance(unit[0].settings, MuonSettings):
                stacks = [own for part in unit for own in _stacks_of(part)]
                self._run(_muon_operands(unit), stacks, unit[0].settings.options)
            else:
                for part in unit:
                    self._adamw(part)

    def update_shards(self, unit: Sequence[MuonPart], exchange: Exchange) -> Iterator[None]:
        if not unit[0].settings.in_stages:
            return self._update_shards(unit, exchange)
        return muon_phases.step_across_ranks(self, unit, exchange, torch.float32)

    def advance(self, part: MuonPart) -> list[torch.Tensor]:
        return self._tensor.advance(part)

    def orthogonalize(
        self, directions: Sequence[torch.Tensor], options: Sequence[_running.MuonOptions]
    ) -> list[torch.Tensor]:
        return self._orthogonalize(directions, options, is_scaled=False)

    def apply(self, part: MuonPart, updates: Sequence[torch.Tensor]) -> None:
        self._tensor.apply(part, updates)

    def _run(
        self,
        operands: Operands,
        stacks: Sequence[Sequence[Stack]],
        options: _running.MuonOptions,
        is_scaled: bool = False,
    ) -> None:
        with _triton.launching_on(operands.device):
            for rows, columns, members in batches_of(stacks, turns=True):
                batch = Batch(operands, (rows, columns), members, self._uploads, None, is_scaled)
                if not is_scaled:
                    batch.measure()
                x = batch.new_x()
                batch.advance(x)
                batch.apply(iterate(x, batch.norms, options, self._uploads))
        operands.write_back()

    def _orthogonalize(
        self,
        directions: Sequence[torch.Tensor],
        options: Sequence[_running.MuonOptions],
        is_scaled: bool,
    ) -> list[torch.Tensor]:
        """With `is_scaled`, the directions are X already, and the results lack their factors."""
        if not directions:
            return []
        dtype = torch.float16 if is_scaled else torch.float32
        updates = [direction.new_empty(direction.shape, dtype=dtype) for direction in directions]
        stacks = [stacks_in(d.shape, each) for d, each in zip(directions, options, strict=True)]
        if is_scaled:
            stacks = [[stack._replace(factor=1.0) for stack in own] for own in stacks]
        sources, targets = Operand(directions, directions), Operand(updates, updates)
        operands = Operands(updates[0].device, [Rule()] * len(updates), sources, targets)
        self._run(operands, stacks, options[0], is_scaled)
        return updates

    def _update_shards(self, unit: Sequence[MuonPart], exchange: Exchange) -> Iterator[None]:
        """The ranks agree on each matrix's scale, so the fp16 that travels is one process's X."""
        operands = _muon_operands(unit)
        weights = [weight for part in unit for weight in part.weights]
        options = [part.settings.options for part in unit for _ in part.params]
        params = [cast("DTensor", param) for part in unit for param in part.params]
        stacks, count = _numbered_stacks(params, options)
        *starts, size = accumulate((w.numel() + -w.numel() % 8 for w in weights), initial=0)
        batches = [
            Batch(operands, (rows, columns), members, self._uploads, starts)
            for rows, columns, members in batches_of(stacks, turns=False)
        ]
        peaks = weights[0].new_zeros(count, dtype=torch.int64)
        number, peak = records.NUMBER.value, records.PEAK.value
        with _triton.launching_on(operands.device):
            for batch in batches:
                batch.measure()
                peaks.index_copy_(0, batch.table[:, number], batch.table[:, peak])
        yield from exchange.take_largest(peaks)

        x = weights[0].new_empty(size, dtype=torch.float16)
        shards = [x[s : s + w.numel()].view(w.shape) for s, w in zip(starts, weights, strict=True)]
        with _triton.launching_on(operands.device):
            for batch in batches:
                batch.table[:, peak] = peaks[batch.table[:, number]]
                batch.advance(x)
        wholes = yield from exchange.assemble(shards, torch.float16)

        wholes = self._orthogonalize(wholes, [options[i] for i in exchange.owned], is_scaled=True)
        torch._foreach_copy_(shards, (yield from exchange.scatter(wholes, torch.float16)))

        with _triton.launching_on(operands.device):
            for batch in batches:
                batch.apply(x)
        operands.write_back()

    def _scan(self, gradients: list[torch.Tensor]) -> torch.Tensor:
        operand, device = Operand(gradients, gradients), gradients[0].device
        sizes, firsts, programs = _programs(gradients, _SCAN_BLOCK)
        fields = zip(operand.addresses, sizes, firsts, strict=True)
        table = self._uploads.table([records.SCAN.pack(a, 0, *rest) for a, *rest in fields], device)
        with _triton.launching_on(device):
            flat_kernels.scan[(programs,)](
                table, len(table), operand.type_name, _SCAN_BLOCK, **PASS_OPTIONS
            )
        return table[0, records.NOT_FINITE.value] == 0

    def _adamw(self, part: AdamWPart) -> None:
        options, like, device = part.settings, part.weights, part.weights[0].device
        roles = part.gradients, part.state(EXP_AVG), part.state(EXP_AVG_SQ), like
        gradients, means, squares, weights = (Operand(tensors, like) for tensors in roles)
        masters = Operand(part.masters(), like, torch.float32) if part.masters() else None
        on_host = part.corrections() if part.taken is None else [(1.0, 1.0)] * len(like)
        sizes, firsts, programs = _programs(like, _ADAMW_BLOCK)
        packed = [
            records.ADAMW.pack(
                *(gradients.addresses[i], means.addresses[i], weights.addresses[i]),
                masters.addresses[i] if masters else 0,
                *(*rule[:4], options.beta1, squares.addresses[i], options.beta2, options.eps),
                *(*on_host[i], sizes[i], firsts[i]),
            )
            for i, rule in enumerate(_rules(part, options.lr, options.weight_decay))
        ]
        table = self._uploads.table(packed, device)
        if part.taken is not None:
            first = records.CORRECTIONS.value
            table.view(torch.float64)[:, first : first + 2] = part.corrections_on_device().T
        types = [operand.type_name for operand in (gradients, means, squares, weights)]
        with _triton.launching_on(device):
            flat_kernels.adamw[(programs,)](
                table, len(table), *types, masters is not None, _ADAMW_BLOCK, **PASS_OPTIONS
            )
        for operand in filter(None, (means, squares, weights, masters)):
            operand.write_back()


def _programs(tensors: Sequence[torch.Tensor], block: int) -> tuple[list[int], list[int], int]:
    """Each tensor's size and first program, and the number of programs."""
    sizes = [tensor.numel() for tensor in tensors]
    *firsts, programs = accumulate((-(-size // block) for size in sizes), initial=0)
    return sizes, firsts, programs


def _rules(
    part: Part[Any], lr: float, weight_decay: float, keep: float = 0.0, nesterov: bool = False
) -> list[Rule]:
    scalars = [0 if scalar is None else scalar.data_ptr() for scalar in (part.lr, part.taken)]
    by_ratio = {
        ratio: Rule(scalars[0], scalars[1], lr * ratio, lr * ratio * weight_decay, keep, nesterov)
        for ratio in set(part.lr_ratios)
    }
    return [by_ratio[ratio] for ratio in part.lr_ratios]


def _muon_operands(unit: Sequence[MuonPart]) -> Operands:
    rules = []
    for part in unit:
        options = part.settings.options
        rules += _rules(part, options.lr, options.weight_decay, options.momentum, options.nesterov)
    weights = [weight for part in unit for weight in part.weights]
    masters = [master for part in unit for master in part.masters()]
    return Operands(
        weights[0].device,
        rules,
        Operand([gradient for part in unit for gradient in part.gradients], weights),
        Operand(weights, weights),
        Operand([momentum for part in unit for momentum in part.state(MOMENTUM)], weights),
        Operand(masters, weights, torch.float32) if masters else None,
    )


def _stacks_of(part: MuonPart) -> list[list[Stack]]:
    of_shape = functools.cache(lambda shape: stacks_in(shape, part.settings.options))
    return [of_shape(weight.shape) for weight in part.weights]


def _numbered_stacks(
    params: Sequence["DTensor"], options: Sequence[_running.MuonOptions]
) -> tuple[list[list[Stack]], int]:
    """This rank's shards, numbered through all the matrices of `params`, and the count of those."""
    stacks, count = [], 0
    for param, each in zip(params, options, strict=True):
        own = stacks_in(param.shape, each, held_indices(param))
        stacks.append([s._replace(numbers=[count + n for n in s.numbers]) for s in own])
        count += each.stack(param.shape)[0] * (len(each.split) or 1)
    return stacks, count
