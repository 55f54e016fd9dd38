"""Starts a job as its last rank would, up to the first forward pass, without any device.

Megatron itself parses and validates the flags, and builds the groups, the layers, the optimizer and
the schedule. Collectives do nothing and tensors have no storage. Transformer Engine is said to be
installed, but Megatron's own layers stand in for it, so none of its rules is applied here.
"""

import argparse
import copy
import inspect
import os
import sys
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
from megatron.core import parallel_state, utils
from megatron.core.enums import ModelType
from megatron.core.models.common.embeddings import rope_utils
from megatron.core.models.gpt import GPTModel, gpt_layer_specs
from megatron.core.num_microbatches_calculator import get_num_microbatches
from megatron.core.pipeline_parallel import schedules
from megatron.core.transformer.dot_product_attention import DotProductAttention
from megatron.core.transformer.moe import moe_utils, token_dispatcher
from megatron.core.transformer.transformer_block import TransformerBlockSubmodules
from megatron.training import argument_utils, arguments, get_args, global_vars, initialize, training
from packaging.version import Version
from torch.testing._internal.distributed.fake_pg import FakeStore

from megatron_on_cpu.device import pretend_cuda
from megatron_on_cpu.layers import complete_local_layers

TRANSFORMER_ENGINE = Version("2.19.0")
# What a user adds to our flags. The tokenizer's vocabulary is that of --vocab-size.
USERS_FLAGS = ["--tokenizer-type", "NullTokenizer", "--train-iters", "10", "--lr", "1e-4"]
USERS_FLAGS += ["--eval-iters", "0", "--eval-interval", "10", "--no-one-logger"]
# Settings that change which kernel runs, and that Megatron's own layers refuse.
LOCAL_KERNELS = {
    "transformer_impl": "local",
    "fp8": None,
    "quant_recipe": None,
    "moe_grouped_gemm": False,
    "gradient_accumulation_fusion": False,
    "perform_initialization": False,
}
# Making it takes longer than all the rest, so it is made once, before the fork.
PARSER = arguments.add_megatron_arguments(argparse.ArgumentParser(allow_abbrev=False))


def start(launch, world_size, capability):
    """Raises where Megatron would. Otherwise returns the sizes that it arrived at."""
    for name in [name for name in os.environ if name.startswith(("CUDA_", "NCCL_", "NVTE_"))]:
        del os.environ[name]
    os.environ.update(launch["environment"], WORLD_SIZE=str(world_size), RANK=str(world_size - 1))
    for name, text in launch["files"].items():
        Path(name).write_text(text)
    sys.argv = ["pretrain_gpt.py", *USERS_FLAGS, *launch["arguments"]]

    pretend_cuda(capability, device="meta")
    pretend_gpu_libraries()
    pretend_other_ranks(world_size)
    initialize_megatron()
    config = arguments.core_transformer_config_from_args(get_args())
    chunks, _, _ = training.setup_model_and_optimizer(
        model_provider_func=build_short_model, model_type=ModelType.encoder_or_decoder
    )
    enter_the_schedule(chunks)
    return {
        "tp": parallel_state.get_tensor_model_parallel_world_size(),
        "cp": parallel_state.get_context_parallel_world_size(),
        "pp": parallel_state.get_pipeline_model_parallel_world_size(),
        "vpp": len(chunks),
        "ep": parallel_state.get_expert_model_parallel_world_size(),
        "etp": parallel_state.get_expert_tensor_parallel_world_size(),
        "dp": parallel_state.get_data_parallel_world_size(),
        "micro_batch": get_args().micro_batch_size,
        "micro_batches": get_num_microbatches(),
        "seq_length": get_args().seq_length,
        "sequence_parallel": config.sequence_parallel,
        "recompute": config.recompute_granularity or "none",
        "has_experts": bool(config.num_moe_experts),
    }


def pretend_gpu_libraries():
    utils._te_version = TRANSFORMER_ENGINE
    for module in (rope_utils, moe_utils, token_dispatcher):
        absent = [n for n, value in vars(module).items() if n.startswith("fused_") and not value]
        vars(module).update(dict.fromkeys(absent, mock.Mock()))
    token_dispatcher.set_deepep_num_sms = mock.Mock()
    initialize._compile_dependencies = initialize._initialize_tp_communicators = mock.Mock()
    complete_local_layers()
    # It refuses CP, and more TP ranks than KV heads. Transformer Engine's takes both.
    DotProductAttention.__init__ = lambda self, *_, **__: torch.nn.Module.__init__(self)


def pretend_other_ranks(world_size):
    rank = world_size - 1
    dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=world_size)
    new_group = dist.new_group

    def new_own_group(ranks=None, **_):
        is_member = ranks is None or rank in ranks
        return new_group(ranks) if is_member else dist.GroupMember.NON_GROUP_MEMBER

    dist.new_group = new_own_group


def initialize_megatron():
    arguments.add_megatron_arguments = lambda _: PARSER
    if not hasattr(arguments, "parse_and_validate_args"):  # Before 0.18.
        initialize.initialize_megatron()
        return
    config = argument_utils.pretrain_cfg_container_from_args(arguments.parse_and_validate_args())
    if "training" not in inspect.signature(initialize.initialize_megatron).parameters:  # 0.20.
        initialize.initialize_megatron()
        return
    config.validate()
    global_vars.set_run_config(config)
    initialize.initialize_megatron(training=True)


def build_short_model(pre_process, post_process, vp_stage=None, **_):
    """The rank's last chunk gets one layer of each kind that the model has, and the others none."""
    args = get_args()
    config = arguments.core_transformer_config_from_args(args)
    vars(config).update(LOCAL_KERNELS)
    whole = copy.copy(config)
    vars(whole).update(
        pipeline_model_parallel_size=1,
        virtual_pipeline_model_parallel_size=None,
        pipeline_model_parallel_layout=None,
        moe_layer_freq=config.moe_layer_freq if config.num_moe_experts else [0] * config.num_layers,
    )
    block = gpt_layer_specs.get_gpt_decoder_block_spec(whole, False, pp_rank=0)
    kinds = list({id(layer): layer for layer in block.layer_specs}.values())
    mtp = None
    if config.mtp_num_layers:
        mtp = gpt_layer_specs.get_gpt_mtp_block_spec(config, block, False, vp_stage=vp_stage)
    model = GPTModel(
        config,
        TransformerBlockSubmodules(kinds if post_process else [], block.layer_norm),
        args.padded_vocab_size
        or global_vars.get_run_config().model.vocab_size,  # 0.21 has it here.
        args.max_position_embeddings,
        pre_process,
        post_process,
        share_embeddings_and_output_weights=not args.untie_embeddings_and_output_weights,
        position_embedding_type=args.position_embedding_type,
        rotary_percent=args.rotary_percent,
        mtp_block_spec=mtp,
        vp_stage=vp_stage,
    )
    for module in model.modules():  # Routers are born on the host.
        if any(not weight.is_meta for weight in module.parameters(recurse=False)):
            module.to("meta")
    return model


class ScheduleBegan(Exception):
    pass


def enter_the_schedule(chunks):
    """The interleaved schedule checks its micro-batches, and next asks for the model's type."""
    if len(chunks) == 1:
        return
    args = get_args()
    schedules.get_model_type = mock.Mock(side_effect=ScheduleBegan)
    try:
        schedules.get_forward_backward_func()(
            forward_step_func=None,
            data_iterator=[None] * len(chunks),
            model=chunks,
            num_microbatches=get_num_microbatches(),
            seq_length=args.seq_length,
            micro_batch_size=args.micro_batch_size,
        )
    except ScheduleBegan:
        return
