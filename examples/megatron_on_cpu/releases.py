"""The releases of megatron-core that scripts/install-megatron installs, and how to import one."""

import importlib
import logging
import os
import sys
import types
import typing
import warnings
from pathlib import Path

# The last patch of each release. The Makefile lists them too.
RELEASES = ("0.16.1", "0.17.1", "0.18.2", "0.19.2", "0.20.1", "0.21.0")
NEWEST = RELEASES[-1]


def folder_of(release: str) -> Path:
    folder = Path(sys.prefix) / "megatron" / release
    if not folder.is_dir():
        raise FileNotFoundError(
            f"megatron-core {release} is not in {folder}; run make .venv/megatron/{release}"
        )
    return folder


def import_release(release: str) -> None:
    """Makes `megatron` mean this release, for the rest of the process."""
    os.environ.update(TORCHDYNAMO_DISABLE="1", CUDA_VISIBLE_DEVICES="")
    import torch
    import typing_extensions

    torch.set_num_threads(1)  # A pool of threads would not survive a fork.
    folder = folder_of(release)
    sys.path.insert(0, str(folder))
    # It is a namespace package, into which any other installed copy would mix.
    sys.modules["megatron"] = types.ModuleType("megatron")
    sys.modules["megatron"].__path__ = [str(folder / "megatron")]

    # Megatron asks for Python 3.12, and its older releases for a PyTorch that has TorchScript.
    vars(typing).setdefault("override", typing_extensions.override)
    warn = warnings.warn
    warnings.warn = lambda *words, skip_file_prefixes=(), **options: warn(*words, **options)
    vars(torch.jit).setdefault("script", lambda function: function)
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # "No CUDA runtime"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of the absent Transformer Engine and Apex.
        # Megatron imports it by a name that no release of emerging-optimizers has yet.
        soap = importlib.import_module("emerging_optimizers.soap")
        sys.modules["emerging_optimizers.legacy_soap"] = soap
        # Its tokenizers would import transformers, which takes seconds and is not used.
        sys.modules["transformers"] = None
        importlib.import_module("megatron.core.tokenizers.text")
        del sys.modules["transformers"]
        if (folder / "megatron" / "training").is_dir():  # From 0.17.
            importlib.import_module("megatron.training")
