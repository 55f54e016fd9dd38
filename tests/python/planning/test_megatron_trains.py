"""The real Megatron trains with our flags on two CPU ranks, and its loss falls."""

import json
import math
from pathlib import Path

import pytest

from megatron_judge import megatron

EXAMPLES = Path(__file__).parents[3] / "examples"
DENSE = json.loads((EXAMPLES / "config.json").read_text())
MOE = json.loads((EXAMPLES / "moe-config.json").read_text())
LATENT = DENSE | {
    "architectures": ["DeepseekV3ForCausalLM"],
    "model_type": "deepseek_v3",
    "num_key_value_heads": 8,
    "q_lora_rank": 48,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 16,
    "qk_rope_head_dim": 8,
    "v_head_dim": 16,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 32,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "n_group": 2,
    "topk_group": 1,
    "num_nextn_predict_layers": 1,
    "tie_word_embeddings": False,
}
TEXT = b"Pack my box with five dozen liquor jugs. " * 8
STEPS = 5


def losses(command, config, options, learning_rate=3e-3):
    done = command(
        *("plan", "-", "--device", "h100-sxm", "--nodes", 1, "--devices-per-node", 2),
        *("--seq-length", 32, "--global-batch-size", 4, "--json", *options.split()),
        input=json.dumps(config),
    )
    assert done.returncode == 0, done.stdout
    plan = json.loads(done.stdout)["plans"][0]
    arguments = [*plan["megatron_args"], "--train-iters", str(STEPS), "--lr", str(learning_rate)]
    train = "megatron_on_cpu.pretrain:train"
    return megatron().run(2, train, arguments, plan["environment"], TEXT)[-1]


@pytest.mark.parametrize(
    ("config", "options"),
    [
        pytest.param(DENSE, "--dp 2", id="DP"),
        pytest.param(DENSE, "--tp 2 --sequence-parallel --tp-comm-overlap", id="TP with SP"),
        pytest.param(
            DENSE | {"num_hidden_layers": 5}, "--pp 2 --layout Et|tt|t|tL", id="uneven VPP"
        ),
        pytest.param(MOE, "--ep 2", id="EP"),
        pytest.param(LATENT, "--pp 2 --layout Ett|mL", id="MLA with MTP"),
        pytest.param(DENSE, "--dp 2 --optimizer muon", id="Muon"),
        *(
            pytest.param(config, options, id=options, marks=pytest.mark.run_all)
            for config, options in [
                (DENSE, "--pp 2 --recompute full"),
                (LATENT, "--pp 2 --layout E|ttmL --optimizer muon --use-distributed-optimizer"),
                (DENSE, "--tp 2 --optimizer muon --recompute selective --recompute-modules mlp"),
                (DENSE, "--dp 2 --no-fused-kernels --no-use-flash-attn --grad-reduce-in-bf16"),
                (MOE, "--tp 2 --etp 2"),
                (MOE, "--ep 2 --dispatcher allgather --optimizer muon"),
                (MOE, "--ep 2 --pad-experts"),
                (LATENT, "--tp 2 --ep 2"),
            ]
        ),
    ],
)
def test_the_loss_falls(command, config, options):
    first, *_, last = by_step = losses(command, config, options)
    assert len(by_step) == STEPS
    assert first == pytest.approx(math.log(config["vocab_size"]), abs=0.2)
    assert last < first - 1


def test_the_loss_stays_without_a_learning_rate(command):
    first, *_, last = losses(command, DENSE, "--dp 2", learning_rate=0)
    assert last == pytest.approx(first, abs=0.1)
