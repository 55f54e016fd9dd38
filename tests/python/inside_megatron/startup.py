"""Starts a job as its last rank would, up to the first forward pass, without any device.

Megatron itself parses and validates the flags, and builds the groups, the layers, the optimizer and
the schedule. Collectives do nothing and tensors have no storage. Transformer Engine is said to be
installed, but Megatron's own layers stand in for it, so none of its rules is applied here.
"""

import argparse
import contextlib
import copy
import functools
import importlib
import inspect
import os
import pickle
import sys
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
from megatron.core import package_info, parallel_state
from megatron.core.enums import ModelType
from megatron.core.models import backends
from megatron.core.models.gpt import GPTModel, gpt_layer_specs
from megatron.core.num_microbatches_calculator import get_num_microbatches
from megatron.core.optimizer.cpu_offloading import HybridDeviceOptimizer
from megatron.core.pipeline_parallel import schedules
from megatron.core.tensor_parallel import ColumnParallelLinear, RowParallelLinear
from megatron.core.transformer import MLATransformerConfig, TransformerConfig
from megatron.core.transformer.dot_product_attention import DotProductAttention
from megatron.core.transformer.moe import experts
from megatron.core.transformer.moe.moe_layer import MoELayer
from megatron.core.transformer.transformer_block import TransformerBlockSubmodules
from megatron.training import argument_utils, arguments, get_args, global_vars, initialize, training
from torch.testing._internal.distributed.fake_pg import FakeStore

from inside_megatron import mixers
from inside_megatron.gpu_libraries import pretend_gpu_libraries
from megatron_on_cpu.device import pretend_cuda
from megatron_on_cpu.layers import complete_local_layers

RELEASE = (package_info.MAJOR, package_info.MINOR)
# What a user adds to our flags. The tokenizer's vocabulary is that of --vocab-size.
USERS_FLAGS = ["--tokenizer-type", "NullTokenizer", "--train-iters", "10", "--lr", "1e-4"]
USERS_FLAGS += ["--eval-iters", "0", "--eval-interval", "10", "--no-one-logger"]
# Settings that change which kernel runs, and that Megatron's own layers refuse.
LOCAL_KERNELS = {
    "transformer_impl": "local",
    "fp8": None,
    "cpu_offloading": False,
    "fp4": None,
    "fp8_param": False,
    "fp4_param": False,
    "use_transformer_engine_op_fuser": False,
    "moe_use_grouped_tensor": False,
    "quant_recipe": None,
    "gradient_accumulation_fusion": False,
    "perform_initialization": False,
}
# Making it takes longer than all the rest, so it is made once, before the fork.
PARSER = arguments.add_megatron_arguments(argparse.ArgumentParser(allow_abbrev=False))


def start(launch, world_size, capability):
    """Raises where Megatron would. Otherwise returns the sizes that it arrived at, and its config.

    The config is pickled, so that it can pass through a process that has no Megatron.
    """
    for name in [name for name in os.environ if name.startswith(("CUDA_", "NCCL_", "NVTE_"))]:
        del os.environ[name]
    os.environ.update(launch["environment"], WORLD_SIZE=str(world_size), RANK=str(world_size - 1))
    for name, text in launch["files"].items():
        Path(name).write_text(text)
    sys.argv = ["pretrain_gpt.py", *USERS_FLAGS, *launch["arguments"]]

    pretend_cuda(capability, device="meta")
    pretend_gpu_libraries()
    use_local_layers()
    pretend_other_ranks(world_size)
    initialize_megatron()
    config = arguments.core_transformer_config_from_args(get_args())
    chunks = set_up_model_and_optimizer()
    enter_the_schedule(chunks)
    enter_the_experts(chunks[-1])
    return sizes(config, chunks), pickle.dumps(config_keywords())


def set_up_model_and_optimizer():
    """FSDP's buffers and an offloaded optimizer need real storage, so the set-up ends at either."""
    chunks = []

    def build(**options):
        chunks.append(build_short_model(**options))
        return chunks[-1]

    for name, module in list(sys.modules.items()):
        if name.startswith("megatron.core.distributed.fsdp.mcore_"):
            module.MegatronFSDP = mock.Mock(side_effect=Began)
    HybridDeviceOptimizer._init_sub_optimizers = mock.Mock(side_effect=Began)
    with contextlib.suppress(Began):
        chunks, _, _ = training.setup_model_and_optimizer(
            model_provider_func=build, model_type=ModelType.encoder_or_decoder
        )
    return chunks


def config_keywords():
    """What the flags become, before TransformerConfig derives the rest from them."""
    args = get_args()
    kind = MLATransformerConfig if args.multi_latent_attention else TransformerConfig
    with (
        mock.patch.object(kind, "__init__", side_effect=Began) as build,
        contextlib.suppress(Began),
    ):
        arguments.core_transformer_config_from_args(args)
    return build.call_args.kwargs


def sizes(config, chunks):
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


def use_local_layers():
    initialize._compile_dependencies = initialize._initialize_tp_communicators = mock.Mock()
    complete_local_layers()
    backends.SequentialMLP = build_experts
    # It refuses CP, and more TP ranks than KV heads. Transformer Engine's takes both.
    DotProductAttention.__init__ = lambda self, *_, **__: torch.nn.Module.__init__(self)


