"""Has torchtitan's own loader, config classes and model builders judge written recipes.

It runs as a process of its own, since importing torchtitan patches PyTorch. Nothing is trained:
torchtitan's attention kernels need a GPU.
"""

import importlib.abc
import importlib.machinery
import json
import logging
import subprocess
import sys
import traceback
import types
from pathlib import Path
from unittest import mock

from typing_extensions import Protocol

# What its data loaders and loggers import. They are configured here, and never built.
ABSENT = ("grain", "datasets", "renderers", "tensorboard", "torchdata", "wandb", "PIL")
# The GPU kernels of linear attention, too.
ABSENT_MODULES = (*ABSENT, "torch.utils.tensorboard", "attn_gym.linear")


def judge_folder(name):
    folder = Path(sys.prefix) / "judges" / name
    if not folder.is_dir():
        raise FileNotFoundError(f"{name} is not in {folder}; run make .venv/judges/{name}")
    return folder


def judge(release, launches):
    """What torchtitan makes of each launch: {"folder", "arguments", "world_size"}."""
    finished = subprocess.run(
        [sys.executable, __file__, release],
        input=json.dumps(launches),
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout.splitlines()[-1])


class _Anything(type(Protocol)):  # torchtitan's classes derive from these and a protocol.
    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _Anything(name, (), {})

    def __getitem__(cls, _):
        return cls


class _StandIn(types.ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return _Anything(name, (), {})


class _StandIns(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        if any(name == absent or name.startswith(f"{absent}.") for absent in ABSENT_MODULES):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return _StandIn(spec.name)

    def exec_module(self, module):
        pass


def _load(release, arguments):
    if release == "0.3":
        from torchtitan.config import ConfigManager

        config = ConfigManager().parse_args(arguments)
        config.model_spec.model.update_from_config(config=config)
        return config, config.model_spec.model
    from torchtitan.config import ConfigLoader

    config = ConfigLoader().load(arguments)
    return config, config.model


def _mesh(release, parallelism, world_size):
    if release == "0.3":
        from torchtitan.distributed import ParallelDims

        mesh = ParallelDims.from_config(parallelism, world_size)
    else:
        from torchtitan.distributed.parallelism_context import (
            DistributedTopology,
            ParallelismContext,
        )

        topology = DistributedTopology(world_size=world_size)
        mesh = ParallelismContext.from_config(parallelism, topology, dump_folder="")
    names = ("dp_replicate", "dp_shard", "cp", "tp", "pp", "ep")
    return {name: getattr(mesh, name) for name in names}


def _batch(release, config, mesh):
    """In sequences."""
    training, parallelism = config.training, config.parallelism
    if release == "0.3":
        length, step, local = (
            training.seq_len,
            training.global_batch_size,
            training.local_batch_size,
        )
        micro = parallelism.pipeline_parallel_microbatch_size if mesh["pp"] > 1 else local
    else:
        length = training.max_context_length
        step = training.num_tokens_per_train_step / length
        micro = training.num_tokens_per_microbatch_per_dp_rank / length
        local = micro * (parallelism.num_pp_microbatches if mesh["pp"] > 1 else 1)
    return {"seq_length": length, "global": step, "local": local, "micro": micro}


def _describe(release, launch):
    import torch
    from torch.distributed.pipelining.schedules import get_schedule_class

    sys.modules.pop("recipe", None)
    with mock.patch.object(sys, "path", [launch["folder"], *sys.path]):
        config, model_config = _load(release, launch["arguments"])
    parallelism = config.parallelism
    with torch.device("meta"):
        model = model_config.build()
    prefix = "" if release == "0.3" else "pipeline_parallel_"
    stages = getattr(parallelism, f"{prefix}module_fqns_per_model_part") or []
    for name in (name for stage in stages for name in stage):
        model.get_submodule(name)
    mesh = _mesh(release, parallelism, launch["world_size"])
    recompute = config.activation_checkpoint if release == "0.3" else config.activation_remat
    return {
        "mesh": mesh,
        "batch": _batch(release, config, mesh),
        "stages": stages,
        "schedule": get_schedule_class(parallelism.pipeline_parallel_schedule).__name__,
        "reshard": parallelism.fsdp_reshard_after_forward,
        "recompute": type(recompute).__qualname__,
        "parameters": sum(p.numel() for p in model.parameters()),
        "trained": sum(p.numel() for p in model.parameters() if p.requires_grad),
        "modules": sorted({type(module).__name__ for module in model.modules()}),
    }


def import_torchtitan(release):
    sys.path.insert(0, str(judge_folder(f"torchtitan-{release}")))
    import torch._dynamo  # noqa: F401  It looks for some of the absent packages.

    sys.meta_path.insert(0, _StandIns())


def _main(release):
    sys.dont_write_bytecode = True  # A recipe may change within the second of its cached copy.
    import_torchtitan(release)
    import torchtitan.tools.utils

    torchtitan.tools.utils.has_cuda_capability = lambda *_: True
    torchtitan.tools.utils.get_cuda_flash_attention_impl = lambda: None
    import torchao.prototype.mx_formats.kernels as kernels

    # MXFP8 layers import a kernel that only torchao's nightly builds have.
    vars(kernels).setdefault("triton_to_mxfp8_32x32_swizzle_dim0_qdata_dim01_scale")
    logging.disable(logging.WARNING)
    results = []
    for launch in json.load(sys.stdin):
        try:
            results.append(_describe(release, launch))
        except Exception:
            results.append({"refused": traceback.format_exc()})
    print(json.dumps(results))


if __name__ == "__main__":
    _main(sys.argv[1])
