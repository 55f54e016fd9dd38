"""Predicted peak memory against the tensors that PyTorch, transformers and peft really hold."""

import gc
from types import SimpleNamespace

import pytest
import torch
from accelerate import FullyShardedDataParallelPlugin
from accelerate.utils import convert_outputs_to_fp32
from accelerate.utils.fsdp_utils import fsdp2_prepare_model
from peft import LoraConfig, get_peft_model
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy
from transformers import AutoConfig, AutoModelForCausalLM

import meshwright
from memory_trace import first_rank_of, peak_of_second_step
from meshwright.parallel import apply_plan

SIZES = {
    "hidden_size": 256,
    "intermediate_size": 896,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "vocab_size": 4096,
    "use_cache": False,
}
MODULES = {
    "all": ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
    "q_proj,v_proj": ["q_proj", "v_proj"],
}


def job(world, seq, *, family="llama", tied=False, steps=1, **options):
    return SimpleNamespace(
        config=AutoConfig.for_model(family, tie_word_embeddings=tied, **SIZES),
        world=world,
        seq=seq,
        micro_batches=steps,
        options=options,
    )


SHARDED = {"dp_sharding": "parameters"}
FULL = {"recompute": "full"}
LORA = {"lora_rank": 16, "lora_targets": "all"}

# Long sequences put the peak in the loss, and short ones among the gradients.
UNDER_ACCELERATE = {
    "fsdp": job(8, 256, **SHARDED),
    "fsdp, short and accumulated": job(8, 16, steps=2, **SHARDED, **FULL),
    "fsdp, short and tied": job(8, 16, family="qwen3", tied=True, **SHARDED, **FULL),
    "hsdp, kept gathered": job(8, 64, dp_shard_size=4, reshard_after_forward=False, **SHARDED),
    "fsdp with lora": job(2, 128, **SHARDED, **LORA),
    "one device, accumulated": job(1, 128, steps=2, dp_sharding="none"),
    "one device, recomputed": job(1, 384, dp_sharding="none", **FULL),
    "ddp": job(2, 64, dp_sharding="none"),
    "lora on two modules": job(
        1, 256, dp_sharding="none", **LORA | {"lora_targets": "q_proj,v_proj"}
    ),
}
UNDER_APPLY_PLAN = {
    "ddp": job(4, 256, steps=2, dp_sharding="none"),
    "fsdp": job(8, 256, steps=2, **SHARDED),
    "fsdp, short": job(8, 16, **SHARDED, **FULL),
    "lora": job(1, 256, dp_sharding="none", **LORA),
}
MORE_UNDER_APPLY_PLAN = {
    "fsdp with tp": job(8, 256, tp=2, **SHARDED),
    "hsdp, kept gathered": job(8, 64, dp_shard_size=4, reshard_after_forward=False, **SHARDED),
    "fsdp, tied": job(8, 128, family="qwen3", tied=True, **SHARDED),
    "fsdp with lora": job(4, 128, **SHARDED, **LORA),
    "fsdp with muon": job(8, 256, optimizer="muon", **SHARDED),
}


PREFETCH_COUNTED_EARLY = pytest.mark.xfail(
    reason="one layer too many is counted at the loss: see docs/sharding.md",
    raises=AssertionError,
    strict=True,
)


def predict(case, framework, folder):
    case.config.save_pretrained(folder)
    return meshwright.simulate(
        folder,
        device="h100-sxm",
        nodes=1,
        devices_per_node=case.world,
        seq_length=case.seq,
        global_batch_size=case.world // case.options.get("tp", 1) * case.micro_batches,
        framework=framework,
        **case.options,
    )


def build_model(case):
    rank = case.options.get("lora_rank")
    dtype = torch.bfloat16 if rank else torch.float32
    model = AutoModelForCausalLM.from_config(case.config, dtype=dtype, attn_implementation="sdpa")
    if not rank:
        return model
    modules = MODULES[case.options["lora_targets"]]
    return get_peft_model(model, LoraConfig(r=rank, target_modules=modules))


