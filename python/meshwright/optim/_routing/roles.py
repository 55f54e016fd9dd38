"""Tells linear maps between hidden states from all else, and how they are stored."""

import re
from collections.abc import Iterator, Sequence

from torch import nn

from meshwright.optim._routing.places import Layer, Place

_HEAD_NAMES = re.compile(r"(\w+_)?head|output(_layer)?|classifier|score|unembed\w*|embed_out")
_INPUT_NAMES = re.compile(r"patch_embed(dings?)?|\w*embed_tokens")
# What a model is called inside a trainer's module, or inside PEFT's.
_MODEL_NAMES = ("model", "base_model", "net", "network", "_forward_module")
# Bare parameters that have two dimensions or more, but are tables, filters or per-channel values.
_NOT_A_MAP = re.compile(
    r"(^|_)(bias|emb|embed|embeddings?|tokens?|A_log|pos|latents?|prompts?|codebook)($|_)"
    r"|^(D|scale|gain|gamma|query|queries|sinks)$"
)
_CLASSES_WITHOUT_MAPS = ("Norm", "Embedding", "Embeddings", "PositionBias", "RelativeLogits")
_CONVOLUTIONS = nn.Conv1d | nn.Conv2d | nn.Conv3d
_TRANSPOSED_CONVOLUTIONS = nn.ConvTranspose1d | nn.ConvTranspose2d | nn.ConvTranspose3d
_IMAGE_CHANNELS = 3
# The weights in transformers that are stored in x out and do not say so, by their module's class.
_IN_BY_OUT = {
    "Conv1D": r"weight.*",
    "GptOssExperts": r".*",
    "Llama4TextExperts": r".*",
    "AriaGroupedExpertsGemm": r"weight",
    "DbrxExpertGLU": r"w2",
    "Gemma3MultiModalProjector": r"mm_input_projection_weight",
    "RecurrentGemmaRglru": r".*_gate_weight",
    "XLNetRelativeAttention": r"[qkvr]",
}


def require_shaped(place: Place) -> None:
    has_matrix = isinstance(place.layer.module, nn.Linear | nn.Embedding | _CONVOLUTIONS)
    is_flat = (has_matrix or place.layer.is_a("Conv1D")) and place.attribute == "weight"
    is_flat = is_flat and not nn.parameter.is_lazy(place.param) and place.param.ndim < 2
    if is_flat or place.attribute.endswith("flat_param"):
        raise ValueError(
            f"Muon needs whole matrices, but {place.name} is flattened to "
            f"{tuple(place.param.shape)}, as FSDP1 and ZeRO-3 leave it; shard the model with "
            "torch.distributed.fsdp.fully_shard (FSDP2), or use DDP with process_group="
        )


def outer_parameters(layers: Sequence[Layer]) -> set[nn.Parameter]:
    """Those of the embeddings, the head and depthwise filters, with their adapters."""
    heads = _head_paths(layers)
    paths = {layer.path for layer in layers if not layer.adapter and _maps_no_state(layer)}
    return {
        param
        for layer in layers
        if layer.path in heads or (layer.path in paths and layer.path)
        for param in layer.module.parameters()
    }


def is_map(place: Place) -> bool:
    """For a parameter that is not among the outer ones."""
    shape, layer = place.param.shape, place.layer
    if len(shape) < 2 or _NOT_A_MAP.search(place.attribute):
        return False
    if layer.is_a(*_CLASSES_WITHOUT_MAPS, "ShortConvolution") or _maps_no_state(layer):
        return False
    is_flat = is_flattened(place) or len(shape) > 3
    sides = (shape[0], shape[1:].numel()) if is_flat else shape[-2:]
    # A vector has no directions to equalise. A LoRA of rank 1 stays with its kind.
    return min(sides) > 1 or layer.adapter is not None


def is_flattened(place: Place) -> bool:
    """Whether a 3-D weight is one matrix. Those of more dimensions always are."""
    layer = place.layer
    is_kernel = isinstance(layer.module, nn.Conv1d | nn.ConvTranspose1d)
    return is_kernel or layer.is_a("XLNetRelativeAttention")


def is_transposed(place: Place) -> bool:
    module = place.layer.module
    if isinstance(module, _TRANSPOSED_CONVOLUTIONS) or vars(module).get("is_transposed") is True:
        return True
    patterns = (_IN_BY_OUT.get(cls.__name__) for cls in type(module).__mro__)
    return any(pattern and re.fullmatch(pattern, place.attribute) for pattern in patterns)


def router_parameters(layers: Sequence[Layer]) -> set[nn.Parameter]:
    """Those that choose among experts, whatever the model calls them."""
    return {
        param
        for layer in layers
        if layer.is_a("Router")
        or (layer.path[-1:] == ("gate",) and "experts" in layer.parent._modules)
        for param in layer.module.parameters()
    }


def _maps_no_state(layer: Layer) -> bool:
    module = layer.module
    if isinstance(module, _CONVOLUTIONS | _TRANSPOSED_CONVOLUTIONS):
        is_depthwise = module.groups == module.in_channels
        reads_pixels = isinstance(module, nn.Conv2d | nn.Conv3d) and (
            0 < module.in_channels <= _IMAGE_CHANNELS
        )
        if is_depthwise or reads_pixels:
            return True
    is_input = bool(layer.path and _INPUT_NAMES.fullmatch(layer.path[-1]))
    return is_input or isinstance(module, nn.Embedding | nn.EmbeddingBag)


def _head_paths(layers: Sequence[Layer]) -> set[tuple[str, ...]]:
    """Those that the model declares or names as such, or else a last layer that looks like one."""
    declared = set(_declared_heads(layers[0].module))
    heads = {
        layer.path
        for layer in layers
        if layer.path and (layer.module in declared or _is_named_as_a_head(layer))
    }
    own = [layer for layer in layers if not layer.adapter]
    maps = {each.path: each.module for each in own if _is_linear_or_2d(each.module)}
    if heads or len(maps) < 2:
        return heads
    path, last = maps.popitem()
    if not isinstance(last, nn.Linear):
        return set()
    sizes = {each.module.num_embeddings for each in own if isinstance(each.module, nn.Embedding)}
    at_top = all(part in _MODEL_NAMES for part in path[:-1])
    return {path} if at_top or (last.out_features in sizes and not _in_a_block(path)) else set()


def _is_named_as_a_head(layer: Layer) -> bool:
    """A vision tower's pooling head gives hidden states, whatever its name."""
    is_named = _HEAD_NAMES.fullmatch(layer.path[-1]) and not _in_a_block(layer.path)
    return bool(is_named) and not layer.is_a("PoolingHead")


def _is_linear_or_2d(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear | nn.Conv2d)


def _declared_heads(module: nn.Module) -> Iterator[nn.Module]:
    declare = getattr(module, "get_output_embeddings", None)
    if declare is None:
        for child in module.children():
            yield from _declared_heads(child)
    elif isinstance(head := declare(), nn.Module):
        yield head


def _in_a_block(path: Sequence[str]) -> bool:
    return any(part.isdigit() for part in path[:-1])
