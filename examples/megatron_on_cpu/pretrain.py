"""One rank of Megatron's own pretrain(), on the bytes of a text. It stands for pretrain_gpt.py."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from megatron.core.enums import ModelType
from megatron.training import get_args, initialize, training
from megatron.training.argument_utils import pretrain_cfg_container_from_args
from megatron.training.arguments import parse_and_validate_args
from megatron.training.global_vars import set_run_config

from megatron_on_cpu.device import pretend_cuda
from megatron_on_cpu.flags import flags_for_a_cpu
from megatron_on_cpu.layers import complete_local_layers


def configure(arguments: Sequence[str], environment: Mapping[str, str]) -> Any:
    """Has Megatron read a plan's flags on this rank, and returns its config of the whole run."""
    os.environ.update(environment)
    sys.argv = ["pretrain_gpt.py", *flags_for_a_cpu(arguments)]
    pretend_cuda()
    complete_local_layers()
    # The first compiles the indexer of Megatron's datasets, and the others warm up GPU kernels.
    initialize._compile_dependencies = lambda: None
    training.set_jit_fusion_options = training.warmup_training_kernels = lambda *_, **__: None
    config = pretrain_cfg_container_from_args(parse_and_validate_args())
    set_run_config(config)
    return config


def train(arguments: Sequence[str], environment: Mapping[str, str], text: bytes) -> list[float]:
    """Returns the loss of each step on the ranks of the last pipeline stage, and nothing elsewhere.

    The arguments must include --train-iters and --lr. To train with something of your own, such as
    an optimizer, give the worker a function that registers it with Megatron and then calls this.
    """
    config = configure(arguments, environment)
    losses: list[float] = []
    train_step = training.train_step

    def recorded_step(*arguments: Any, **keywords: Any) -> Any:
        result = train_step(*arguments, **keywords)
        if result[0]:
            losses.append(float(result[0]["lm loss"]))
        return result

    def datasets(sizes: Sequence[int], vp_stage: int | None = None) -> tuple[Any, None, None]:
        return _samples(text, sizes[0], get_args().seq_length), None, None

    datasets.is_distributed = True  # Every rank reads the text itself.
    training.train_step = recorded_step
    training.pretrain(config, datasets, ModelType.encoder_or_decoder, _forward_step)
    return losses


def _samples(text: bytes, count: int, length: int) -> list[torch.Tensor]:
    tokens = torch.tensor(list(text))
    starts = torch.randint(len(text) - length, [count], generator=torch.Generator().manual_seed(0))
    return [tokens[start : start + length + 1] for start in starts]


def _forward_step(batches: Iterator[torch.Tensor], model: Any) -> tuple[Any, Callable[..., Any]]:
    batch = next(batches)
    tokens, labels = batch[:, :-1].contiguous(), batch[:, 1:].contiguous()
    positions = torch.arange(tokens.shape[1]).expand_as(tokens)
    return model(tokens, positions, None, labels=labels, loss_mask=torch.ones(labels.shape)), _loss


def _loss(by_token: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, dict[str, torch.Tensor]]:
    total, count = by_token.float().sum(), torch.tensor(by_token.numel(), dtype=torch.int)
    return total, count, {"lm loss": torch.stack([total.detach(), count])}
