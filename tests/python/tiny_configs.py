"""Tiny configs of every family: those that Megatron's flags can describe, and those they cannot."""

SIZES = {
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "vocab_size": 250,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 32}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
LOCAL_EXPERTS = {"num_local_experts": 8, "num_experts_per_tok": 2}
ROUTED = {
    "n_routed_experts": 16,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 32,
    "first_k_dense_replace": 1,
}
GROUP_LIMITED = {"n_group": 4, "topk_group": 2}
LATENT = SIZES | ROUTED | {"num_key_value_heads": 4, "q_lora_rank": 48, "kv_lora_rank": 32}
LATENT |= {"qk_nope_head_dim": 16, "qk_rope_head_dim": 32, "v_head_dim": 24}
UPPER_WINDOW = {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1}


def rope(kind, factor, original=None, **more):
    scaling = {"rope_type": kind, "factor": factor, **more}
    if original is None:
        return {"rope_scaling": scaling}
    scaling["original_max_position_embeddings"] = original
    return {"rope_scaling": scaling, "max_position_embeddings": int(original * factor)}


def llama3(original=8192, low=1.0, high=4.0):
    return rope("llama3", 32.0, original, low_freq_factor=low, high_freq_factor=high)


def config(family, *parts, **keys):
    return {"model_type": family} | {k: v for part in (*parts, keys) for k, v in part.items()}


def llama(*parts, **keys):
    return config("llama", GROUPED, *parts, **keys)


def deepseek_v3(*parts, **keys):
    return config("deepseek_v3", LATENT, GROUP_LIMITED, *parts, **keys)


CONFIGS = {
    "gpt2": config("gpt2", SIZES, n_inner=96),
    "gpt2 with an exact GELU": config("gpt2", SIZES, n_inner=96, activation_function="gelu"),
    "llama": llama(rope_theta=500.0, rms_norm_eps=1e-3),
    "llama, tied and biased": llama(tie_word_embeddings=True, attention_bias=True, mlp_bias=True),
    "llama3 scaling": llama(llama3()),
    "linear scaling": llama(rope("linear", 4.0)),
    "yarn": llama(rope("yarn", 4.0, 256)),
    "yarn with other betas": llama(rope("yarn", 8.0, 512, beta_fast=8.0, beta_slow=2.0)),
    "yarn with mscales": llama(rope("yarn", 8.0, 512, mscale=0.8, mscale_all_dim=0.5)),
    "yarn with mscale alone": llama(rope("yarn", 8.0, 512, mscale=0.7)),
    "yarn with an attention factor": llama(rope("yarn", 4.0, 256, attention_factor=1.5)),
    "mistral": config("mistral", GROUPED, sliding_window=8),
    "ministral": config(
        "ministral", GROUPED, sliding_window=8, layer_types=["full_attention", "sliding_attention"]
    ),
    "phi3": config("phi3", GROUPED, partial_rotary_factor=0.75, sliding_window=8),
    "qwen2": config("qwen2", GROUPED, UPPER_WINDOW),
    "qwen3": config("qwen3", GROUPED),
    "glm": config("glm", GROUPED),
    "mixtral": config("mixtral", GROUPED, LOCAL_EXPERTS),
    "qwen2_moe": config("qwen2_moe", GROUPED, EXPERTS, shared_expert_intermediate_size=48),
    "qwen3_moe": config("qwen3_moe", GROUPED, EXPERTS, norm_topk_prob=True, mlp_only_layers=[0]),
    "gpt_oss": config("gpt_oss", GROUPED, LOCAL_EXPERTS, sliding_window=8),
    "gpt_oss with a low clamp": config("gpt_oss", GROUPED, LOCAL_EXPERTS, swiglu_limit=1.0),
    "deepseek_v2": config("deepseek_v2", LATENT, routed_scaling_factor=4.0),
    "deepseek_v3": deepseek_v3(),
    "MLA with yarn": deepseek_v3(rope("yarn", 40.0, 4096, mscale=1.0, mscale_all_dim=1.0)),
    "MLA with yarn from 256 positions": deepseek_v3(
        rope("yarn", 8.0, 256, mscale=0.9, mscale_all_dim=0.6)
    ),
    "MLA with yarn and no mscales": deepseek_v3(rope("yarn", 8.0, 4096)),
    "glm4_moe": config(
        "glm4_moe", GROUPED, ROUTED, GROUP_LIMITED, attention_bias=True, use_qk_norm=True
    ),
    # transformers gives the latents' norms 1e-6 whatever the config says. Megatron does not.
    "glm4_moe_lite": config("glm4_moe_lite", LATENT, rms_norm_eps=1e-6),
}

GAPS = {
    "gpt2 with ReLU": config("gpt2", SIZES, n_inner=96, activation_function="relu"),
    "gpt2 with unscaled attention": config("gpt2", SIZES, n_inner=96, scale_attn_weights=False),
    "gpt2 scaled by layer": config("gpt2", SIZES, n_inner=96, scale_attn_by_inverse_layer_idx=True),
    "llama with biased attention": llama(attention_bias=True),
    "llama with GELU": llama(hidden_act="gelu"),
    "llama3 scaling from 64 positions": llama(llama3(original=64)),
    "llama3 scaling with other bands": llama(llama3(low=2.0, high=32.0)),
    "linear scaling by a fraction": llama(rope("linear", 2.5)),
    "dynamic scaling": llama(rope("dynamic", 4.0), max_position_embeddings=16),
    "ministral3": config(
        "ministral3",
        GROUPED,
        rope("yarn", 16.0, 16, mscale=1.0, mscale_all_dim=1.0, llama_4_scaling_beta=0.1),
    ),
    "gemma": config("gemma", GROUPED),
    "gemma with SiLU": config("gemma", GROUPED, hidden_act="silu"),
    "gemma2": config("gemma2", GROUPED),
    "gemma3_text": config("gemma3_text", GROUPED),
    "olmo2": config("olmo2", GROUPED),
    "olmo3": config("olmo3", GROUPED),
    "olmoe": config("olmoe", SIZES, EXPERTS),
    "glm4": config("glm4", GROUPED),
    "mixtral with one expert a token": config(
        "mixtral", GROUPED, LOCAL_EXPERTS, num_experts_per_tok=1
    ),
    "deepseek_v2 without a Q latent": config("deepseek_v2", LATENT, q_lora_rank=None),
    "deepseek_v2 with groups": config(
        "deepseek_v2", LATENT, GROUP_LIMITED, topk_method="group_limited_greedy"
    ),
    "deepseek_v3 without normalised weights": deepseek_v3(norm_topk_prob=False),
    "deepseek_v3 with groups ranked by more than two": deepseek_v3(num_experts_per_tok=6),
    "MLA with biases": deepseek_v3(attention_bias=True),
    "MLA with linear scaling": deepseek_v3(rope("linear", 4.0)),
    "MLA with Kimi K2's betas": deepseek_v3(
        rope("yarn", 32.0, 4096, beta_fast=1.0, beta_slow=1.0, mscale=1.0, mscale_all_dim=1.0)
    ),
}
