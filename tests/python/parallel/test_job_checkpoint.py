"""No save of a job is lost, and none is loaded damaged."""

import os
import pickle
import resource
import shutil
import time
import warnings
from collections import Counter, OrderedDict
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import pytest
import safetensors.torch
import torch
import torch.distributed as dist

from damages import each_damage
from meshwright.optim._checkpoint import writing
from meshwright.optim._sharding.local_tensors import local_part
from meshwright.parallel import apply_plan
from meshwright.parallel._checkpoint import plain_values
from planned_models import new_model, own_batch, write_plan
from state_cases import snapshot
from torch_release import needs_apply_plan

pytestmark = needs_apply_plan

STORED = {version: Path(__file__).with_name(f"checkpoint_v{version}") for version in (1, 2)}


def plan_in(folder, **split):
    config = Path(shutil.copy(STORED[1] / "config.json", folder))
    return write_plan(config, 2, optimizer="muon", **split)


class Run:
    def __init__(self, plan, seed=0, **options):
        model = new_model(plan.with_name("config.json"), seed)
        self.parallel = apply_plan(model, plan, start_powerSGD_iter=2)
        self.optimizer = self.parallel.make_optimizer(**options)
        self.folder, self.step = plan.with_name("run"), 0

    def train(self):
        self.step += 1
        self.parallel.forward_backward(*own_batch(self.step, self.parallel))
        self.optimizer.step()
        return self

    def save(self, **options):
        return self.parallel.save(self.folder, self.optimizer, {"step": self.step}, **options)

    def load(self, name=""):
        return self.parallel.load(self.folder / name, self.optimizer)

    def contents(self):
        """All that a load restores, in a form that compares with ==."""
        weights = [local_part(weight) for weight in self.parallel.module.state_dict().values()]
        hooks = [state.state_dict() for state in self.parallel.hook_states]
        everything = [weights, snapshot(self.optimizer), hooks, torch.get_rng_state()]
        return [part.numpy().tobytes() for part in plain_values.pack(everything)]

    def names(self):
        dist.barrier()
        names = sorted(os.listdir(self.folder))
        dist.barrier()
        return names


@contextmanager
def by_rank_0(context):
    dist.barrier()
    with context if dist.get_rank() == 0 else nullcontext():
        dist.barrier()
        yield
        dist.barrier()
    dist.barrier()


def damages_for_all(path, flips):
    """each_damage on every rank, done by rank 0."""
    cases = list(each_damage(path, flips))
    return [(file, by_rank_0(damage)) for file, damage in cases]


def refuse_every_damage(plan):
    run = Run(plan).train().train().train()
    run.save()
    before = run.train().contents()
    for file, damage in damages_for_all(run.folder / "save-1", flips=3):
        with damage, pytest.raises((ValueError, FileNotFoundError)) as refusal:
            run.load()
        assert file.name in str(refusal.value)
        assert str(file.parent) in str(refusal.value)
    assert run.contents() == before


@pytest.mark.parametrize(
    "split", [{"hook": "powersgd"}, pytest.param({"tp": 2}, marks=pytest.mark.run_all)], ids=str
)
def test_every_damage_to_the_only_save_is_refused_by_name(ranks, tmp_path, split):
    ranks.run(2, refuse_every_damage, plan_in(tmp_path, **split))


def fall_back_from_every_damage(plan):
    run, contents = Run(plan), {}
    for step in 1, 2:
        run.train().save(keep=2)
        contents[step] = run.contents()
    newest = damages_for_all(run.folder / "save-2", flips=0)
    for file, damage in [*newest, *damages_for_all(run.folder / "latest.json", flips=10)]:
        with damage, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                step = run.load()["step"]
            except ValueError as error:  # A flipped digit can make a format a later one.
                assert f"{file.name} has format version" in str(error)  # noqa: PT017
                continue
        assert step == (2 if file.name == "latest.json" else 1)
        assert run.contents() == contents[step]
        assert file.name in str(caught[0].message)


def test_every_damage_to_the_newest_save_falls_back_with_a_warning(ranks, tmp_path):
    ranks.run(2, fall_back_from_every_damage, plan_in(tmp_path))


def damage_format_1(plan):
    run = Run(plan)
    run.load()
    saved = run.contents()
    for file, damage in damages_for_all(run.folder / "save-1", flips=4):
        before = run.train().contents()
        with damage:
            try:
                run.load()
            except (ValueError, FileNotFoundError) as error:
                assert str(file.parent) in str(error)  # noqa: PT017
                assert run.contents() == before
            else:  # It has bytes that mean nothing, such as padding.
                assert run.contents() == saved


def test_format_1_is_checked_as_far_as_it_can_be(ranks, tmp_path):
    shutil.copytree(STORED[1], tmp_path / "run")
    ranks.run(2, damage_format_1, plan_in(tmp_path))


def resume_without_the_pointer(plan):
    run = Run(plan, seed=1)
    with pytest.warns(UserWarning, match="latest.json is missing"):
        progress = run.load()
    loss = run.parallel.evaluate(*own_batch(0, run.parallel)).item()
    assert loss == pytest.approx(progress["loss"], rel=1e-6)
    assert run.load("save-1") == progress
    run.train().save(keep=2)
    assert run.names() == ["latest.json", "save-1", "save-2"]
    run.train().save(keep=2)
    assert run.names() == ["latest.json", "save-2", "save-3"]


