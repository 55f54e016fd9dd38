"""Runs a plan on `torch.distributed`. It needs PyTorch 2.9 or later, and transformers."""

from meshwright.parallel.apply import apply_plan
from meshwright.parallel.parallel_model import ParallelModel

__all__ = ["ParallelModel", "apply_plan"]
