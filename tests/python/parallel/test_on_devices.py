"""Runs job_on_devices.py on up to four accelerators, or on two CPU ranks to test the job itself."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from planned_models import write_config, write_plan
from torch_release import needs_apply_plan

pytestmark = needs_apply_plan

JOB = Path(__file__).parents[1] / "job_on_devices.py"


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "on_accelerator",
    [
        pytest.param(True, marks=pytest.mark.accelerator),
        pytest.param(False, marks=pytest.mark.run_all),
    ],
)
def test_a_plan_the_hooks_and_sharded_muon(on_accelerator, tmp_path):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    environment |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    if on_accelerator:
        kind, count = torch.accelerator.current_accelerator().type, torch.accelerator.device_count()
        size = max(ranks for ranks in (1, 2, 4) if ranks <= count)
    else:
        kind, size = "cpu", 2
        environment["CUDA_VISIBLE_DEVICES"] = ""
    config = write_config(tmp_path)
    plan = write_plan(config, size, dp=size, optimizer="muon", hook="fp16")
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={size}"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    finished = subprocess.run(
        [*launcher, JOB, config, plan], env=environment, capture_output=True, text=True, check=False
    )
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count(f"passed on {kind}") == size