def shard_as_accelerate_does(model, case):
    """An Accelerator refuses the stand-in for the other ranks, so its function is called alone."""
    shards = case.options.get("dp_shard_size", case.world)
    grid = {"dp_replicate": case.world // shards, "dp_shard": shards}
    grid = {name: size for name, size in grid.items() if size > 1}
    plugin = FullyShardedDataParallelPlugin(
        fsdp_version=2,
        auto_wrap_policy="transformer_based_wrap",
        reshard_after_forward=case.options.get("reshard_after_forward", True),
        mixed_precision_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32),
    )
    accelerator = SimpleNamespace(
        state=SimpleNamespace(fsdp_plugin=plugin),
        torch_device_mesh=init_device_mesh("cpu", (*grid.values(),), mesh_dim_names=(*grid,)),
        parallelism_config=SimpleNamespace(fsdp_dim_names=list(grid)),
        mixed_precision="bf16",
        is_main_process=False,
        device=torch.device("cpu"),
    )
    return fsdp2_prepare_model(accelerator, model)


def trace_trainer(case, _):
    """The steps of transformers' Trainer, with its fused AdamW."""
    with first_rank_of(case.world) as live:
        model = build_model(case).train()
        if case.options.get("recompute"):
            model.gradient_checkpointing_enable({"use_reentrant": False})
        model.forward = convert_outputs_to_fp32(
            torch.autocast("cpu", torch.bfloat16)(model.forward)
        )
        if case.options["dp_sharding"] == "parameters":
            model = shard_as_accelerate_does(model, case)
        elif case.world > 1:
            model = torch.nn.parallel.DistributedDataParallel(model, init_sync=False)
        gc.collect()
        optimizer = torch.optim.AdamW(
            [p for p in model.parameters() if p.requires_grad], fused=True
        )
        tokens = torch.zeros(1, case.seq, dtype=torch.int64)

        def step():
            for _ in range(case.micro_batches):
                model(input_ids=tokens, labels=tokens).loss.backward()
            optimizer.step()
            optimizer.zero_grad()

        return peak_of_second_step(live, step)


def trace_apply_plan(case, plan):
    with first_rank_of(case.world) as live:
        model = apply_plan(build_model(case), plan, device_type="cpu", autocast=True)
        gc.collect()
        optimizer = model.make_optimizer()
        tokens = torch.zeros(case.micro_batches, case.seq, dtype=torch.int64)

        def step():
            model.forward_backward(tokens, tokens)
            optimizer.step()
            optimizer.zero_grad()

        return peak_of_second_step(live, step)


@pytest.mark.parametrize(
    ("framework", "cases", "trace"),
    [
        ("transformers", UNDER_ACCELERATE, trace_trainer),
        ("pytorch", UNDER_APPLY_PLAN, trace_apply_plan),
        pytest.param(
            "pytorch",
            MORE_UNDER_APPLY_PLAN,
            trace_apply_plan,
            marks=[pytest.mark.run_all, PREFETCH_COUNTED_EARLY],
        ),
    ],
)
def test_peak_memory_is_within_2_percent_on_average_and_5_at_worst(
    framework, cases, trace, tmp_path
):
    errors = {}
    for name, case in cases.items():
        plan = predict(case, framework, tmp_path)
        errors[name] = plan.peak_memory_gib / trace(case, plan) - 1
        print(f"{name}: {errors[name]:+.1%}", flush=True)
    assert max(map(abs, errors.values())) < 0.05, errors
    assert sum(map(abs, errors.values())) / len(errors) < 0.02, errors


def test_a_tensor_parallel_loss_holds_no_more_than_predicted(tmp_path):
    case = MORE_UNDER_APPLY_PLAN["fsdp with tp"]
    plan = predict(case, "pytorch", tmp_path)
    assert 1 <= plan.peak_memory_gib / trace_apply_plan(case, plan) < 1.05
