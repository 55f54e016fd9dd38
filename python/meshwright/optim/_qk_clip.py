"""MuonClip's QK-clip: shrinks the query and key weights of heads whose logits have grown."""

import math
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from meshwright.optim._sharding.carriers import carrier
from meshwright.optim._state.masters import scale_weight
from meshwright.optim._step.batched_optimizer import BatchedOptimizer

Projection = nn.Module | torch.Tensor


@torch.no_grad()
def qk_clip(
    query: Projection,
    key: Projection | None,
    max_logits: torch.Tensor,
    threshold: float = 100.0,
    *,
    optimizer: torch.optim.Optimizer | None = None,
    process_group: dist.ProcessGroup | None = None,
    key_heads: int | None = None,
    interleaved: bool = False,
    transposed: bool = False,
    rotary_dim: int = 0,
) -> torch.Tensor:
    """Shrinks the query and key weights of attention heads whose logits exceed `threshold`.

    Call it after a step. A head's logits shrink by min(1, threshold / its largest logit), and its
    query and key are each multiplied by the square root of that factor. Heads that share a key all
    take the smallest factor among them, as in Megatron. Returns the factor of each head.

    Args:
        query, key: The projections, as weights or as modules, whose biases are scaled too. For
            fused QKV, give that as `query` and None as `key`.
        max_logits: The largest logit of each query head of the whole layer, after the softmax
            scale, over the step's batch. One that is not finite leaves its head alone.
        threshold: The largest logit that a head may keep.
        optimizer: The optimizer that keeps the master weights, which are then scaled in fp32.
        process_group: The ranks over which to take the largest logit. By default the optimizer's.
        key_heads: Of fused QKV, if they are fewer than the query heads.
        interleaved: Fused QKV lies query group by query group, and not as all of Q, K and V.
        transposed: The weights are stored in x out.
        rotary_dim: For latent attention (MLA): the last outputs of each query head, which meet the
            shared rotary key and so take the whole factor. `key` then gives each head's key
            followed by its value.
    """
    if not 0 < threshold < math.inf:
        raise ValueError(f"threshold must be positive and finite, but is {threshold}; use 100")
    if max_logits.ndim != 1 or not len(max_logits):
        raise ValueError(
            f"max_logits must have one number a query head, but its shape is "
            f"{tuple(max_logits.shape)}; take the largest over the batch and the positions"
        )
    inner = getattr(optimizer, "optimizer", optimizer)  # As Accelerate and Lightning wrap it.
    ours = inner if isinstance(inner, BatchedOptimizer) else None
    if process_group is None and ours is not None:
        process_group = ours._process_group

    logits = max_logits.to(_weight(query).device, torch.float32).nan_to_num(0, 0, 0)
    if process_group is not None:
        logits = logits.to(carrier(process_group, logits.device))
        dist.all_reduce(logits, dist.ReduceOp.MAX, group=process_group)
    factors = threshold / logits.clamp_min(threshold)
    rows = [_weight(each).shape[int(transposed)] for each in (query, key) if each is not None]
    if key is None:
        factors, *by_row = _fused(factors, rows[0], key_heads or len(factors), interleaved)
    elif rotary_dim:
        factors, *by_row = _latent(factors, rows[0], rows[1], rotary_dim)
    else:
        factors, *by_row = _separate(factors, rows[0], rows[1])

    scale = scale_weight if ours is None else ours._scale_parameter
    for projection, row_factors in zip((query, key), by_row, strict=False):
        scale(_weight(projection), row_factors[None] if transposed else row_factors[:, None])
        if isinstance(bias := getattr(projection, "bias", None), torch.Tensor):
            scale(bias, row_factors)
    return factors


def _weight(projection: Any) -> torch.Tensor:
    weight = getattr(projection, "weight", projection)
    if not isinstance(weight, torch.Tensor) or weight.ndim != 2:
        found = tuple(weight.shape) if isinstance(weight, torch.Tensor) else type(weight).__name__
        raise ValueError(f"qk_clip takes linear layers or their 2-D weights, but got {found}")
    return weight


def _each(count: int, total: int, what: str) -> int:
    if count < 1 or total % count or not total:
        raise ValueError(
            f"qk_clip cannot share {total} {what} equally among {count}; give max_logits for all "
            "query heads of the layer, and check key_heads, rotary_dim and transposed"
        )
    return total // count


def _by_key(factors: torch.Tensor, key_heads: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each query head's factor, and in a column the root of each key head's."""
    sharers = _each(key_heads, len(factors), "query heads")
    least = factors.view(key_heads, sharers).amin(1, keepdim=True)
    return least.expand(-1, sharers).flatten(), least.sqrt()


def _separate(factors: torch.Tensor, query_rows: int, key_rows: int) -> list[torch.Tensor]:
    width = _each(len(factors), query_rows, "query outputs")
    factors, roots = _by_key(factors, _each(width, key_rows, "key outputs"))
    by_row = (roots.expand(-1, rows // len(roots)).flatten() for rows in (query_rows, key_rows))
    return [factors, *by_row]


def _fused(
    factors: torch.Tensor, rows: int, key_heads: int, interleaved: bool
) -> list[torch.Tensor]:
    width = _each(len(factors) + 2 * key_heads, rows, "fused outputs")
    factors, roots = _by_key(factors, key_heads)
    keys = roots.expand(-1, width)
    pieces = [roots.expand(-1, width * len(factors) // key_heads), keys, torch.ones_like(keys)]
    if interleaved:
        return [factors, torch.cat(pieces, dim=1).flatten()]
    return [factors, torch.cat([piece.flatten() for piece in pieces])]


def _latent(
    factors: torch.Tensor, query_rows: int, key_rows: int, rotary_dim: int
) -> list[torch.Tensor]:
    heads, column = len(factors), factors[:, None]
    plain = _each(heads, query_rows, "query outputs") - rotary_dim
    values = _each(heads, key_rows, "key and value outputs") - plain
    if min(rotary_dim, plain, values) < 0:
        raise ValueError(
            f"rotary_dim={rotary_dim} does not fit {heads} heads with {query_rows} query outputs "
            f"and {key_rows} of keys and values; give the config's qk_rope_head_dim"
        )
    roots = column.sqrt().expand(-1, plain)
    queries = torch.cat([roots, column.expand(-1, rotary_dim)], dim=1)
    keys = torch.cat([roots, column.new_ones(heads, values)], dim=1)
    return [factors, queries.flatten(), keys.flatten()]
