"""How known models lay out the matrices that they fuse. A name alone does not tell."""

from collections.abc import Callable
from typing import Any, NamedTuple

from meshwright.optim._routing.places import Place, has_class


class Split(NamedTuple):
    """The outputs are `repeats` blocks, and each block holds `sizes` of each matrix in turn."""

    sizes: tuple[int, ...]
    repeats: int = 1


def known_split(place: Place, transposed: bool) -> Split | None:
    layer = place.layer
    holder, name = layer.module, place.attribute
    if name == "weight" and layer.path:
        holder, name = layer.parent, layer.path[-1]
    for (known, *classes), layout in _LAYOUTS.items():
        if name == known and has_class(holder, *classes):
            return layout(holder, place.param.shape[-1 if transposed else -2])
    return None


def _halves(_: Any, outputs: int) -> Split:
    return Split((outputs // 2,) * 2)


def _thirds(_: Any, outputs: int, repeats: int = 1) -> Split:
    return Split((outputs // repeats // 3,) * 3, repeats)


def _gate_and_up(mlp: Any, outputs: int) -> Split:
    alternates = has_class(mlp, "GptOssExperts") or not getattr(mlp, "is_concatenated", True)
    return Split((1, 1), outputs // 2) if alternates else _halves(mlp, outputs)


def _by_head(attention: Any, outputs: int) -> Split:
    width = getattr(attention, "head_dim", None) or attention.head_size
    return Split((width,) * 3, outputs // width // 3)


def _query_first(outputs: int, key_rows: int, repeats: int = 1) -> Split:
    return Split((outputs // repeats - 2 * key_rows, key_rows, key_rows), repeats)


def _grouped_query(attention: Any, outputs: int) -> Split:
    heads = getattr(attention, "num_key_value_heads", None) or attention.config.num_key_value_heads
    return _query_first(outputs, heads * attention.head_dim)


def _gpt2(attention: Any, outputs: int) -> Split:
    return Split((attention.split_size,) * (outputs // attention.split_size))


def _bigcode(attention: Any, outputs: int) -> Split:
    if attention.is_cross_attention:
        return _halves(attention, outputs)
    if attention.multi_query:
        return _query_first(outputs, attention.kv_dim)
    return _by_head(attention, outputs)


def _falcon(attention: Any, outputs: int) -> Split:
    return _query_first(outputs, attention.head_dim, attention.num_kv_heads)


def _delta_net(mixer: Any, _: int) -> Split:
    return Split((mixer.key_dim, mixer.key_dim, mixer.value_dim))


def _delta_net_by_head(mixer: Any, _: int) -> Split:
    values = mixer.value_dim // mixer.num_k_heads
    return Split((mixer.head_k_dim, mixer.head_k_dim, values, values), mixer.num_k_heads)


# By the weight's name, and the endings of the names of the classes that use it so.
_LAYOUTS: dict[tuple[str, ...], Callable[[Any, int], Split]] = {
    ("gate_up_proj", "Module"): _gate_and_up,
    ("input_linear", "MLP", "MoE"): _halves,
    ("Wi", "ModernBertMLP", "ModernBertDecoderMLP"): _halves,
    ("in_proj_weight", "MultiheadAttention"): _thirds,
    ("c_attn", "GPT2Attention"): _gpt2,
    ("c_attn", "GPTBigCodeAttention"): _bigcode,
    ("qkv_proj", "Phi3Attention", "Phi4MultimodalAttention", "ErgoAttention"): _grouped_query,
    ("qkv_proj", "MiniMaxLightningAttention"): _by_head,
    ("qkv_proj", "CodeGenAttention"): lambda module, outputs: _thirds(module, outputs, repeats=4),
    ("Wqkv", "MptAttention", "ModernBertAttention"): _thirds,
    ("Wqkv", "DbrxAttention"): _grouped_query,
    ("query_key_value", "GPTNeoXAttention", "GPTNeoXJapaneseAttention"): _by_head,
    ("query_key_value", "BloomAttention", "PersimmonAttention"): _by_head,
    ("query_key_value", "FalconAttention"): _falcon,
    ("in_proj_qkv", "GatedDeltaNet"): _delta_net,
    ("in_proj_qkvz", "Qwen3NextGatedDeltaNet"): _delta_net_by_head,
}
