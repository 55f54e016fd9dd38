"""One rank's share of a model, and the steps of training it."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor.parallel import loss_parallel

from meshwright import _running
from meshwright.hooks import PowerSGDState
from meshwright.optim import AdamW, BackgroundSave, Muon
from meshwright.parallel._checkpoint import loading, saving
from meshwright.parallel._checkpoint.contents import Job
from meshwright.parallel.data_parallel import LocalStage
from meshwright.parallel.export import export
from meshwright.parallel.fully_sharded import ShardedStage
from meshwright.parallel.gradients import Gradients
from meshwright.parallel.loss import Loss
from meshwright.parallel.origin import Origin
from meshwright.parallel.pipeline import Schedule, prepare_again
from meshwright.parallel.plans import AnyPlan, shards_parameters
from meshwright.parallel.stage import Stage


@dataclass(eq=False, repr=False)
class ParallelModel:
    """This rank's share of a model, as `apply_plan` returns it. Every rank must call each method.

    It also unpacks as `parts, mesh, schedule`.

    Attributes:
        plan: The plan that is being run.
        device: This rank's device.
        mesh: The `DeviceMesh`, whose dimensions are "pp", "dp" and "tp".
        parts: This rank's pipeline stages, in forward order.
        module: The parameters of all the parts, under their names in the whole model. With TP or
            FSDP they are DTensors.
        schedule: PyTorch's pipeline schedule. Its `step` also finishes the gradients, as
            `forward_backward` does.
        hook_states: A `PowerSGDState` for each part, if the hook is PowerSGD.
    """

    plan: AnyPlan
    device: torch.device
    mesh: DeviceMesh
    parts: list[Stage]
    module: Stage
    schedule: Schedule
    hook_states: list[PowerSGDState]
    _stages: list[LocalStage | ShardedStage]
    _loss: Loss
    _gradients: Gradients
    _origin: Origin

    def __post_init__(self) -> None:
        # Otherwise the last stage keeps every micro-batch's logits. PyTorch 2.9 has no such option.
        can_drop = "return_outputs" in inspect.signature(self.schedule.step).parameters
        self._step_options: dict[str, Any] = {"return_outputs": False} if can_drop else {}
        whole_step = functools.partial(self._whole_step, self.schedule.step)
        self.schedule.step = whole_step  # type: ignore[method-assign]
        self._own_saves = _running.OwnSaves()

    def __iter__(self) -> Iterator[Any]:
        return iter((self.parts, self.mesh, self.schedule))

    @property
    def batch_shape(self) -> tuple[int, int]:
        """The shape of one data-parallel replica's tokens in a step: sequences by length."""
        return self.plan.job.global_batch_size // self.plan.dp, self.plan.job.seq_length

    def forward_backward(self, tokens: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Replaces the gradients by those of one global batch, and returns its loss on every rank.

        `tokens` and `labels` have `batch_shape`, and are the same on the ranks of one replica:
        those with the same `mesh.get_local_rank("dp")`. `labels[i, j]` is the token that follows
        `tokens[i, j]`, or -100 to leave it out. The loss is the mean over all that remain.
        """
        return self._run(self.schedule.step, tokens, labels)

    @torch.no_grad()
    def evaluate(self, tokens: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Returns the loss of one global batch in evaluation mode, and computes no gradients."""
        self.module.eval()
        try:
            return self._run(self.schedule.eval, tokens, labels)
        finally:
            self.module.train()
            prepare_again(self.schedule)

    def clip_grad_norm_(self, max_norm: float) -> torch.Tensor:
        """Clips by the 2-norm of the whole model's gradients, and returns that norm."""
        return self._gradients.clip(max_norm)

    def make_optimizer(self, **options: Any) -> Muon | AdamW:
        """Builds the plan's optimizer, sharded and swapped as the plan says.

        `options` go to `Muon.for_model` or `AdamW`. Swap is to "host" unless `swap` says otherwise.
        """
        has_replicas = self.plan.dp > 1 and not shards_parameters(self.plan)
        if self.plan.distributed_optimizer and has_replicas:
            options.setdefault("process_group", self.mesh.get_group("dp"))
        if self.plan.job.swap_optimizer:
            options.setdefault("swap", "host")
        if self.plan.job.optimizer == "muon":
            return Muon.for_model(self.module, **options)
        parameters = list(self.module.named_parameters())
        if self.plan.job.lora_rank:
            parameters = [(name, weight) for name, weight in parameters if weight.requires_grad]
        return AdamW(parameters, **options)

    def save(
        self,
        folder: str | os.PathLike[str],
        optimizer: Muon | AdamW,
        progress: dict[str, Any],
        *,
        keep: int = 1,
        wait: bool = True,
    ) -> BackgroundSave | None:
        """Saves the weights, the optimizer, the hook's and the random state, and `progress`.

        Args:
            folder: A folder that all ranks share. Earlier saves stay until this one is complete.
            optimizer: The result of `make_optimizer`.
            progress: Your own plain values and tensors, such as the step and a scheduler's state.
            keep: How many of the saves that this object wrote or loaded stay in `folder`, this one
                included. No other save is ever removed.
            wait: If False, a thread writes the current step while later ones are taken. Call
                `wait()` on the result to know that it is on the disk.
        """
        job = self._job(optimizer)
        return saving.save(Path(folder), job, progress, self._own_saves, keep, wait)

    def load(
        self, folder: str | os.PathLike[str], optimizer: Muon | AdamW
    ) -> dict[str, Any] | None:
        """Restores the newest whole save and returns its `progress`; None if none was ever made.

        `folder` may also be one save, such as "run/save-3". A damaged save is passed over with a
        warning. If none is whole, this raises and changes nothing.
        """
        return loading.load(Path(folder), self._job(optimizer), self._own_saves)

    def export(self, folder: str | os.PathLike[str], *, dtype: torch.dtype | None = None) -> None:
        """Writes the model so that `from_pretrained` opens it; of a peft model, the adapter.

        Args:
            folder: A folder that all ranks share. One that already holds a model is refused.
            dtype: By default that of the model that `apply_plan` was given; fp32 for an adapter.
        """
        export(Path(folder), self.module, self.mesh, self._origin, dtype)

    def _job(self, optimizer: Muon | AdamW) -> Job:
        plan = self.plan
        split = f"tp {plan.tp}, pp {plan.pp}, dp {plan.dp}, {plan.rank_order}, {plan.layout}"
        return Job(
            self.module,
            optimizer,
            self.hook_states,
            self.device,
            self.mesh,
            split,
            is_sharded=shards_parameters(plan),
            keeps_frozen=not plan.job.lora_rank,
        )

    def _run(self, step: Any, tokens: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        for name, given in (("tokens", tokens), ("labels", labels)):
            if given.shape != self.batch_shape:
                raise ValueError(
                    f"{name} must have shape {list(self.batch_shape)}, the plan's global batch "
                    f"over DP {self.plan.dp} by its sequence length, but have {list(given.shape)}"
                )
        inputs = [tokens.to(self.device, torch.int64).contiguous()] if self.module.first else []
        target = labels.to(self.device, torch.int64) if self.module.last else None
        losses: list[torch.Tensor] = []
        step(*inputs, target=target, losses=losses, **self._step_options)
        loss = (
            torch.stack(losses).detach().mean() if losses else torch.zeros((), device=self.device)
        )
        dist.all_reduce(loss)
        return loss / (self.plan.dp * self.plan.tp)

    def _whole_step(self, step: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        """The schedule's own `step`, with what must come before and after it."""
        if self.module.last and options.get("target") is not None:
            self._loss.begin_step(options["target"])
        for stage in self._stages:
            stage.begin_step()
        try:
            with loss_parallel() if self.plan.tp > 1 else contextlib.nullcontext():
                outputs = step(*inputs, **options)
        finally:
            for stage in self._stages:
                stage.end_step()
        if torch.is_grad_enabled():
            self._gradients.collect(self._stages)
        return outputs
