"""Muon in transformers' Trainer, with checkpoints that hold the state of every rank."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import transformers
from transformers.trainer import OPTIMIZER_NAME, SCHEDULER_NAME
from transformers.training_args import ParallelMode

from meshwright.optim import Muon
from meshwright.optim._base import StatefulOptimizer
from meshwright.optim._sharding.local_tensors import is_dtensor

__all__ = ["MuonTrainer"]

# A plain Trainer takes a folder of this name for saved state. So it raises on resuming.
_FOLDER = "optimizer"
_UNSHARDED_FILE = "state.safetensors"


class MuonTrainer(transformers.Trainer):
    """A `transformers.Trainer` that trains with `Muon.for_model`, and saves every rank's state.

    It takes all of Trainer's arguments, and a Meshwright optimizer in `optimizers` works too.
    To combine it with a subclass of Trainer, write `class Mine(MuonTrainer, SFTTrainer): ...`.

    Args:
        muon: Arguments of `Muon.for_model`, such as {"swap": "host", "master_weights": True}. By
            default, Muon and AdamW each take their options from the `TrainingArguments`, the shape
            factor is "match_rms_adamw", norms and biases do not decay, and under DDP the ranks
            share the work.
    """

    def __init__(self, *args: Any, muon: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.is_deepspeed_enabled:
            raise ValueError(
                "DeepSpeed flattens the parameters, and Muon needs whole matrices; use DDP or FSDP2"
            )
        if muon is not None and (self.optimizer or self.optimizer_cls_and_kwargs):
            raise ValueError("muon= builds the optimizer, but another is given; leave out one")
        self._muon_options = dict(muon or {})

    def create_scheduler(self, *args: Any, **kwargs: Any) -> Any:
        """As in Trainer. Once the optimizer is final, it also refuses what could not be saved."""
        optimizer = self._with_own_files()
        if self.args.save_on_each_node and optimizer is not None and optimizer._peers().groups:
            raise ValueError(
                "save_on_each_node wants the whole state on each node, but the ranks share it; use "
                'an output_dir that all nodes see, or give muon={"process_group": None}'
            )
        return super().create_scheduler(*args, **kwargs)

    def create_optimizer(self, model: Any = None) -> torch.optim.Optimizer:
        """Builds the optimizer with `Muon.for_model`, unless one was given."""
        if self.optimizer is not None or self.optimizer_cls_and_kwargs is not None:
            return super().create_optimizer(model)
        model, args = self.model if model is None else model, self.args
        is_sharded = self.is_fsdp_enabled or any(map(is_dtensor, model.parameters()))
        is_replicated = args.parallel_mode == ParallelMode.DISTRIBUTED and not is_sharded
        rates = {"lr": args.learning_rate, "weight_decay": args.weight_decay}
        options = {
            **rates,
            "adjust_lr_fn": "match_rms_adamw",  # So one learning rate suits both rules.
            "decay_norms": False,
            "process_group": dist.group.WORLD if is_replicated else None,
            **self._muon_options,
        }
        adamw = {**rates, "betas": (args.adam_beta1, args.adam_beta2), "eps": args.adam_epsilon}
        options["adamw"] = adamw | dict(self._muon_options.get("adamw") or {})
        self.optimizer = Muon.for_model(model, **options)
        return self.optimizer

    def _with_own_files(self) -> StatefulOptimizer | None:
        """Under FSDP, Trainer's own checkpoint holds every shard."""
        optimizer = self.optimizer
        while hasattr(optimizer, "optimizer"):  # Accelerate's wrapper.
            optimizer = optimizer.optimizer  # type: ignore[union-attr]
        is_ours = isinstance(optimizer, StatefulOptimizer) and not self.is_fsdp_enabled
        return optimizer if is_ours else None  # type: ignore[return-value]

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        if (optimizer := self._with_own_files()) is None:
            super()._save_optimizer_and_scheduler(output_dir)
            return
        folder = Path(output_dir) / _FOLDER
        if optimizer._peers().groups:
            folder.parent.mkdir(parents=True, exist_ok=True)
            optimizer.save_state_dict_to_file(folder)
        elif self.args.should_save:
            folder.mkdir(parents=True, exist_ok=True)
            optimizer.save_state_dict_to_file(folder / _UNSHARDED_FILE)
        if self.args.should_save and self.lr_scheduler is not None:
            torch.save(self.lr_scheduler.state_dict(), folder.parent / SCHEDULER_NAME)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        """Trainer's own load would also bring all swapped state to the device."""
        optimizer, folder = self._with_own_files(), Path(checkpoint or "") / _FOLDER
        if checkpoint is None or optimizer is None:
            super()._load_optimizer_and_scheduler(checkpoint)
            return
        if not folder.is_dir():
            self._load_from_plain_trainer(checkpoint)
            return
        file = folder / _UNSHARDED_FILE
        optimizer.load_state_dict_from_file(file if file.exists() else folder)
        if self.lr_scheduler is not None:
            saved = torch.load(folder.parent / SCHEDULER_NAME, weights_only=True)
            self.lr_scheduler.load_state_dict(saved)

    def _load_from_plain_trainer(self, checkpoint: str) -> None:
        try:
            super()._load_optimizer_and_scheduler(checkpoint)
        except ValueError as misfit:
            raise ValueError(
                f"{Path(checkpoint) / OPTIMIZER_NAME} holds the state of another optimizer, such "
                "as Trainer's AdamW, which this one cannot take over; to go on from its weights, "
                f'build the model with from_pretrained("{checkpoint}"), and train into a new '
                "output_dir without resume_from_checkpoint"
            ) from misfit
