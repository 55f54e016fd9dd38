"""Importing this makes `--optimizer muon` ours, and gives Megatron `--swap-optimizer`.

Import it before Megatron parses its arguments and, under MindSpeed, after MindSpeed's adaptor.
"""

import argparse
import dataclasses
import functools
import importlib
import os
import sys
from contextlib import suppress
from typing import Any

from meshwright.integrations._megatron import wrappers
from meshwright.integrations._megatron.adapter import Adapter, Swap
from meshwright.integrations._megatron.rules import MegatronMuon
from meshwright.optim._state.swap import check_swap_options

__all__ = ["MegatronMuon", "configure"]

_IS_MINDSPEED = "mindspeed" in sys.modules
_configured: Swap | None = None


def configure(swap: str | os.PathLike[str] | None, swap_times: int = 16) -> None:
    """Turns swap on without Megatron's flags. `swap` and `swap_times` are as for `Muon`.

    A program that calls `get_megatron_optimizer()` itself must call this first.
    """
    global _configured
    check_swap_options(swap, swap_times)
    _configured = Swap(swap, swap_times)


def _arguments() -> Any:
    return getattr(sys.modules.get("megatron.training.global_vars"), "_GLOBAL_ARGS", None)


def _chosen_swap() -> Swap:
    arguments = _arguments()
    if _configured is not None:
        return _configured
    folder = getattr(arguments, "swap_optimizer_dir", None)
    if not getattr(arguments, "swap_optimizer", False):
        if folder:
            raise ValueError("--swap-optimizer-dir needs --swap-optimizer; add that")
        return Swap()
    if _IS_MINDSPEED:  # It swaps a plain Adam itself, and takes 0 times for all at once.
        is_ours = "muon" in arguments.optimizer
        return Swap("host", max(arguments.swap_optimizer_times, 1)) if is_ours else Swap()
    return Swap(os.path.abspath(folder) if folder else "host", arguments.swap_optimizer_times)


def _register_muon() -> None:
    package = "mindspeed.core.optimizer.muon" if _IS_MINDSPEED else "megatron.core.optimizer"
    try:
        registry = importlib.import_module(f"{package}.emerging_optimizers")._EMERGING_OPTIMIZERS
    except ModuleNotFoundError as error:
        raise ImportError(
            f"meshwright.integrations.megatron needs the registry of optimizers in {package} "
            f"({error}); install megatron-core 0.21, or import MindSpeed's adaptor first"
        ) from error
    theirs = registry["muon"]

    def config_to_kwargs(config: Any, *model_and_groups: Any) -> dict[str, Any]:
        wrappers.require_decoupled_decay(config)
        return dict(theirs.config_to_kwargs(config, *model_and_groups))

    registry["muon"] = dataclasses.replace(
        theirs,
        optimizer_cls=MegatronMuon,
        init_state_fn=_make_state,
        config_to_kwargs=config_to_kwargs,
        **({"config_to_cls": None} if hasattr(theirs, "config_to_cls") else {}),
    )


def _make_state(optimizer: Adapter, config: Any = None) -> None:
    optimizer.rest()


def _swap_after_building(wrapper_class: Any) -> None:
    build = wrapper_class.__init__

    @functools.wraps(build)
    def build_and_swap(self: Any, optimizer: Any, config: Any, *args: Any, **kwargs: Any) -> None:
        swap = _chosen_swap()
        if swap.target is None or optimizer is None:
            build(self, optimizer, config, *args, **kwargs)
            return
        wrappers.require_swappable(config, _arguments())
        model_params = [param for group in optimizer.param_groups for param in group["params"]]
        build(self, optimizer, config, *args, **kwargs)
        wrappers.require_swappable(getattr(self, "ddp_config", None))
        wrappers.swap_out(self, swap, model_params)

    wrapper_class.__init__ = build_and_swap


def _add_flags(arguments: Any) -> None:
    add_theirs, validate = arguments.add_megatron_arguments, arguments.validate_args

    @functools.wraps(add_theirs)
    def add_all(parser: argparse.ArgumentParser) -> Any:
        group = parser.add_argument_group("Meshwright")
        group.add_argument(
            "--swap-optimizer",
            action="store_true",
            help="Keep the fp32 masters and the state of Muon and Adam in pinned host memory.",
        )
        group.add_argument(
            "--swap-optimizer-times",
            type=int,
            default=16,
            help="About how many chunks a step takes them through the device in.",
        )
        group.add_argument("--swap-optimizer-dir", help="Keep them in files in this directory.")
        return add_theirs(parser)

    @functools.wraps(validate)
    def validate_all(parsed: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(parsed, "swap_optimizer", False):
            check_swap_options("host", parsed.swap_optimizer_times)
            wrappers.require_swappable(parsed)
        return validate(parsed, *args, **kwargs)

    arguments.add_megatron_arguments, arguments.validate_args = add_all, validate_all


def _install() -> None:
    _register_muon()
    plain = importlib.import_module("megatron.core.optimizer.optimizer")
    sharded = importlib.import_module("megatron.core.optimizer.distrib_optimizer")
    _swap_after_building(plain.Float16OptimizerWithFloat16Params)
    _swap_after_building(plain.FP32Optimizer)
    _swap_after_building(sharded.DistributedOptimizer)
    if not _IS_MINDSPEED:  # Which has the first two flags itself.
        with suppress(ModuleNotFoundError):  # Megatron Core alone has no parser.
            _add_flags(importlib.import_module("megatron.training.arguments"))


_install()
