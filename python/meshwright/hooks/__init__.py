"""Communication hooks for `DistributedDataParallel` (DDP), which compress its gradients.

They have the names and arguments of PyTorch's. Register one with `ddp.register_comm_hook`.
"""

import torch

from .allreduce import allreduce_hook
from .power_sgd import batched_powerSGD_hook, powerSGD_hook
from .power_sgd_state import PowerSGDState
from .sixteen_bit import bf16_compress_hook, fp16_compress_hook
from .wrappers import bf16_compress_wrapper, fp16_compress_wrapper

__all__ = [
    "PowerSGDState",
    "allreduce_hook",
    "batched_powerSGD_hook",
    "bf16_compress_hook",
    "bf16_compress_wrapper",
    "fp16_compress_hook",
    "fp16_compress_wrapper",
    "powerSGD_hook",
]

# PyTorch's manual saves the hook beside its state. Files name them by this package, so that its
# modules stay free to move.
for _saved in (PowerSGDState, powerSGD_hook, batched_powerSGD_hook):
    _saved.__module__ = __name__
torch.serialization.add_safe_globals([PowerSGDState, powerSGD_hook, batched_powerSGD_hook])