def build_experts(count, config, submodules, **options):
    """Under --moe-grouped-gemm, Megatron's module for that, around the matrices of one expert."""
    if not config.moe_grouped_gemm:
        return experts.SequentialMLP(count, config, submodules, **options)
    one_expert = experts.GroupedMLPSubmodules(
        linear_fc1=functools.partial(build_linear, ColumnParallelLinear),
        linear_fc2=functools.partial(build_linear, RowParallelLinear, input_is_parallel=True),
    )
    return experts.TEGroupedMLP(count, config, one_expert, **options)


def build_linear(kind, count, *widths, **keywords):
    known = inspect.signature(kind).parameters
    return kind(*widths, **{name: value for name, value in keywords.items() if name in known})


def pretend_other_ranks(world_size):
    rank = world_size - 1
    dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=world_size)
    new_group = dist.new_group

    def new_own_group(ranks=None, **_):
        is_member = ranks is None or rank in ranks
        return new_group(ranks) if is_member else dist.GroupMember.NON_GROUP_MEMBER

    dist.new_group = new_own_group


def initialize_megatron():
    """As the pretrain_gpt.py of each release does it."""
    if "--swap-optimizer" in sys.argv:  # As the plan's note says.
        integration = importlib.import_module("meshwright.integrations.megatron")
        integration.Adapter.build = lambda *_: None  # Weights without storage can fill no mirror.
    else:
        arguments.add_megatron_arguments = lambda _: PARSER
    if RELEASE < (0, 18):
        initialize.initialize_megatron()
        return
    args = arguments.parse_and_validate_args()
    config = argument_utils.pretrain_cfg_container_from_args(args)
    if RELEASE < (0, 20):
        initialize.initialize_megatron()
        return
    config.validate()
    global_vars.set_run_config(config)
    if RELEASE < (0, 21):
        global_vars.initialize_runtime_services(args, training=True)
    initialize.initialize_megatron(training=True)


def build_short_model(pre_process, post_process, vp_stage=None, **_):
    args = get_args()
    config = arguments.core_transformer_config_from_args(args)
    vars(config).update(LOCAL_KERNELS)
    # 0.21 has the vocabulary in its run config.
    vocab_size = args.padded_vocab_size or global_vars.get_run_config().model.vocab_size
    build = mixers.hybrid_model if config.is_hybrid_model else short_gpt_model
    stage = {"pre_process": pre_process, "post_process": post_process, "vp_stage": vp_stage}
    model = build(config, args, vocab_size, **stage)
    if config.is_hybrid_model and not model.decoder.layers:
        # Real ranks gather one another's parameter groups, so this one would still have Muon's.
        model.stands_for_other_ranks = torch.nn.Linear(8, 8, bias=False, dtype=config.params_dtype)
    for module in model.modules():  # Routers are born on the host.
        if any(not weight.is_meta for weight in module.parameters(recurse=False)):
            module.to("meta")
    return model


def short_gpt_model(config, args, vocab_size, **stage):
    """The rank's last chunk gets one layer of each kind that the model has, and the others none."""
    whole = copy.copy(config)
    vars(whole).update(
        pipeline_model_parallel_size=1,
        virtual_pipeline_model_parallel_size=None,
        pipeline_model_parallel_layout=None,
        moe_layer_freq=config.moe_layer_freq if config.num_moe_experts else [0] * config.num_layers,
    )
    if config.experimental_attention_variant:
        block = mixers.variant_layers(config, whole)
    else:
        block = gpt_layer_specs.get_gpt_decoder_block_spec(whole, False, pp_rank=0)
    kinds = {
        (id(layer.submodules.self_attention), id(layer.submodules.mlp)): layer
        for layer in block.layer_specs
    }
    mtp = None
    if config.mtp_num_layers:
        vp_stage = stage["vp_stage"]
        mtp = gpt_layer_specs.get_gpt_mtp_block_spec(config, block, False, vp_stage=vp_stage)
    layers = list(kinds.values()) if stage["post_process"] else []
    return GPTModel(
        config,
        TransformerBlockSubmodules(layers, block.layer_norm),
        vocab_size,
        args.max_position_embeddings,
        share_embeddings_and_output_weights=not args.untie_embeddings_and_output_weights,
        position_embedding_type=args.position_embedding_type,
        rotary_percent=args.rotary_percent,
        mtp_block_spec=mtp,
        **stage,
    )


class Began(Exception):
    """Raised in place of the first work that follows Megatron's checks."""


def enter_the_schedule(chunks):
    if len(chunks) == 1:
        return
    args = get_args()
    schedules.get_model_type = mock.Mock(side_effect=Began)
    with contextlib.suppress(Began):
        schedules.get_forward_backward_func()(
            forward_step_func=None,
            data_iterator=[None] * len(chunks),
            model=chunks,
            num_microbatches=get_num_microbatches(),
            seq_length=args.seq_length,
            micro_batch_size=args.micro_batch_size,
        )


def enter_the_experts(chunk):
    MoELayer.shared_experts_compute = MoELayer.route = mock.Mock(side_effect=Began)
    for layer in chunk.modules():
        if isinstance(layer, MoELayer):
            layer.moe_layer_recompute = False
            with contextlib.suppress(Began):
                layer(torch.empty(1, 1, layer.config.hidden_size, device="meta"))
