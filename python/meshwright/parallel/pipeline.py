"""Hands this rank's stages to torch.distributed.pipelining."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleInterleaved1F1B

from meshwright.parallel.loss import Loss
from meshwright.parallel.plans import AnyPlan

Schedule = Schedule1F1B | ScheduleInterleaved1F1B


def sequence_shards(plan: AnyPlan) -> int:
    return plan.tp if plan.sequence_parallel else 1


def micro_batches(plan: AnyPlan) -> int:
    return plan.job.global_batch_size // (plan.dp * plan.micro_batch)


def build_schedule(
    modules: Mapping[int, nn.Module],
    loss: Loss,
    plan: AnyPlan,
    config: Any,
    mesh: DeviceMesh,
    device: torch.device,
    hidden_dtype: torch.dtype,
    logits_dtype: torch.dtype,
) -> Schedule:
    """`modules` are this rank's, by their place in the forward order."""

    # Given the shapes, PyTorch makes no trial pass, which would also count as a step of the hook.
    def example(*shape: int, dtype: torch.dtype) -> torch.Tensor:
        values = torch.empty(plan.micro_batch, *shape, dtype=dtype, device="meta")
        return values.requires_grad_(dtype.is_floating_point)

    length, count = plan.job.seq_length, plan.pp * plan.vpp
    shares = torch.empty(config.vocab_size, device="meta").chunk(plan.tp)
    tokens = example(length, dtype=torch.int64)
    hidden = example(length // sequence_shards(plan), config.hidden_size, dtype=hidden_dtype)
    logits = example(length, len(shares[mesh.get_local_rank("tp")]), dtype=logits_dtype)
    stages: list[Any] = [
        PipelineStage(
            module,
            index,
            count,
            device,
            input_args=(tokens if index == 0 else hidden,),
            output_args=(logits if index == count - 1 else hidden,),
            group=mesh.get_group("pp"),
        )
        for index, module in modules.items()
    ]
    if device.type == "cpu":
        # gloo needs no handshake, and aborts on that of PyTorch 2.9, which sends 8 bytes for 4.
        for stage in stages:
            stage._get_init_p2p_neighbors_ops = list
    if plan.vpp == 1:
        return Schedule1F1B(stages[0], micro_batches(plan), loss)
    return ScheduleInterleaved1F1B(stages, micro_batches(plan), loss)


def prepare_again(schedule: Schedule) -> None:
    """PyTorch 2.9 prepares its stages once, and for no backward pass if it evaluates first."""
    for flag in vars(schedule).keys() & {"_stage_initialized", "_stages_initialized"}:
        setattr(schedule, flag, False)
