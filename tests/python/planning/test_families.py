"""The families with blocks of their own, against the models that transformers builds."""

import copy
import json
import math
import sys

import pytest

import meshwright
from resized_configs import FAMILIES, resized

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TOKENS = 128
PEAK_FLOPS = 989e12


def simulate(config, folder):
    (folder / "config.json").write_text(json.dumps(config))
    job = {"seq_length": TOKENS, "global_batch_size": 1, "mtp_num_layers": 0}
    return meshwright.simulate(folder, device="h100-sxm", nodes=1, devices_per_node=1, **job)


def build(family, keys, **options):
    config = transformers.AutoConfig.for_model(family, **copy.deepcopy(keys))
    if family == "mistral4":  # It is registered only inside its multimodal model.
        return transformers.Mistral4ForCausalLM(config)
    return transformers.AutoModelForCausalLM.from_config(config, **options).requires_grad_(False)


def count(model):
    """A router's balancing bias is published with the weights, though it is only a buffer."""
    endings = ("e_score_correction_bias", "expert_bias")
    biases = [bias for name, bias in model.named_buffers() if name.endswith(endings)]
    return sum(tensor.numel() for tensor in [*model.parameters(), *biases])


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 20), marks=pytest.mark.run_all)])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_resized_family_has_the_count_of_transformers(family, seeds, tmp_path):
    for seed in seeds:
        keys = resized(family, seed)
        with torch.device("meta"):
            model = build(family, keys)
        for written in ({"model_type": family} | keys, json.loads(model.config.to_json_string())):
            assert simulate(written, tmp_path).model.parameters == count(model), keys


def test_hy3_with_no_shared_expert_has_one_as_wide_as_its_dense_mlp(tmp_path):
    keys = resized("hy_v3", 0) | {"num_shared_experts": 0}
    with torch.device("meta"):
        model = build("hy_v3", keys)
    assert simulate({"model_type": "hy_v3"} | keys, tmp_path).model.parameters == count(model)


def counted_flops(model, monkeypatch):
    """Of one forward pass. Attention counts the pairs that the model's own mask leaves."""
    attention = []

    def count_pairs(module, query, key, value, attention_mask, *_, **__):
        _, heads, queries, qk_dim = query.shape
        pairs = (attention_mask[0, 0] == 0).sum().item()
        attention.append(2 * heads * pairs * (qk_dim + value.shape[-1]))
        return query.new_zeros(1, queries, heads, value.shape[-1]), None

    aten = torch.ops.aten
    formulas = {
        # The kernels apply the inverse, as a GEMM; nor do they convolve the padding.
        aten.linalg_solve_triangular: lambda system, b, **_: 2 * system[-1] * math.prod(b),
        aten.convolution: lambda _, weight, *rest, **__: 2 * TOKENS * math.prod(weight),
    }
    monkeypatch.setattr(sys.modules[type(model).__module__], "eager_attention_forward", count_pairs)
    with torch.no_grad(), FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        model(torch.randint(100, (1, TOKENS)), use_cache=False)
    rotary = sum(
        sum(counts.values())
        for name, counts in counter.get_flop_counts().items()
        if name.endswith("rotary_emb")
    )
    return counter.get_total_flops() - rotary + sum(attention)


def unlike_the_kernels(model):
    """What the reference's GEMMs do beyond the kernels' (positive), or leave to other operators."""
    flops = 0
    for name, module in model.named_modules():
        if name.endswith(".indexer"):
            # It scores the masked keys too, and sums its heads with a GEMM.
            masked = TOKENS * (TOKENS - 1) // 2
            flops += 2 * module.n_heads * (masked * module.head_dim + TOKENS**2)
        elif hasattr(module, "ssm_state_size"):
            # It passes the state from chunk to chunk with a GEMM.
            states = TOKENS // module.chunk_size + 1
            flops += 2 * states**2 * module.intermediate_size * module.ssm_state_size
        elif type(module).__name__ == "KimiLinearDeltaAttention":
            # It scores each chunk of 64 by broadcasting, for keys and for queries.
            flops -= 2 * 2 * TOKENS * 64 * module.num_heads * module.head_dim
        elif name.endswith("shared_expert_gate"):
            flops += 2 * TOKENS * module.in_features
    return flops


# The reference gives each Mamba head its own B and C, and sends every token to all of Llama 4's
# experts, so those cases have a group for each head, and no experts.
@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("qwen3_next", {}),
        ("qwen4_exp_text", {"layer_types": ["linear_attention"] * 4}),
        ("olmo_hybrid", {}),
        ("kimi_linear", {}),
        ("nemotron_h", {"mamba_num_heads": 4, "n_groups": 4, "moe_latent_size": 16}),
        ("granitemoehybrid", {"mamba_n_heads": 2, "mamba_n_groups": 2}),
        ("lfm2_moe", {}),
        ("deepseek_v32", {}),
        ("glm_moe_dsa", {"index_topk_freq": 2}),
        ("gemma4_text", {"enable_moe_block": True, "hidden_size_per_layer_input": 8}),
        ("mimo_v2_flash", {}),
        ("llama4_text", {"moe_layers": [], "attention_chunk_size": 32}),
    ],
)
def test_the_flops_are_those_that_pytorch_counts(family, keys, tmp_path, monkeypatch):
    keys = resized(family, 0, num_hidden_layers=4, **keys)
    torch.manual_seed(0)
    model = build(family, keys, attn_implementation="eager", experts_implementation="eager")
    expected = counted_flops(model, monkeypatch) - unlike_the_kernels(model)
    result = simulate({"model_type": family} | keys, tmp_path)
    forward = result.mfu * PEAK_FLOPS * result.step_seconds / 3
    # Chunked attention is priced as a window of whole tokens.
    assert forward == pytest.approx(expected, rel=2e-3 if family == "llama4_text" else 1e-9)
