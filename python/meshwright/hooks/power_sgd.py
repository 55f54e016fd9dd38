"""The PowerSGD hooks, which send two thin factors in place of each gradient matrix."""

import math
from collections.abc import Callable

import torch
from torch._C._distributed_c10d import GradBucket

from meshwright import _running
from meshwright._dtypes import at_least_fp32

from .allreduce import allreduce_hook
from .buckets import as_reals, runs_natively
from .exchange import Exchange
from .low_rank import Matrix, NativePhases, TensorPhases
from .power_sgd_memory import Batch, random_factor
from .power_sgd_state import PowerSGDState
from .queue import submit


def powerSGD_hook(state: PowerSGDState, bucket: GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Approximates each parameter's average gradient at low rank.

    A gradient is seen as a matrix of its first dimension by the rest. Those that would shrink too
    little, such as biases, and sparse ones are averaged exactly.
    """
    return _run(state, bucket, _add_each_parameter)


def batched_powerSGD_hook(
    state: PowerSGDState, bucket: GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Approximates the whole bucket at low rank, as one square matrix.

    It takes fewer operations than `powerSGD_hook`, and is far less exact.
    """
    return _run(state, bucket, _add_squares)


class _BucketStep:
    """One bucket's matrices, collected during the backward pass and then run by the queue."""

    def __init__(self, state: PowerSGDState, gradients: torch.Tensor) -> None:
        self.state = state
        self._like = gradients.new_empty(0, dtype=at_least_fp32(gradients.dtype))
        self._native = state.backend != "tensor" and runs_natively(gradients)
        if state.backend == "native" and not self._native:
            raise ValueError(
                f"the native back end cannot take {gradients.dtype} on {gradients.device}; "
                'use backend="auto"'
            )
        self._exact: list[torch.Tensor] = []
        self._parts: list[list[torch.Tensor]] = []
        self._memories: list[tuple[torch.Tensor | None, torch.Tensor, torch.Tensor]] = []
        self._sizes: list[tuple[int, int, int]] = []

    def add_exact(self, gradient: torch.Tensor) -> None:
        self._exact.append(gradient)
        self.state.total_numel_after_compression += gradient.numel()

    def add_matrix(
        self, batch: Batch, parts: list[torch.Tensor], rows: int, columns: int, rank: int
    ) -> None:
        """`parts` are the gradients of the batch, which fill the matrix but for its padding."""
        state, memory, like = self.state, self.state._memory, self._like
        error = memory.error(batch, (rows, columns), like) if state.use_error_feedback else None
        if state.warm_start:
            start, spare = memory.warm_start(batch, (rank, columns), like, state.random_seed)
        else:
            start = random_factor((rank, columns), like, state.random_seed, batch[0], state.iter)
            spare = start.clone()
        self._parts.append(parts)
        self._memories.append((error, start, spare))
        self._sizes.append((rows, columns, rank))
        state.total_numel_after_compression += (rows + columns) * rank

    def memories(self) -> list[torch.Tensor]:
        return [tensor for memory in self._memories for tensor in memory if tensor is not None]

    def run(self, exchange: Exchange) -> None:
        # The first round carries every P, and the gradients that are averaged exactly.
        p_sizes = [rows * rank for rows, _, rank in self._sizes]
        q_sizes = [columns * rank for _, columns, rank in self._sizes]
        first, first_parts = self._message(p_sizes + [exact.numel() for exact in self._exact])
        second, qs = self._message(q_sizes)
        ps, sent_whole = first_parts[: len(qs)], first_parts[len(qs) :]
        matrices = [self._matrix(index, ps[index], qs[index]) for index in range(len(qs))]
        phases = (
            NativePhases(matrices)
            if self._native
            else TensorPhases(matrices, self.state.batch_tensors_with_same_shape)
        )

        _copy_all(sent_whole, self._exact)
        phases.compute_p()
        _average(exchange, first)
        _copy_all(self._exact, sent_whole)
        phases.compute_q()
        _average(exchange, second)
        phases.decompress()
        for matrix, parts in zip(matrices, self._parts, strict=True):
            if matrix.gradient.data_ptr() != parts[0].data_ptr():
                _copy_all(parts, _places(matrix.gradient, parts))

    def _message(self, sizes: list[int]) -> tuple[torch.Tensor, list[torch.Tensor]]:
        message = self._like.new_empty(sum(sizes))
        return message, list(message.split_with_sizes(sizes))

    def _matrix(self, index: int, p: torch.Tensor, q: torch.Tensor) -> Matrix:
        rows, columns, rank = self._sizes[index]
        parts, (error, start, spare) = self._parts[index], self._memories[index]
        if parts[0].numel() == rows * columns and parts[0].dtype == self._like.dtype:
            gradient = parts[0].view(rows, columns)
        else:
            gradient = self._like.new_empty(rows, columns)
            _copy_all(_places(gradient, parts), parts)
            # The padding belongs to no parameter, so it has no error to keep.
            filled = sum(part.numel() for part in parts)
            for padded in (gradient,) if error is None else (gradient, error):
                padded.view(-1)[filled:].zero_()
        return Matrix(gradient, error, start, spare, p.view(rank, rows), q.view(rank, columns))


_Gradients = dict[int, torch.Tensor]
"""The flat gradient of each slot of the memory, in the bucket's order."""


def _run(
    state: PowerSGDState,
    bucket: GradBucket,
    add: Callable[[_BucketStep, _Gradients, list[torch.Tensor]], None],
) -> torch.futures.Future[torch.Tensor]:
    if not isinstance(state, PowerSGDState):
        kind = f"{type(state).__module__}.{type(state).__name__}"
        raise TypeError(f"this hook's state is a {kind}; pass a meshwright.hooks.PowerSGDState")
    group, gradients, parameters = state._checked_group(), bucket.buffer(), bucket.parameters()
    # Also in the steps before compression: only the first step's order recurs after a resume.
    slots = [state._memory.slot_of(parameter) for parameter in parameters]
    if state.iter < state.start_powerSGD_iter or gradients.is_sparse:
        done = allreduce_hook(group, bucket)
    else:
        reals = as_reals(gradients)
        step = _BucketStep(state, reals)
        views = reals.split_with_sizes([state._memory.size_of(slot) for slot in slots])
        add(step, dict(zip(slots, views, strict=True)), parameters)
        state.total_numel_before_compression += reals.numel()
        done = submit(group, gradients, step.run, step.memories())
    state.maybe_increase_iter(bucket)
    return done


def _add_each_parameter(
    step: _BucketStep, gradients: _Gradients, parameters: list[torch.Tensor]
) -> None:
    wanted, least_rate = step.state.matrix_approximation_rank, step.state.min_compression_rate
    for (slot, gradient), parameter in zip(gradients.items(), parameters, strict=True):
        rows = max(parameter.shape[0], 1) if parameter.dim() else 1
        columns = gradient.numel() // rows
        if rank := _running.power_sgd_rank(rows, columns, wanted, least_rate):
            step.add_matrix((slot,), [gradient], rows, columns, rank)
        else:
            step.add_exact(gradient)


def _add_squares(step: _BucketStep, gradients: _Gradients, _: list[torch.Tensor]) -> None:
    # A new DDP starts with one bucket. Keeping the earlier squares within it makes a resume exact.
    slots = [slot for slot, gradient in gradients.items() if gradient.numel()]
    for batch in step.state._memory.batches_among(slots):
        parts = [gradients[slot] for slot in batch]
        side = math.isqrt(sum(part.numel() for part in parts) - 1) + 1
        step.add_matrix(batch, parts, side, side, min(step.state.matrix_approximation_rank, side))


def _average(exchange: Exchange, message: torch.Tensor) -> None:
    if message.numel():
        exchange.all_reduce(message.div_(exchange.size))


def _places(matrix: torch.Tensor, parts: list[torch.Tensor]) -> list[torch.Tensor]:
    sizes = [part.numel() for part in parts]
    return list(matrix.view(-1)[: sum(sizes)].split_with_sizes(sizes))


def _copy_all(targets: list[torch.Tensor], sources: list[torch.Tensor]) -> None:
    if targets:
        torch._foreach_copy_(targets, sources)
