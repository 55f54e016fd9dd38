"""Builds Megatron's hybrid stack and its variants of attention without their GPU libraries.

Their specs name Transformer Engine's modules, so those names are given stand-ins that only hold
weights. Megatron's own constructors then run, with all their checks.
"""

import functools
import importlib
import inspect
import sys
import types
from unittest import mock

import torch
from megatron.core.extensions import transformer_engine
from megatron.core.models.backends import LocalSpecProvider
from megatron.core.models.gpt import experimental_attention_variant_module_specs as variants
from megatron.core.models.gpt import gpt_layer_specs, moe_module_specs
from megatron.core.tensor_parallel import ColumnParallelLinear, RowParallelLinear
from megatron.core.transformer.dot_product_attention import DotProductAttention
from megatron.core.transformer.moe import moe_layer
from megatron.core.transformer.torch_norm import WrappedTorchNorm

LIBRARIES = ("HAVE_FLA", "HAVE_FLA_KDA", "HAVE_MAMBA_SSM", "HAVE_EINOPS")


def _lenient(kind):
    class Lenient(kind):
        def __init__(self, *widths, **keywords):
            known = inspect.signature(kind).parameters
            super().__init__(*widths, **{key: keywords[key] for key in keywords if key in known})

    return Lenient


class NormLinear(_lenient(ColumnParallelLinear)):
    def __init__(self, inputs, outputs, *, config, **keywords):
        super().__init__(inputs, outputs, config=config, **keywords)
        self.norm = WrappedTorchNorm(config, inputs)


class DuplicatedLinear(torch.nn.Linear):
    def __init__(self, input_size, output_size, *, bias, **_):
        super().__init__(input_size, output_size, bias, device="meta")


class GatedNorm(torch.nn.RMSNorm):
    def __init__(self, width, **_):
        super().__init__(width, device="meta")


STAND_INS = {
    "TELinear": DuplicatedLinear,
    "TEColumnParallelLinear": _lenient(ColumnParallelLinear),
    "TERowParallelLinear": _lenient(RowParallelLinear),
    "TELayerNormColumnParallelLinear": NormLinear,
    "TENorm": WrappedTorchNorm,
    "TEDotProductAttention": DotProductAttention,
    "ExtendedRMSNorm": GatedNorm,
    "chunk_gated_delta_rule": mock.Mock(),
    "chunk_kda": mock.Mock(),
}


class Provider(LocalSpecProvider):
    def linear(self):
        return DuplicatedLinear

    def column_parallel_linear(self):
        return STAND_INS["TEColumnParallelLinear"]

    def column_parallel_layer_norm_linear(self):
        return NormLinear

    def layer_norm(self, *_, **__):
        return WrappedTorchNorm


def _stand_in():
    transformer_engine.TENorm.__new__ = WrappedTorchNorm.__new__  # For specs that hold it already.
    for name, module in list(sys.modules.items()):
        if name.startswith("megatron.core.") and hasattr(module, "__file__"):
            names = vars(module)
            names.update({key: STAND_INS[key] for key in STAND_INS if key in names})
            names.update({key: True for key in LIBRARIES if key in names})


def _name_the_meta_device():
    """Compressed attention puts a weight on torch.device("cuda", index)."""
    variant = "megatron.core.transformer.experimental_attention_variant"
    attention = importlib.import_module(f"{variant}.deepseek_v4_hybrid_attention")
    attention.torch = types.SimpleNamespace(**vars(torch) | {"device": lambda *_: "meta"})


def variant_layers(config, whole):
    """The spec of every layer, under --experimental-attention-variant."""
    _stand_in()
    variants._get_backend_spec_provider = lambda config: Provider()
    local = functools.partial(gpt_layer_specs.get_gpt_layer_local_spec, normalization="RMSNorm")
    gpt_layer_specs.get_gpt_layer_with_transformer_engine_spec = (
        lambda qk_layernorm, qk_l2_norm, **_: local(
            qk_layernorm=qk_layernorm, qk_l2_norm=qk_l2_norm
        )
    )
    block_spec = variants.get_transformer_block_with_experimental_attention_variant_spec
    layer_specs = "get_transformer_layer_with_experimental_attention_variant_spec"
    for rank in range(config.pipeline_model_parallel_size):  # Megatron checks each stage's cut.
        chunks = config.virtual_pipeline_model_parallel_size
        for chunk in range(chunks) if chunks else [None]:
            none = [None] * config.num_layers  # Saves time, in the releases that have the function.
            with mock.patch.object(variants, layer_specs, return_value=none, create=True):
                block_spec(config, vp_stage=chunk, pp_rank=rank)
    return block_spec(whole, pp_rank=0)


def hybrid_model(config, args, vocab_size, **stage):
    """The chunk whole, as pretrain_hybrid.py builds it from --spec."""
    module, name = args.spec
    importlib.import_module(module)
    models = importlib.import_module("megatron.core.models.mamba")
    _stand_in()
    # Latent experts and compressed attention insist on Transformer Engine, whose modules stand in.
    moe_layer.HAVE_TE = bool(config.moe_latent_size)
    if config.experimental_attention_variant == "dsv4_hybrid":
        config.transformer_impl = "transformer_engine"
        _name_the_meta_device()
    with_experts = moe_module_specs.get_moe_module_spec
    moe_module_specs.get_moe_module_spec = lambda **keys: with_experts(**keys | {"use_te": False})
    for specs in ("megatron.core.models.hybrid.hybrid_layer_specs", module):
        if specs in sys.modules:
            importlib.reload(sys.modules[specs])
    return models.MambaModel(
        config,
        getattr(sys.modules[module], name),
        vocab_size,
        args.max_position_embeddings,
        hybrid_layer_pattern=args.hybrid_layer_pattern,
        share_embeddings_and_output_weights=not args.untie_embeddings_and_output_weights,
        position_embedding_type=args.position_embedding_type,
        **stage,
    )
