"""Skips for what the older releases of PyTorch that we accept cannot do."""

import pytest
import torch


def needs_torch(release, why):
    return pytest.mark.skipif(torch.__version__ < release, reason=f"needs PyTorch {release}: {why}")


needs_torch_muon = needs_torch("2.9", "compares with torch.optim.Muon")
needs_apply_plan = needs_torch("2.9", "apply_plan refuses older ones")
needs_compiled_step = needs_torch("2.8", "Dynamo cannot trace a step before that")
