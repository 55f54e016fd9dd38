"""Hooks that send 16 bits an element and add in fp32."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket

from meshwright import _running

from .allreduce import allreduce_hook
from .buckets import as_reals, size_in_bucket
from .exchange import Exchange, group_or_world
from .packers import Packer, packer_for
from .queue import submit


def fp16_compress_hook(
    process_group: dist.ProcessGroup | None, bucket: GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Averages the bucket over `process_group` (None: all ranks), sending scaled float16.

    No finite gradient overflows. An element's error is under 2^-9 of the largest magnitude in its
    block: up to 256 neighbours from the same parameter. Inf and NaN arrive on every rank.
    """
    return _compress(process_group, bucket, torch.float16)


def bf16_compress_hook(
    process_group: dist.ProcessGroup | None, bucket: GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Like `fp16_compress_hook`, but sends bfloat16, whose error is 8 times as large."""
    return _compress(process_group, bucket, torch.bfloat16)


# Under PyTorch's name, DDP refuses the hook on gloo.
bf16_compress_hook.__name__ = "meshwright_bf16_compress_hook"


def _compress(
    process_group: dist.ProcessGroup | None,
    bucket: GradBucket | tuple[torch.Tensor, torch.Tensor],
    wire: torch.dtype,
) -> torch.futures.Future[torch.Tensor]:
    group = group_or_world(process_group)
    if isinstance(bucket, tuple):
        # DDP's Python reducer passes (gradient, parameter), and does not wait for the future.
        gradient = bucket[0].detach()
        done = _average(group, gradient.contiguous().view(-1), [size_in_bucket(gradient)], wire)
        gradient.copy_(done.wait().view_as(gradient))
        return done
    if bucket.buffer().is_sparse:
        return allreduce_hook(group, bucket)
    sizes = [size_in_bucket(parameter) for parameter in bucket.parameters()]
    return _average(group, bucket.buffer(), sizes, wire)


def _average(
    group: dist.ProcessGroup, gradients: torch.Tensor, sizes: list[int], wire: torch.dtype
) -> torch.futures.Future[torch.Tensor]:
    layout, reals = _running.BlockLayout(sizes), as_reals(gradients)
    packer = packer_for(reals, layout, wire)
    pieces = _pieces(layout, reals, group.size()) if group.size() > 1 else []
    start = _start_swap if _running.swaps_whole_messages(group.size()) else _start_scatter

    def job(exchange: Exchange) -> None:
        # One piece travels while the one before is unpacked and the one after is packed.
        in_flight: list[Callable[[], None]] = []
        for first_block, blocks in pieces:
            in_flight.append(start(exchange, packer, first_block, blocks, gradients.device))
            if len(in_flight) > 1:
                in_flight.pop(0)()
        for finish in in_flight:
            finish()

    return submit(group, gradients, job)


def _pieces(
    layout: _running.BlockLayout, gradients: torch.Tensor, ranks: int
) -> list[tuple[int, int]]:
    """By the device alone, so that ranks agree whichever packer each has."""
    if gradients.is_cpu:
        return layout.pieces(ranks, gradients.element_size())
    return layout.device_pieces(ranks)


def _start_swap(
    exchange: Exchange, packer: Packer, first_block: int, blocks: int, device: torch.device
) -> Callable[[], None]:
    """Every rank gets every message, and takes the same average."""
    messages = _empty_messages(exchange.size, blocks, device)
    packer.pack(first_block, messages[exchange.rank])
    wait = exchange.all_gather(_as_bytes(messages))

    def finish() -> None:
        wait()
        packer.unpack_average(messages, first_block)

    return finish


def _start_scatter(
    exchange: Exchange, packer: Packer, first_block: int, blocks: int, device: torch.device
) -> Callable[[], None]:
    """Each rank averages one share of the blocks, and the averages are gathered."""
    shares = _empty_messages(exchange.size, blocks // exchange.size, device)
    received = torch.empty_like(shares)
    whole = shares.view(1, blocks, -1)
    packer.pack(first_block, whole[0])
    wait = exchange.all_to_all(_as_bytes(received), _as_bytes(shares))

    def finish() -> None:
        wait()
        packer.average_packed(received, shares[exchange.rank])
        exchange.all_gather(_as_bytes(shares))()
        packer.unpack_average(whole, first_block)

    return finish


def _empty_messages(count: int, blocks: int, device: torch.device) -> torch.Tensor:
    return torch.empty(count, blocks, _running.BLOCK_WORDS, dtype=torch.int16, device=device)


def _as_bytes(messages: torch.Tensor) -> torch.Tensor:
    """Neither gloo nor NCCL carries int16."""
    return messages.view(torch.int8)
