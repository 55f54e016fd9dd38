"""Gives the weights of a transformers model the names and the order that Megatron has for them.

Weights are only renamed, stacked, transposed and permuted. One that Megatron has no place for keeps
its name, and so fails to load.
"""

import re

import torch

# From a pattern for transformers' name to Megatron's. They apply in order.
RENAMES = {
    r"^(model|transformer)\.": "",
    r"^(embed_tokens|wte)\.": "embedding.word_embeddings.",
    r"^wpe\.": "embedding.position_embeddings.",
    r"^lm_head\.": "output_layer.",
    r"^(norm|ln_f)\.": "decoder.final_layernorm.",
    r"^(layers|h)\.": "decoder.layers.",
    r"\.ln_1\.": ".input_layernorm.",
    r"\.(post_attention_layernorm|ln_2)\.": ".pre_mlp_layernorm.",
    r"\.(o_proj|attn\.c_proj)\.": ".attn.linear_proj.",
    r"\.(self_attn\.attn|self_attn|attn)\.": ".self_attention.",
    r"\.c_attn\.": ".qkv_proj.",
    r"\.(q_norm|q_a_layernorm)\.": ".q_layernorm.",
    r"\.k_norm\.": ".k_layernorm.",
    r"\.kv_a_layernorm\.": ".kv_layernorm.",
    r"\.q_a_proj\.": ".linear_q_down_proj.",
    r"\.q_b_proj\.": ".linear_q_up_proj.",
    r"\.kv_a_proj_with_mqa\.": ".linear_kv_down_proj.",
    r"\.kv_b_proj\.": ".linear_kv_up_proj.",
    r"\.sinks$": ".core_attention.softmax_offset",
    r"\.mlp\.gate\.": ".mlp.router.",
    r"\.e_score_correction_bias$": ".expert_bias",
    r"\.shared_expert\.": ".shared_experts.",
    r"\.shared_expert_gate\.weight$": ".shared_experts.gate_weight",
    r"\.(gate_up_proj|c_fc)\.": ".linear_fc1.",
    r"\.(down_proj|c_proj)\.": ".linear_fc2.",
}
# These rotate neighbouring channels together. Megatron does so only under --rotary-interleaved.
ROTATE_NEIGHBOURS = {"glm", "glm4"}


def megatron_weights(model, rotary_interleaved):
    config = model.config
    weights = {}
    for name, weight in model.state_dict().items():
        is_conv1d = config.model_type == "gpt2" and re.search(r"\.c_\w+\.weight", name)
        for pattern, replacement in RENAMES.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = weight.T if is_conv1d else weight
    if config.tie_word_embeddings:
        del weights["output_layer.weight"]
    _stack_gate_on_up(weights)
    _separate_experts(weights, config)
    if hasattr(config, "kv_lora_rank"):
        weights = {re.sub(r"\.q_proj\.", ".linear_q_proj.", n): w for n, w in weights.items()}
    else:
        pair_halves = config.model_type in ROTATE_NEIGHBOURS and not rotary_interleaved
        _interleave_query_groups(weights, config, pair_halves)
    return {name: weight.contiguous().numpy() for name, weight in weights.items()}


def _matching(weights, pattern):
    return [match for name in list(weights) if (match := re.fullmatch(pattern, name))]


def _stack_gate_on_up(weights):
    for match in _matching(weights, r"(.*)\.gate_proj\.(\w+)"):
        mlp, kind = match.groups()
        parts = [weights.pop(f"{mlp}.{part}_proj.{kind}") for part in ("gate", "up")]
        weights[f"{mlp}.linear_fc1.{kind}"] = torch.cat(parts)


def _separate_experts(weights, config):
    for match in _matching(weights, r"(.*\.experts)\.(gate_up|down)_proj(_bias)?"):
        experts, projection, is_bias = match.groups()
        name = ("linear_fc2" if projection == "down" else "linear_fc1") + (
            ".bias" if is_bias else ".weight"
        )
        for index, weight in enumerate(weights.pop(match.string)):
            if config.model_type == "gpt_oss":  # Inputs first, and gate and up alternate.
                weight = weight.t()
                weight = weight if projection == "down" else _evens_then_odds(weight)
            weights[f"{experts}.local_experts.{index}.{name}"] = weight


def _interleave_query_groups(weights, config, pair_halves):
    heads = config.num_attention_heads
    groups = getattr(config, "num_key_value_heads", heads)
    for match in _matching(weights, r"(.*)\.q_proj\.(\w+)"):
        attention, kind = match.groups()
        parts = [weights.pop(f"{attention}.{part}_proj.{kind}") for part in "qkv"]
        weights[f"{attention}.qkv_proj.{kind}"] = torch.cat(parts)
    for match in _matching(weights, r"(.*)\.qkv_proj\.(\w+)"):
        by_head = weights.pop(match.string).unflatten(0, (heads + 2 * groups, -1)).clone()
        if pair_halves:
            rotated = int(by_head.shape[1] * config.rope_parameters["partial_rotary_factor"])
            for head in by_head[: heads + groups]:
                head[:rotated] = _evens_then_odds(head[:rotated])
        parts = [part.unflatten(0, (groups, -1)) for part in by_head.split([heads, groups, groups])]
        weights["{}.linear_qkv.{}".format(*match.groups())] = torch.cat(parts, 1).flatten(0, 2)


def _evens_then_odds(rows):
    return torch.cat([rows[0::2], rows[1::2]])
