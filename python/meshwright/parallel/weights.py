"""Gives a rank its share of the weights after the model was split, so that none holds them all."""

import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh

from meshwright.optim._checkpoint.saved_pieces import cut_like
from meshwright.optim._sharding.local_tensors import local_part
from meshwright.parallel.stage import Stage

WEIGHTS_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"


class DeferredWeights:
    """Where each weight of a model comes from: the model itself, a folder, or a random draw."""

    def __init__(self, decoder: Any, folder: Path | None, random_init: bool) -> None:
        """Checks that every weight has a source, and changes nothing."""
        self._config = decoder.config
        self._files = _files_by_name(folder) if folder else {}
        self._given: dict[str, torch.Tensor] = {}
        self._saved_names: dict[str, str] = {}
        first_names: dict[torch.Tensor, str] = {}  # A file has a tied weight under its first name.
        for name, parameter in decoder.named_parameters(remove_duplicate=False):
            is_adapter = ".lora_" in name
            if folder and not is_adapter:
                saved = first_names.setdefault(parameter, name.replace(".base_layer", ""))
                self._require_saved(folder, saved, parameter.shape)
                self._saved_names[name] = saved
            elif not parameter.is_meta:
                self._given[name] = parameter.detach()
            elif is_adapter:
                _require_plain_adapter(decoder, name)
            elif not random_init:
                raise ValueError(
                    "the model is on the meta device, and has no weights; pass weights=FOLDER to "
                    "read them from safetensors files, or random_init=True to train from scratch"
                )

    def fill(self, module: Stage, mesh: DeviceMesh, device: torch.device) -> None:
        """Allocates `module`, which is on the meta device, and sets it one weight at a time."""
        tied = module.ties_embeddings
        module.to_empty(device=device)
        if tied:
            module.lm_head.weight = module.model.embed_tokens.weight
        rotary = module.model.rotary_emb  # Its buffers are in no file.
        for name, buffer in type(rotary)(self._config).named_buffers():
            setattr(rotary, name, buffer.to(device))
        seed = torch.randint(2**62, ()).to(device)
        dist.broadcast(seed, 0)
        for name, parameter in module.named_parameters():
            if name in self._saved_names:
                whole = self._read(self._saved_names[name])
            elif name in self._given:
                whole = self._given[name].to(device, parameter.dtype, copy=True)
                for axis in ("tp", "dp"):  # Rank 0's weights hold, as under DDP.
                    dist.broadcast(whole, group=mesh.get_group(axis), group_src=0)
            else:
                whole = self._draw(name, parameter.shape, int(seed), device)
            local_part(parameter).copy_(cut_like(whole, parameter))
        self._given.clear()

    def _read(self, name: str) -> torch.Tensor:
        """Mapped, so that only the pages of the part that is copied are read."""
        with _open(self._files[name]) as file:
            tensor: torch.Tensor = file.get_tensor(name)
        return tensor

    def _draw(self, name: str, shape: torch.Size, seed: int, device: torch.device) -> torch.Tensor:
        """As transformers and peft draw it. It depends on the name, and so not on the plan."""
        whole = torch.zeros(shape, device=device)
        generator = torch.Generator(device).manual_seed(seed + zlib.crc32(name.encode()))
        if ".lora_A." in name:
            bound = shape[1] ** -0.5
            return whole.uniform_(-bound, bound, generator=generator)
        if ".lora_B." in name or name.endswith("bias"):
            return whole
        if len(shape) == 1:
            return whole.fill_(1)
        whole.normal_(std=self._config.initializer_range, generator=generator)
        if "embed_tokens" in name and self._config.pad_token_id is not None:
            whole[self._config.pad_token_id] = 0
        return whole

    def _require_saved(self, folder: Path, name: str, shape: torch.Size) -> None:
        fix = "build the model from the config.json of that folder"
        if name not in self._files:
            raise ValueError(f"{folder} has no weight {name}; {fix}")
        saved = self._read(name)
        if saved.shape != shape:
            raise ValueError(
                f"{name} has the shape {list(saved.shape)} in {folder}, and {list(shape)} in the "
                f"model; {fix}"
            )
        if not saved.is_floating_point() or saved.element_size() == 1:
            raise ValueError(
                f"{name} is quantized to {saved.dtype} in {folder}; use weights of 16 or 32 bits"
            )


def move_to_meta(decoder: nn.Module) -> None:
    """`to("meta")`, but tied weights stay tied and the tensors that it had stay whole."""
    stand_ins: dict[torch.Tensor, nn.Parameter] = {}
    for module, name, old in list(_parameter_places(decoder)):
        if old not in stand_ins:
            stand_ins[old] = nn.Parameter(torch.empty_like(old, device="meta"), old.requires_grad)
        setattr(module, name, stand_ins[old])


def _parameter_places(model: nn.Module) -> Iterator[tuple[nn.Module, str, nn.Parameter]]:
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            yield module, name, parameter


def _require_plain_adapter(decoder: Any, name: str) -> None:
    (config,) = decoder.peft_config.values()
    if config.init_lora_weights is not True or config.use_dora:
        raise ValueError(
            f"{name} is on the meta device, where only LoRA's default initialization can be made; "
            "leave out init_lora_weights and use_dora, or load the model on the CPU"
        )


def _files_by_name(folder: Path) -> dict[str, Path]:
    if (folder / WEIGHTS_FILE).is_file():
        with _open(folder / WEIGHTS_FILE) as file:
            return dict.fromkeys(file.keys(), folder / WEIGHTS_FILE)
    if not (folder / INDEX_FILE).is_file():
        raise FileNotFoundError(
            f"{folder} is not a folder with {WEIGHTS_FILE} or {INDEX_FILE}; pass one that "
            "save_pretrained or huggingface_hub.snapshot_download wrote"
        )
    try:
        index = json.loads((folder / INDEX_FILE).read_bytes())
        return {name: folder / file for name, file in index["weight_map"].items()}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f'{folder / INDEX_FILE} must be JSON whose "weight_map" names the file of each weight, '
            f"but is not ({type(error).__name__}: {error}); copy or download it again"
        ) from error


def _open(path: Path) -> Any:
    import safetensors  # It comes with transformers, which only a caller with a model needs.

    try:
        return safetensors.safe_open(path, "pt")  # type: ignore[no-untyped-call,unused-ignore]
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}; copy or download it again") from error
