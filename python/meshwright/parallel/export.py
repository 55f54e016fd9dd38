"""Writes the trained model as Hugging Face does, so that `from_pretrained` opens it."""

import copy
import json
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from meshwright.optim._checkpoint.peers import Peers
from meshwright.optim._checkpoint.saved_pieces import assembled
from meshwright.parallel.origin import Origin
from meshwright.parallel.stage import Stage
from meshwright.parallel.weights import INDEX_FILE, WEIGHTS_FILE

Tensors = dict[str, torch.Tensor]

_ADAPTER_FILE = "adapter_model.safetensors"
# A writer holds one file's weights on the host.
FILE_BYTES = 4 * 2**30


def export(
    folder: Path, module: Stage, mesh: DeviceMesh, origin: Origin, dtype: torch.dtype | None
) -> None:
    everyone = Peers([dist.group.WORLD])
    everyone.agree(partial(_prepare, folder))
    if origin.adapter is None:
        _export_model(folder, module, mesh, origin, dtype or origin.dtype)
        return
    name, config = origin.adapter
    adapters = {
        "base_model.model." + key.replace(f".{name}.weight", ".weight"): weight
        for key, weight in module.named_parameters()
        if ".lora_" in key
    }
    gathered = _gather(adapters, dtype or torch.float32, _writes(mesh))
    stages = everyone.gather(gathered)

    def write() -> None:
        if everyone.rank == 0:
            config.save_pretrained(folder)
            _write_file(
                folder / _ADAPTER_FILE, {k: v for s in stages.values() for k, v in s.items()}
            )

    everyone.agree(write)


def _export_model(
    folder: Path, module: Stage, mesh: DeviceMesh, origin: Origin, dtype: torch.dtype
) -> None:
    """Each pipeline stage's first rank writes its files. The index, last, makes them a model."""
    everyone = Peers([dist.group.WORLD])
    stage = Peers([mesh.get_group("dp"), mesh.get_group("tp")])
    weights: Tensors = dict(module.named_parameters())
    if origin.tied:
        weights.pop("lm_head.weight", None)

    def write_stage() -> dict[str, tuple[str, int]]:
        written: dict[str, tuple[str, int]] = {}
        for number, batch in enumerate(_batches(weights, dtype), 1):
            file = f"model-{mesh.get_local_rank('pp'):03}-{number:05}.safetensors"
            tensors = _gather(batch, dtype, _writes(mesh))
            stage.agree(partial(_write_file, folder / file, tensors))
            written |= {name: (file, tensor.nbytes) for name, tensor in tensors.items()}
        return written

    files = {name: at for rank in everyone.agree(write_stage).values() for name, at in rank.items()}

    def write_index() -> None:
        if everyone.rank != 0:
            return
        config = copy.deepcopy(origin.config)
        config.dtype = dtype
        config.save_pretrained(folder)
        origin.generation_config.to_json_file(folder / "generation_config.json")
        index = {
            "metadata": {"total_size": sum(size for _, size in files.values())},
            "weight_map": {name: file for name, (file, _) in sorted(files.items())},
        }
        draft = folder / f"{INDEX_FILE}.partial"
        draft.write_text(json.dumps(index, indent=2) + "\n")
        draft.replace(folder / INDEX_FILE)

    everyone.agree(write_index)


def _prepare(folder: Path) -> None:
    for name in (WEIGHTS_FILE, INDEX_FILE, _ADAPTER_FILE):
        if (folder / name).exists():
            raise FileExistsError(
                f"{folder} already holds a model ({name}); export to another folder, or remove it"
            )
    folder.mkdir(parents=True, exist_ok=True)


def _writes(mesh: DeviceMesh) -> bool:
    return mesh.get_local_rank("dp") == 0 and mesh.get_local_rank("tp") == 0


def _batches(weights: Tensors, dtype: torch.dtype) -> Iterator[Tensors]:
    batch: Tensors = {}
    size = 0
    for name, weight in weights.items():
        if batch and size + weight.numel() * dtype.itemsize > FILE_BYTES:
            yield batch
            batch, size = {}, 0
        batch[name] = weight
        size += weight.numel() * dtype.itemsize
    if batch:
        yield batch


def _gather(weights: Mapping[str, torch.Tensor], dtype: torch.dtype, keeps: bool) -> Tensors:
    """Whole and on the host; none unless this rank `keeps` them. A device holds one at a time."""
    kept = {}
    for name, weight in weights.items():
        whole = assembled(weight.detach().to(dtype))
        if keeps:
            kept[name] = whole.to("cpu", copy=True, memory_format=torch.contiguous_format)
    return kept


def _write_file(path: Path, tensors: Tensors) -> None:
    import safetensors.torch  # It comes with transformers.

    if not tensors:
        return
    draft = path.with_name(f"{path.name}.partial")
    try:
        safetensors.torch.save_file(tensors, draft, metadata={"format": "pt"})
        draft.replace(path)
    except safetensors.SafetensorError as error:
        raise OSError(f"cannot write {path}: {error}; export to a disk with room") from error
    finally:
        draft.unlink(missing_ok=True)
