"""Small configs of each family, with every key that decides a weight drawn at random."""

import random


def _base(draw):
    heads = draw.choice([4, 8])
    return {
        "num_hidden_layers": draw.randint(2, 7),
        "hidden_size": heads * draw.choice([8, 12, 16]),
        "intermediate_size": 8 * draw.randint(3, 20),
        "num_attention_heads": heads,
        "num_key_value_heads": draw.choice([1, 2]),
        "vocab_size": draw.randint(100, 300),
        "tie_word_embeddings": draw.random() < 0.5,
        "pad_token_id": None,
    }


def _resize(draw, config, **ranges):
    """A list is drawn from, a pair is a range of multiples of 8, and `bool` is a coin."""
    for key, values in ranges.items():
        if values is bool:
            config[key] = draw.random() < 0.5
        elif isinstance(values, tuple):
            config[key] = 8 * draw.randint(*values)
        else:
            config[key] = draw.choice(values)


class _Layers:
    """One of these for each layer, with each at least once."""

    def __init__(self, *kinds):
        self.kinds = kinds

    def draw(self, draw, depth):
        layers = [*self.kinds, *draw.choices(self.kinds, k=depth)][:depth]
        draw.shuffle(layers)
        return layers


HEAD = {"head_dim": (1, 4)}
BIAS = {"attention_bias": bool}
BIASES = BIAS | {"mlp_bias": bool}
TOP_K = {"num_experts_per_tok": [1, 2, 3]}
WIDTH = {"moe_intermediate_size": (1, 6)}
EXPERTS = TOP_K | WIDTH | {"num_experts": [4, 8]}
LOCAL = TOP_K | {"num_local_experts": [4, 8]}
ROUTED = TOP_K | WIDTH | {"n_routed_experts": [4, 8], "n_group": [1], "topk_group": [1]}
SHARED = {"n_shared_experts": [0, 1, 2]}
SOME_DENSE = {"mlp_layer_types": _Layers("dense", "sparse")}
LATENT = {
    "q_lora_rank": (1, 5),
    "kv_lora_rank": (1, 5),
    "qk_nope_head_dim": (1, 3),
    "qk_rope_head_dim": (1, 2),
    "v_head_dim": (1, 4),
}
INDEXER = {"index_n_heads": [2, 3], "index_head_dim": (2, 4), "index_topk": (1, 4)}
LINEAR = {"layer_types": _Layers("linear_attention", "full_attention")}
SLIDING = {"layer_types": _Layers("sliding_attention", "full_attention"), "sliding_window": (1, 4)}
DELTA_NET = {
    "linear_num_key_heads": [1, 2],
    "linear_num_value_heads": [2, 4, 6],
    "linear_key_head_dim": (1, 4),
    "linear_value_head_dim": (1, 4),
    "linear_conv_kernel_dim": [2, 3, 4],
}
QWEN = HEAD | BIAS | DELTA_NET | {"full_attention_interval": [2]}
QWEN_EXPERTS = EXPERTS | {"shared_expert_intermediate_size": (1, 6)}
QWEN4 = {
    "head_dim": (1, 2),
    "hc_count": [2, 3, 4],
    "hc_lowrank": (1, 3),
    "indexer_n_heads": [1, 3],
    "indexer_head_dim": (2, 4),
    "indexer_budget": (1, 4),
    "indexer_compress_ratio": [2, 4],
}
NGRAMS = {
    "ple_layer_ids": [[1], [1, 3]],
    "ple_embed_dim": [24, 48],
    "ple_conv_kernel_size": [2, 4],
    "ngram_size": [2, 3, 4],
    "heads_per_ngram": [1, 2],
    "ngram_vocab_size_base": [2, 89, 1000],
    "make_ngram_vocab_size_divisible_by": [1, 128],
    "eos_token_id": [1],
}
GEMMA4 = {
    "global_head_dim": (2, 5),
    "num_global_key_value_heads": [1, 4],
    "attention_k_eq_v": bool,
    "num_kv_shared_layers": [0, 1],
    "use_double_wide_mlp": bool,
}
CONV = {"layer_types": _Layers("conv", "full_attention"), "conv_bias": bool, "conv_L_cache": [2, 4]}
DSA = BIAS | LATENT | INDEXER | ROUTED | SHARED

