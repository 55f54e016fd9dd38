"""apply_plan: from a whole model to this rank's share of it."""

import os
from pathlib import Path

import torch
from torch import nn

from meshwright.hooks import PowerSGDState
from meshwright.parallel.data_parallel import LocalStage, replicate
from meshwright.parallel.fully_sharded import ShardedStage, sharding_meshes
from meshwright.parallel.gradients import Gradients
from meshwright.parallel.loss import Loss
from meshwright.parallel.origin import (
    Origin,
    decoder_of,
    require_planned_adapters,
    require_planned_sizes,
)
from meshwright.parallel.parallel_model import ParallelModel
from meshwright.parallel.pipeline import build_schedule, micro_batches, sequence_shards
from meshwright.parallel.plans import AnyPlan, PlanSource, read_layout, read_plan, shards_parameters
from meshwright.parallel.ranks import bind_device, build_mesh
from meshwright.parallel.stage import Stage
from meshwright.parallel.tensor_parallel import shard_stage
from meshwright.parallel.weights import DeferredWeights, move_to_meta


def apply_plan(
    model: nn.Module,
    plan: PlanSource,
    *,
    weights: str | os.PathLike[str] | None = None,
    random_init: bool = False,
    device_type: str | None = None,
    autocast: bool | None = None,
    start_powerSGD_iter: int = 10,
) -> ParallelModel:
    """Splits a model over the ranks as a plan says, and returns this rank's share.

    Args:
        model: A Hugging Face Llama, Mistral, Qwen2 or Qwen3 causal language model, or a peft model
            with LoRA on one; on the CPU, or on the meta device. This rank's modules are taken from
            it, and the weights that train become fp32; do not use it afterwards.
        plan: Made for this model with `--framework pytorch`: the path of a plan file, the result of
            `meshwright.plan` or one of its plans, or the result of `meshwright.simulate`.
        weights: A folder of safetensors files, as `save_pretrained` writes. Each rank reads only
            its own share of them.
        random_init: Draw the weights of a model on the meta device, to train from scratch or to
            `load` a checkpoint over. They follow from rank 0's seed, and not from the plan.
        device_type: By default the accelerator; the CPU if there is none, or if torch.distributed
            was started with gloo.
        autocast: Whether to compute in bf16, as the plan assumes. By default only an accelerator
            does: most CPUs emulate bf16, several times slower than fp32.
        start_powerSGD_iter: The first step to be compressed, if the plan's hook is PowerSGD.
    """
    _require_recent_torch()
    chosen = read_plan(plan, model)
    decoder = decoder_of(model)
    require_planned_sizes(decoder.config, chosen)
    require_planned_adapters(model, decoder, chosen)
    layout = read_layout(chosen, decoder.config.num_hidden_layers)
    origin, is_sharded = Origin.of(decoder), shards_parameters(chosen)
    deferred = _defer_weights(decoder, weights, random_init, is_sharded)
    device = bind_device(chosen, device_type)
    if autocast is None:
        autocast = device.type != "cpu"
    mesh = build_mesh(chosen, device)
    if deferred:
        move_to_meta(decoder)

    pp_rank, last = mesh.get_local_rank("pp"), len(layout.stages) - 1
    layers = {i: s.decoder_ids for i, s in enumerate(layout.stages) if s.pp_rank == pp_rank}
    parts = {i: _cut(decoder, chosen, ids, i == 0, i == last) for i, ids in layers.items()}
    all_layers = [layer for ids in layers.values() for layer in ids]
    module = _cut(decoder, chosen, all_layers, 0 in parts, last in parts)
    compute_dtype = torch.bfloat16 if autocast else torch.float32
    _set_dtypes(module, frozen=compute_dtype if chosen.job.lora_rank else torch.float32)
    dp_mesh, tp_mesh = sharding_meshes(mesh, chosen) if is_sharded else (mesh["dp"], mesh["tp"])
    if chosen.tp > 1:
        shard_stage(module, tp_mesh, chosen.sequence_parallel)
    sharded = {
        i: ShardedStage(p, dp_mesh, chosen, autocast) for i, p in parts.items() if is_sharded
    }
    if deferred:
        deferred.fill(module, mesh, device)
    else:
        module.to(device)
    module.train()

    stages: list[LocalStage | ShardedStage] = list(sharded.values())
    runners = {i: stage.runner() for i, stage in sharded.items()}
    hook_states: list[PowerSGDState] = []
    for index in [] if is_sharded else parts:
        stages.append(local := LocalStage(parts[index], device, autocast))
        runners[index], state = replicate(local, chosen, dp_mesh.get_group(), start_powerSGD_iter)
        hook_states += [state] if state is not None else []
    # Under autocast the residual keeps the type of the embedding.
    hidden_dtype = compute_dtype if is_sharded or chosen.job.lora_rank else torch.float32
    loss = Loss(mesh, module.config.vocab_size, micro_batches(chosen))
    return ParallelModel(
        plan=chosen,
        device=device,
        mesh=mesh,
        parts=list(parts.values()),
        module=module,
        schedule=build_schedule(
            runners, loss, chosen, module.config, mesh, device, hidden_dtype, compute_dtype
        ),
        hook_states=hook_states,
        _stages=stages,
        _loss=loss,
        _gradients=Gradients(module, mesh, origin.tied, is_sharded),
        _origin=origin,
    )


def _require_recent_torch() -> None:
    # The pipeline schedules of earlier releases cannot run a forward pass alone.
    if torch.__version__ < "2.9.0.dev0":  # NVIDIA's containers hold pre-releases.
        raise RuntimeError(
            f"apply_plan needs PyTorch 2.9 or later, but this is {torch.__version__}; upgrade it, "
            "or use meshwright.optim and meshwright.hooks alone, which work from 2.7 on"
        )


def _defer_weights(
    decoder: nn.Module, weights: str | os.PathLike[str] | None, random_init: bool, is_sharded: bool
) -> DeferredWeights | None:
    """None if the model's own tensors can simply be moved to the device."""
    is_meta = any(parameter.is_meta for parameter in decoder.parameters())
    if random_init and (weights is not None or not is_meta):
        raise ValueError(
            "random_init=True is for a model on the meta device that has no weights=; leave it out"
        )
    if weights is None and not is_meta and not is_sharded:
        return None
    folder = None if weights is None else Path(weights).expanduser()
    return DeferredWeights(decoder, folder, random_init)


def _set_dtypes(module: Stage, frozen: torch.dtype) -> None:
    for parameter in module.parameters():
        parameter.data = parameter.data.to(torch.float32 if parameter.requires_grad else frozen)
    module.model.rotary_emb.float()


def _cut(model: nn.Module, plan: AnyPlan, layers: list[int], first: bool, last: bool) -> Stage:
    recomputed = (plan.recompute_num_layers or len(layers)) if plan.recompute == "full" else 0
    return Stage(
        model,
        layers,
        first=first,
        last=last,
        sequence_shards=sequence_shards(plan),
        recomputed_layers=recomputed,
    )