@pytest.mark.parametrize("version", STORED)
def test_a_stored_save_loads_without_latest_json_and_training_goes_on(ranks, tmp_path, version):
    shutil.copytree(STORED[version] / "save-1", tmp_path / "run" / "save-1")
    ranks.run(2, resume_without_the_pointer, plan_in(tmp_path))


def remove_only_what_is_ours(plan):
    first = Run(plan)
    for _ in range(4):
        first.train().save(keep=3)
    assert first.names() == ["latest.json", "save-2", "save-3", "save-4"]
    if dist.get_rank() == 0:
        next(first.folder.glob("save-4/weights/*rank-00001*")).write_bytes(b"damaged")

    resumed = Run(plan)
    assert resumed.load("save-2") == {"step": 2}
    with pytest.warns(UserWarning, match="save-4 is passed over"):
        assert resumed.load() == {"step": 3}
    resumed.train().save()
    assert resumed.names() == ["latest.json", "save-2", "save-4", "save-5"]
    Run(plan).train().save()
    assert resumed.names() == ["latest.json", "save-2", "save-4", "save-5", "save-6"]
    with pytest.raises(ValueError, match="keep must be"):
        resumed.save(keep=0)


def test_keep_removes_only_saves_that_this_run_wrote_or_resumed_from(ranks, tmp_path):
    ranks.run(2, remove_only_what_is_ours, plan_in(tmp_path))


def save_in_the_background(plan):
    run = Run(plan, swap=plan.with_name("swap")).train().train().train()
    saved, progress = run.contents(), {"seen": torch.ones(2)}
    pending = run.parallel.save(run.folder, run.optimizer, progress, wait=False)
    progress["seen"] += 1
    unbroken = run.train().train().contents()
    pending.wait()

    resumed = Run(plan, seed=1)
    with mock.patch.object(torch, "load", side_effect=AssertionError):
        assert resumed.load()["seen"].tolist() == [1, 1]
    assert resumed.contents() == saved
    resumed.step = 3
    assert resumed.train().train().contents() == unbroken


@pytest.mark.parametrize(
    "split", [{"hook": "powersgd"}, pytest.param({"tp": 2}, marks=pytest.mark.run_all)], ids=str
)
def test_a_background_save_holds_the_step_of_the_call(ranks, tmp_path, split):
    ranks.run(2, save_in_the_background, plan_in(tmp_path, **split))
    files = [file for file in (tmp_path / "run").rglob("*") if file.is_file()]
    assert {file.suffix for file in files} == {".json", ".safetensors"}
    parts = [safetensors.torch.load_file(file) for file in files if file.suffix != ".json"]
    assert any("model.embed_tokens.weight" in part for part in parts)


def save_beside_a_compiled_step(plan):
    run, export = Run(plan).train(), writing.to_dlpack
    saved = run.contents()
    inputs = [tensor for state in run.optimizer.state.values() for tensor in state.values()]
    run.optimizer._is_stepped_by_a_graph = True
    with mock.patch.object(writing, "to_dlpack", lambda t: time.sleep(0.005) or export(t)):
        pending = run.save(wait=False)
        for tensor in inputs:  # As the graph does, which holds them and asks no one.
            tensor.add_(1)
        pending.wait()
    run.load()
    assert run.contents() == saved


def test_a_background_save_lets_go_of_the_state_before_a_compiled_step(ranks, tmp_path):
    ranks.run(2, save_beside_a_compiled_step, plan_in(tmp_path))


def save_past_a_size_limit(plan):
    run, before = Run(plan).train(), resource.getrlimit(resource.RLIMIT_FSIZE)
    run.save(wait=False).wait()
    for victim, wait in (0, True), (1, True), (1, False):
        if dist.get_rank() == victim:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
        try:
            with pytest.raises(OSError, match="free some space"):
                run.train().save(wait=wait).wait()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert run.names() == ["latest.json", "save-1"]
    assert run.load() == {"step": 1}


def test_a_size_limit_is_an_oserror_on_every_rank(ranks, tmp_path):
    ranks.run(2, save_past_a_size_limit, plan_in(tmp_path))


def test_progress_keeps_its_values_and_types():
    numbers = torch.arange(6).view(2, 3)
    progress = {
        "plain": [None, True, 2**70, float("-inf"), "é\ud800", b"\0", bytearray(b"a"), 1j],
        (1, 2): OrderedDict(milestones=Counter([3, 3]), seen={4}, size=torch.Size([2])),
        "torch": (torch.bfloat16, torch.device("cpu"), torch.nn.Parameter(torch.ones(1))),
        "tensors": [numbers.T, numbers[:1, 1], numbers > 2, torch.tensor(1j).conj(), numbers[:0]],
    }
    text, *tensors = (part.clone() for part in plain_values.pack(progress))
    assert repr(plain_values.unpack(bytes(text.tolist()), tensors)) == repr(progress)
    for value in Path("a"), numbers.to("meta"), pickle.Pickler:
        with pytest.raises(ValueError, match="use plain values"):
            plain_values.pack({"value": value})
