"""The kernels' machine code, for GPUs that need not be there. Triton caches what it compiles."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton", minversion="3.6")

SCRIPT = Path(__file__).parents[1] / "compiled_kernels.py"
# The instructions of the matrix units, those that feed them, and a block's most shared memory.
EXPECTED = {
    "sm_80": ("mma.sync", "cp.async.cg", 99 << 10),  # The memory is that of sm_86 and sm_89.
    "sm_90": ("wgmma", "cp.async.bulk.tensor", 227 << 10),
    "sm_100": ("tcgen05.mma", "cp.async.bulk.tensor", 227 << 10),
    "gfx942": ("v_mfma", "load_dwordx4", 64 << 10),
}
MUON = {"scan", "measure", "advance", "gemm", "apply"}
OTHERS = {"iterate_on_chip", "adamw", "pack", "average_packed", "unpack_average"}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("target", "everything"),
    [("sm_90", False), *(pytest.param(name, True, marks=pytest.mark.run_all) for name in EXPECTED)],
)
def test_they_use_the_matrix_units_and_spill_nothing(target, everything):
    environment = {**os.environ, "TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, SCRIPT, target, *["--all"] * everything]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    print(finished.stdout)
    kernels = [json.loads(line) for line in finished.stdout.splitlines()]
    assert {kernel["name"] for kernel in kernels} == (MUON | OTHERS if everything else MUON)
    multiplies, feeds, most_shared = EXPECTED[target]
    for kernel in kernels:
        assert kernel["spilled"] == 0, kernel
        assert kernel["shared"] <= most_shared, kernel
        if kernel["name"] in ("gemm", "iterate_on_chip"):
            assert multiplies in kernel["instructions"], kernel
        if kernel["name"] == "gemm":
            assert feeds in kernel["instructions"], kernel
    # The first step's tensors are aligned, so its passes move 16 bytes at a time.
    for kernel in kernels[: len(MUON) + 1]:
        if kernel["name"] != "gemm":
            assert {"ld.global.v4", "load_dwordx4"}.intersection(kernel["instructions"]), kernel
