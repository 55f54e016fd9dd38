"""Each way to install, tried outside the checkout. All but the CMake package build from scratch."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.run_all, pytest.mark.timeout(1500)]

ROOT = Path(__file__).resolve().parents[2]
JOB = "deepseek-v3 --device h800 --nodes 256 --seq-length 4096 --global-batch-size 15360"

PLAN_WITHOUT_TORCH = """
import importlib.util, pathlib, meshwright
assert importlib.util.find_spec("torch") is None
result = meshwright.plan("gpt2", device="h800", nodes=1, seq_length=1024, global_batch_size=64)
assert result.plans[0].fits
assert (pathlib.Path(meshwright.__file__).parent / "_planning.pyi").is_file()
"""

# Newton-Schulz takes the singular values 0.6 and 0.8 to these.
MUON_STEP = """
import torch
from meshwright.optim import Muon
weight = torch.nn.Parameter(torch.zeros(2, 3))
weight.grad = torch.tensor([[3.0, 0, 0], [0, 4, 0]])
Muon([weight], lr=1, backend="native").step()
torch.testing.assert_close(weight.diagonal(), torch.tensor([-0.72, -1.12]), atol=0.05, rtol=0)
"""


def run(*words, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def build_wheel(folder):
    # In a folder beside build/, so that a compiler cache can reuse its objects.
    options = ["--wheel", "--no-isolation", "-Cbuild-dir=build-wheel"]
    run(sys.executable, "-m", "build", *options, "--outdir", folder, cwd=ROOT)
    return next(folder.glob("*.whl")).as_uri()


def build_source_distribution(folder):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", folder, cwd=ROOT)
    return next(folder.glob("*.tar.gz")).as_uri()


def git_url(_folder):
    return "git+" + ROOT.as_uri()


@pytest.mark.parametrize(
    "source", [build_wheel, build_source_distribution, git_url], ids=["wheel", "sdist", "git"]
)
def test_pip_gives_the_command_the_module_and_muon(source, tmp_path):
    url = source(tmp_path / "dist")
    run(sys.executable, "-m", "venv", "fresh", cwd=tmp_path)
    python = tmp_path / "fresh/bin/python"
    run(python, "-m", "pip", "install", url, cwd=tmp_path)

    planned = run(tmp_path / "fresh/bin/meshwright", "plan", *JOB.split(), "--json", cwd=tmp_path)
    assert json.loads(planned)["plans"][0]["fits"]
    run(python, "-c", PLAN_WITHOUT_TORCH, cwd=tmp_path)

    # The extra is met by the PyTorch that these tests run on, which saves fetching several GB.
    packages = next(tmp_path.glob("fresh/lib/python*/site-packages"))
    torch_packages = Path(importlib.util.find_spec("torch").origin).parents[1]
    (packages / "torch.pth").write_text(str(torch_packages))
    run(python, "-m", "pip", "install", "meshwright[torch]", cwd=tmp_path)
    run(python, "-c", MUON_STEP, cwd=tmp_path)


def test_cmake_finds_the_installed_library(tmp_path):
    prefix = tmp_path / "prefix"
    run("cmake", "--install", ROOT / "build", "--prefix", prefix, cwd=tmp_path)
    for header in prefix.rglob("*.h"):
        for private in ("<fmt/", "<nlohmann/", "<utf8", "<xxhash"):
            assert private not in header.read_text(), header

    # Each header of release 0.1.0 keeps its path, and they compile together with nothing else.
    released = ROOT / "tests/cpp/released/headers.h"
    paths = set(re.findall(r"#include <(meshwright/.+)>", released.read_text()))
    assert len(paths) == 57
    assert [path for path in paths if not (prefix / "include" / path).is_file()] == []
    flags = ["-std=c++20", "-fsyntax-only", "-DMESHWRIGHT_PLANNING", "-DMESHWRIGHT_RUNNING"]
    run("c++", *flags, "-I", prefix / "include", "-x", "c++", released, cwd=tmp_path)

    example = ROOT / "examples/cmake-consumer"
    run("cmake", "-S", example, "-B", "consumer", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "consumer", cwd=tmp_path)
    plan, step = run("consumer/consumer", cwd=tmp_path).splitlines()
    assert plan.startswith("16 devices")
    assert step == "diagonal -0.7 -1.1"
