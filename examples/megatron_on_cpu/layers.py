"""Fills the holes in Megatron's own layers, where it counts on Transformer Engine's."""

import copy
import dataclasses
from typing import Any

import torch
from megatron.core.tensor_parallel import ColumnParallelLinear
from megatron.core.transformer import multi_latent_attention, multi_token_prediction
from megatron.core.transformer.dot_product_attention import DotProductAttention
from megatron.core.transformer.torch_norm import WrappedTorchNorm


def complete_local_layers() -> None:
    WrappedTorchNorm.__new__ = staticmethod(_norm)
    _widen_attention()
    if hasattr(multi_latent_attention, "QKNormConfigResolver"):  # From 0.19.
        _offer_norm_linear(multi_latent_attention.QKNormConfigResolver)
    # Both ask whether something is of a class of Transformer Engine's.
    multi_latent_attention.QuantizedTensor = type("QuantizedTensor", (), {})
    multi_token_prediction.is_inference_column_parallel_linear = lambda _: False


def _norm(_: type, config: Any, hidden_size: int, eps: float = 1e-5, **__: Any) -> torch.nn.Module:
    """PyTorch's norm, as in Megatron, but also under SP and with a weight centred on zero."""
    kind = torch.nn.RMSNorm if config.normalization == "RMSNorm" else torch.nn.LayerNorm
    norm = kind(hidden_size, eps=eps, device=torch.cuda.current_device())
    norm.returns_residual = False
    for parameter in norm.parameters():
        parameter.sequence_parallel = config.sequence_parallel
    if config.layernorm_zero_centered_gamma:
        torch.nn.init.zeros_(norm.weight)
        if kind is torch.nn.RMSNorm:
            norm.forward = lambda x: torch.rms_norm(x, [hidden_size], 1 + norm.weight, eps)
        else:
            norm.forward = lambda x: torch.layer_norm(
                x, [hidden_size], 1 + norm.weight, norm.bias, eps
            )
    return norm


def _widen_attention() -> None:
    """MLA's keys and values differ in width. It passes a scale, so only the values' matters."""
    build = DotProductAttention.__init__

    def build_for_mla(
        self: Any, config: Any, *arguments: Any, v_channels: int | None = None, **keywords: Any
    ) -> None:
        keywords.pop("k_channels", None)
        if v_channels:
            config = copy.copy(config)
            config.kv_channels = v_channels
        build(self, config, *arguments, **keywords)

    DotProductAttention.__init__ = build_for_mla


class _NormLinear(ColumnParallelLinear):
    """Stands for Transformer Engine's LayerNormLinear."""

    def __init__(self, inputs: int, outputs: int, *, config: Any, **keywords: Any) -> None:
        super().__init__(inputs, outputs, config=config, **keywords)
        self.norm = WrappedTorchNorm(config, inputs, config.layernorm_epsilon)

    def forward(self, hidden: torch.Tensor) -> Any:
        return super().forward(self.norm(hidden))


def _offer_norm_linear(resolver: Any) -> None:
    """MLA without a Q latent wants a norm fused into its Q projection, and gets one on a GPU."""
    build = resolver.__init__

    def build_as_on_a_gpu(self: Any, config: Any, submodules: Any) -> None:
        if config.q_lora_rank is not None:
            build(self, config, submodules)
            return
        build(self, config, dataclasses.replace(submodules, q_layernorm=None))
        self.fused_norm_linear_impl = _NormLinear

    resolver.__init__ = build_as_on_a_gpu
