"""Makes Accelerate's checkpoints hold the optimizer state of every rank."""

from typing import Any

from torch.utils.hooks import RemovableHandle

from meshwright.optim._base import StatefulOptimizer

__all__ = ["consolidate_on_save"]


def consolidate_on_save(accelerator: Any) -> RemovableHandle:
    """Makes `accelerator.save_state()` collect the optimizer state of all ranks before it saves.

    Call it once if an optimizer has `process_group=`. Accelerate saves only the main process's
    `state_dict()`, which would otherwise lack the state that other ranks own. Returns a handle
    whose `remove()` undoes the call.
    """

    def consolidate(*models_weights_and_folder: Any) -> None:
        for prepared in accelerator._optimizers:
            if isinstance(prepared.optimizer, StatefulOptimizer):
                prepared.optimizer.consolidate_state_dict()

    if accelerator.project_configuration.save_on_each_node:
        raise ValueError(
            "save_on_each_node needs the whole state on several ranks, but only one gets it; turn "
            "it off, or call save_state_dict_to_file with a path that all nodes share"
        )
    handle: RemovableHandle = accelerator.register_save_state_pre_hook(consolidate)
    return handle
