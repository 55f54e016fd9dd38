"""examples/train.py, killed and started again."""

import functools
import os
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch.distributed as dist

from meshwright import _running
from meshwright.optim._checkpoint.writing import FileContents
from meshwright.parallel import ParallelModel, apply_plan
from planned_models import new_model, own_batch, write_config, write_plan
from rank_pool import RankFailure
from torch_release import needs_apply_plan

pytestmark = needs_apply_plan

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "train.py"
JOB = {"optimizer": "muon", "swap_optimizer": True}
# Where rank 1 or the leading rank 0 dies: before which call of which function.
KILLS = {
    "training": (1, ParallelModel, "clip_grad_norm_", 6),
    "saving-the-optimizer": (1, FileContents, "write", 4),
    "saving-the-hook": (1, FileContents, "write", 6),
    "committing": (0, _running.JobSave, "commit", 2),
}


def train(config, plan, folder, kill=None):
    example = runpy.run_path(str(EXAMPLE))["train"].__globals__
    example["apply_plan"] = functools.partial(apply_plan, start_powerSGD_iter=2)
    words = ["--config", config, "--plan", plan, "--text", EXAMPLE, "--checkpoint", folder]
    words += [
        "--steps",
        7,
        "--save-every",
        4,
        "--keep",
        1,
        "--swap-folder",
        config.with_name("swap"),
    ]
    if kill and dist.get_rank() == KILLS[kill][0]:
        die_before(*KILLS[kill][1:])
    return example["train"](example["parse_options"]([str(word) for word in words]))


def die_before(owner, name, call):
    function, calls = getattr(owner, name), iter(range(1, call + 1))

    def dying(*arguments, **keywords):
        if next(calls) == call:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **keywords)

    setattr(owner, name, dying)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.run_all)


@pytest.mark.parametrize(
    ("split", "kill"),
    [
        ({"hook": "powersgd"}, "training"),
        ({"pp": 2}, "saving-the-hook"),
        slow({"hook": "fp16"}, "saving-the-optimizer"),
        slow({"hook": "powersgd"}, "committing"),
        slow({"tp": 2}, "saving-the-optimizer"),
        slow({"pp": 2, "layout": "E|t|t|L"}, "training"),
    ],
    ids=str,
)
def test_a_restart_gives_the_losses_of_an_unbroken_run(ranks, tmp_path, split, kill):
    config = write_config(tmp_path, vocab_size=256, attention_dropout=0.1)
    plan, folder = write_plan(config, 2, **JOB, **split), tmp_path / "broken"
    unbroken = ranks.run(2, train, config, plan, tmp_path / "unbroken")[0]
    assert unbroken[7] < unbroken[1]
    with pytest.raises(RankFailure, match="died with exit code -9"):
        ranks.run(2, train, config, plan, folder, kill)
    for resumed in ranks.run(2, train, config, plan, folder):
        assert resumed == {step: unbroken[step] for step in (5, 6, 7)}
    assert sorted(entry.name for entry in folder.iterdir()) == ["latest.json", "save-2"]
    assert len(list((folder / "save-2" / "optimizer").glob("*.safetensors"))) == 2


def check_another_split(config, first, second, folder):
    losses = []
    for seed, plan in enumerate((first, second)):
        parallel = apply_plan(new_model(config, seed), plan)
        optimizer = parallel.make_optimizer()
        assert parallel.load(folder, optimizer) == (None if plan is first else {"step": 1})
        if plan is first:
            parallel.forward_backward(*own_batch(0, parallel))
            optimizer.step()
            parallel.save(folder, optimizer, {"step": 1})
            with pytest.raises(ValueError, match="use plain values"):
                parallel.save(folder, optimizer, {"step": Path("2")})
        parallel.forward_backward(*own_batch(1, parallel))
        optimizer.step()
        losses.append(parallel.evaluate(*own_batch(2, parallel)).item())
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)


def test_a_save_survives_a_failed_one_and_loads_under_another_plan(ranks, tmp_path):
    config = write_config(tmp_path)
    plans = [write_plan(config, 2, f"{axis}.json", **JOB, **{axis: 2}) for axis in ("dp", "tp")]
    ranks.run(2, check_another_split, config, *plans, tmp_path / "run")


def loss_after_loading(folder, plan):
    parallel = apply_plan(new_model(folder / "config.json", seed=1), plan)
    progress = parallel.load(folder, parallel.make_optimizer())
    return parallel.evaluate(*own_batch(0, parallel)).item(), progress["loss"]


def test_format_version_1_still_loads(ranks, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("checkpoint_v1"), tmp_path / "run")
    plan = write_plan(folder / "config.json", 2, optimizer="muon")
    for found, saved in ranks.run(2, loss_after_loading, folder, plan):
        assert found == pytest.approx(saved, rel=1e-6)


@pytest.mark.run_all
def test_the_example_runs_under_torchrun(tmp_path):
    config = tmp_path / "config.json"
    config.write_bytes((ROOT / "examples" / "config.json").read_bytes())
    plan = write_plan(config, 2, **JOB, hook="fp16")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    words = [EXAMPLE, "--config", config, "--plan", plan, "--text", EXAMPLE, "--steps", "10"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"}
    output = subprocess.check_output(
        [*launch, *words, "--checkpoint", tmp_path / "run"], env=environment, text=True
    )
    assert "step    10  loss" in output
    assert "tokens/s" in output
