"""Our flags build the model that the config describes, or `model_gaps` says that they do not.

A tiny random transformers model gives its weights to the one that Megatron builds from the flags.
"""

import copy
import json

import numpy as np
import pytest
import torch
import transformers

from megatron_judge import megatron
from megatron_weights import megatron_weights
from tiny_configs import CONFIGS, GAPS

LENGTH = 48
# In fp32 the two differ by up to 6e-6, in logits of up to 5. The wrong kind of GELU gives 1e-3.
TOLERANCE = 5e-5
BALANCED = {"moe_router_dtype": "fp32", "moe_router_load_balancing_type": "aux_loss"}
BY_DEFAULT = {"llama3 scaling from 64 positions", "gemma2", "deepseek_v2 without a Q latent"}


def transformers_config(config):
    return transformers.AutoConfig.for_model(**copy.deepcopy(config))


def random_model(config):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers_config(config),
        attn_implementation="eager",
        experts_implementation="eager",
    )
    # As initialised, biases are 0, norms are 1 and attention is flat, which hides most mistakes.
    for name, weight in model.state_dict().items():
        if weight.ndim > 1:
            weight.normal_(std=config["hidden_size"] ** -0.5)
        else:
            weight.add_(torch.randn_like(weight), alpha=0.05 if "score" in name else 0.3)
    return model.eval()


def plan_for(command, config, *options):
    done = command(
        *("simulate", "-", "--device", "h100-sxm", "--nodes", 1, "--devices-per-node", 1),
        *("--seq-length", LENGTH, "--global-batch-size", 2, "--mtp-num-layers", 0),
        *("--json", *options),
        input=json.dumps(config),
    )
    assert done.returncode == 0, done.stdout
    return json.loads(done.stdout)


def run_both(config, arguments):
    """Returns how the two models differ, or None; and the settings that Megatron arrived at."""
    model = random_model(config)
    tokens = torch.randint(config["vocab_size"], (2, LENGTH))
    with torch.no_grad():
        expected = model(tokens).logits.numpy()
    weights = megatron_weights(model, "--rotary-interleaved" in arguments)
    run = "inside_megatron.logits:run_model"
    [result] = megatron().run(1, run, arguments, weights, tokens.numpy())
    if result["unmatched"]:
        return f"only one has, or the shapes differ of, {result['unmatched']}", result
    error = np.abs(result["logits"][..., : config["vocab_size"]] - expected).max()
    return None if error < TOLERANCE else f"the logits differ by {error:.1e}", result


@pytest.mark.parametrize("name", CONFIGS)
def test_the_flags_give_the_same_logits(command, name):
    plan = plan_for(command, CONFIGS[name])
    difference, settings = run_both(CONFIGS[name], plan["megatron_args"])
    assert (difference, plan["model_gaps"]) == (None, [])
    theirs = transformers_config(CONFIGS[name])
    dropout = theirs.attn_pdrop if theirs.model_type == "gpt2" else theirs.attention_dropout
    assert settings["attention_dropout"] == dropout
    if hasattr(theirs, "num_experts_per_tok"):
        assert settings["moe_router_dtype"] == "fp32"
    if hasattr(theirs, "router_aux_loss_coef"):
        assert settings["moe_aux_loss_coeff"] == theirs.router_aux_loss_coef


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in BY_DEFAULT else pytest.mark.run_all) for name in GAPS],
)
def test_a_model_that_the_flags_cannot_give_has_a_gap(command, name):
    plan = plan_for(command, GAPS[name])
    difference, _ = run_both(GAPS[name], plan["megatron_args"])
    assert difference, f"the logits agree, and the gaps are {plan['model_gaps']}"
    assert plan["model_gaps"], difference


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("llama", "--norm-epsilon 1e-5"),
        ("llama3 scaling", "--rope-scaling-factor 8"),
        ("gpt_oss", "--window-size 8,0"),
        ("deepseek_v3", "--moe-router-group-topk 4"),
        ("MLA with yarn", "--mscale-all-dim 0"),
        *(
            pytest.param(*case, marks=pytest.mark.run_all)
            for case in [
                ("gpt2", "--no-bias-gelu-fusion"),
                ("llama", "--rotary-base 10000"),
                ("llama, tied and biased", "--disable-bias-linear"),
                ("linear scaling", "--rotary-seq-len-interpolation-factor 2"),
                ("yarn", "--yarn-original-max-position-embeddings 4096"),
                ("yarn with other betas", "--yarn-beta-fast 32"),
                ("yarn with other betas", "--yarn-beta-slow 1"),
                ("yarn with mscales", "--mscale 1"),
                ("MLA with yarn from 256 positions", "--original-max-position-embeddings 4096"),
                ("phi3", "--rotary-percent 1"),
                ("qwen2", "--window-attn-skip-freq [1,0]"),
                ("gpt_oss", "--softmax-type off-by-one"),
                ("gpt_oss", "--glu-linear-offset 0"),
                ("mixtral", "--moe-router-pre-softmax"),
                ("qwen2_moe", "--moe-shared-expert-intermediate-size 32"),
                ("deepseek_v2", "--moe-router-topk-scaling-factor 1"),
            ]
        ),
    ],
)
def test_a_wrong_flag_changes_the_model(command, name, wrong):
    arguments = plan_for(command, CONFIGS[name])["megatron_args"]
    assert run_both(CONFIGS[name], [*arguments, *wrong.split()])[0]


@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        (
            "gpt2",
            {"attn_pdrop": 0.05, "resid_pdrop": 0.2, "embd_pdrop": 0.2},
            {"attention_dropout": 0.05, "hidden_dropout": 0.2},
        ),
        (
            "mixtral",
            {"router_aux_loss_coef": 0.02, "attention_dropout": 0.15},
            BALANCED | {"moe_aux_loss_coeff": 0.02, "attention_dropout": 0.15, "hidden_dropout": 0},
        ),
        (
            "deepseek_v2",
            {"aux_loss_alpha": 0.003, "seq_aux": True},
            BALANCED
            | {"moe_aux_loss_coeff": 0.003, "moe_router_load_balancing_type": "seq_aux_loss"},
        ),
        ("phi3", {"resid_pdrop": 0.1, "embd_pdrop": 0.1}, {"hidden_dropout": 0.1}),
    ],
)
def test_megatron_holds_the_settings_that_logits_cannot_show(command, name, keys, expected):
    config = CONFIGS[name] | keys
    _, settings = run_both(config, plan_for(command, config)["megatron_args"])
    assert {key: settings[key] for key in expected} == expected