FAMILIES = {
    "smollm3": BIASES | {"no_rope_layer_interval": [2, 3]},
    "granite": BIASES,
    "seed_oss": HEAD | BIASES | {"attention_out_bias": bool},
    "ernie4_5": HEAD | {"use_bias": bool},
    "apertus": BIAS,
    "minimax_m2": HEAD | LOCAL,
    "hy_v3": HEAD | BIASES | EXPERTS | SOME_DENSE | {"num_shared_experts": [0, 1, 2]},
    "granitemoe": BIAS | LOCAL,
    "granitemoeshared": BIAS | LOCAL | {"shared_intermediate_size": (0, 4)},
    "mistral4": BIAS | LATENT | ROUTED | SHARED | {"first_k_dense_replace": [0, 1]},
    "solar_open": HEAD | BIAS | ROUTED | SHARED,
    "ernie4_5_moe": WIDTH
    | {
        "use_bias": bool,
        "moe_k": [1, 2],
        "moe_num_experts": [4, 8],
        "moe_num_shared_experts": [0, 1, 2],
        "moe_layer_start_index": [0, 1],
        "moe_layer_end_index": [-1, 1, 3],
        "moe_layer_interval": [1, 2],
    },
    "qwen3_next": QWEN
    | QWEN_EXPERTS
    | {"decoder_sparse_step": [1, 2], "mlp_only_layers": [[], [0]]},
    "qwen3_5_text": QWEN | LINEAR,
    "qwen3_5_moe_text": QWEN | QWEN_EXPERTS,
    "qwen4_text": QWEN | QWEN4,
    "qwen4_moe_text": QWEN | QWEN4 | QWEN_EXPERTS | NGRAMS | {"ple_layer_ids": [[], [1]]},
    "qwen4_exp_text": QWEN | QWEN4 | QWEN_EXPERTS | NGRAMS | {"indexer_kv_heads": [1]},
    "olmo_hybrid": BIAS | DELTA_NET | LINEAR,
    "kimi_linear": BIAS
    | LATENT
    | LINEAR
    | LOCAL
    | WIDTH
    | SHARED
    | SOME_DENSE
    | {
        "q_lora_rank": [None, 16],
        "linear_head_dim": (1, 4),
        "linear_num_heads": [2, 3],
        "linear_conv_kernel_dim": [2, 4],
    },
    "nemotron_h": HEAD
    | BIASES
    | ROUTED
    | {
        "layers_block_type": _Layers("mamba", "attention", "moe", "mlp"),
        "mamba_num_heads": [4, 8],
        "mamba_head_dim": (1, 3),
        "n_groups": [1, 2],
        "ssm_state_size": (1, 3),
        "conv_kernel": [2, 4],
        "chunk_size": [16, 32],
        "use_conv_bias": bool,
        "use_bias": bool,
        "mamba_proj_bias": bool,
        "moe_shared_expert_intermediate_size": (1, 6),
        "moe_latent_size": [None, 16, 24],
    },
    "granitemoehybrid": BIAS
    | LOCAL
    | {
        "layer_types": _Layers("mamba", "attention"),
        "num_local_experts": [0, 4, 8],
        "shared_intermediate_size": (1, 6),
        "mamba_n_heads": [2, 4],
        "mamba_n_groups": [1, 2],
        "mamba_d_state": (1, 3),
        "mamba_d_conv": [2, 4],
        "mamba_expand": [1, 2, 3],
        "mamba_chunk_size": [16, 32],
        "mamba_conv_bias": bool,
        "mamba_proj_bias": bool,
    },
    "lfm2": CONV
    | {
        "block_auto_adjust_ff_dim": bool,
        "block_multiple_of": (1, 4),
        "block_ffn_dim_multiplier": [1.0, 1.5],
    },
    "lfm2_moe": CONV | EXPERTS | {"num_dense_layers": [0, 1], "use_expert_bias": bool},
    "deepseek_v32": DSA | {"first_k_dense_replace": [0, 1], "mlp_bias": bool},
    "glm_moe_dsa": DSA | SOME_DENSE | {"index_topk_freq": [1, 2, 3], "mlp_bias": bool},
    "deepseek_v4": BIASES
    | INDEXER
    | TOP_K
    | WIDTH
    | SHARED
    | {
        "n_routed_experts": [4, 8],
        "num_key_value_heads": [1],
        "head_dim": [16, 32],
        "layer_types": _Layers(
            "compressed_sparse_attention", "heavily_compressed_attention", "sliding_attention"
        ),
        "num_hash_layers": [0, 1, 2],
        "q_lora_rank": (1, 5),
        "o_groups": [1, 2, 4],
        "o_lora_rank": (1, 4),
        "hc_mult": [2, 3, 4],
        "compress_rate_csa": [2, 4],
        "compress_rate_hca": [16, 32],
        "sliding_window": (1, 4),
    },
    "llama4_text": HEAD
    | BIAS
    | LOCAL
    | {
        "intermediate_size_mlp": (3, 20),
        "interleave_moe_layer_step": [1, 2],
        "no_rope_layer_interval": [2, 4],
        "attention_chunk_size": (2, 4),
        "use_qk_norm": bool,
    },
    "gemma4_text": HEAD
    | BIAS
    | SLIDING
    | WIDTH
    | GEMMA4
    | {
        "hidden_size_per_layer_input": (0, 2),
        "vocab_size_per_layer_input": [300, 320],
        "enable_moe_block": bool,
        "num_experts": [4, 8],
        "top_k_experts": [1, 2],
    },
    "gemma4_unified_text": HEAD | BIAS | SLIDING | GEMMA4,
    "mimo_v2_flash": BIAS
    | SLIDING
    | ROUTED
    | SOME_DENSE
    | {"head_dim": [24, 48], "v_head_dim": (1, 4)},
}


def resized(family, seed, **fixed):
    draw = random.Random(f"{family} {seed}")
    config = _base(draw) | fixed
    ranges = dict(FAMILIES[family])
    for key in [key for key, values in ranges.items() if isinstance(values, _Layers)]:
        config[key] = ranges.pop(key).draw(draw, config["num_hidden_layers"])
    _resize(draw, config, **ranges)
    if "kv_lora_rank" in config:
        config["num_key_value_heads"] = config["num_attention_heads"]
    if "full_attention" not in config.get("layer_types", ["full_attention"])[:-1]:
        config.pop("num_kv_shared_layers", None)
    if "ple_layer_ids" in config:
        depth = config["num_hidden_layers"]
        config["ple_layer_ids"] = [layer for layer in config["ple_layer_ids"] if layer <= depth]
    return config | fixed
