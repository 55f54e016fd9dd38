"""Saves that are killed by the clock. The C++ tests kill a save at each of its system calls."""

import gc
import os
import random
import shutil
import signal
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from meshwright.optim import AdamW
from rank_pool import RankFailure
from state_cases import params_of

pytestmark = [
    pytest.mark.run_all,
    pytest.mark.timeout(3600),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


class Victim:
    """Steps and saves until it is killed, and logs what each step held and which saves returned."""

    def __init__(self, optimizer, save, load, log):
        self.optimizer, self.save, self.load, self.log = optimizer, save, load, log
        for param in params_of(optimizer):
            param.grad = torch.ones_like(param)

    def digest(self):
        params = params_of(self.optimizer)
        tensors = [
            *params,
            *(t for p in params for _, t in sorted(self.optimizer.state[p].items())),
        ]
        return hash(tuple(value for tensor in tensors for value in tensor.flatten().tolist()))

    def step(self):
        self.optimizer.step()
        group = self.optimizer.param_groups[0]
        group["number"] = group.get("number", 0) + 1
        return group["number"]

    def note(self, *numbers):
        with self.log.open("a") as log:
            log.write(" ".join(map(str, numbers)) + "\n")

    def save_and_note(self, wait):
        number = self.step()
        self.note(number, self.digest())
        pending = self.save(wait)
        if not wait:
            self.step()
            pending.wait()
        self.note(number)

    def run(self, wait, seconds):
        if seconds:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)  # Which ends a process as SIGKILL does.
            signal.setitimer(signal.ITIMER_REAL, seconds)
        while True:
            self.save_and_note(wait)

    def resume(self):
        """Checks that nothing is lost. Counts the saves that returned; says if a later stands."""
        self.load()
        number = self.optimizer.param_groups[0]["number"]
        lines = [[int(word) for word in line.split()] for line in self.log.read_text().splitlines()]
        returned = [line[0] for line in lines if len(line) == 1]
        assert [number, self.digest()] in lines
        assert number >= max(returned)
        self.log.write_text(f"{number} {self.digest()}\n{number}\n")
        return len(returned) - 1, number > max(returned)


def optimizer_victim(folder, rank=0, **options):
    params = [torch.nn.Parameter(torch.ones(size, dtype=torch.bfloat16)) for size in (3, 5)]
    optimizer, path = AdamW(params, master_weights=True, **options), folder / "saved"
    return Victim(
        optimizer,
        lambda wait: optimizer.save_state_dict_to_file(path, wait=wait),
        lambda: optimizer.load_state_dict_from_file(path),
        folder / f"log-{rank}",
    )


class Clock:
    """Draws moments from a span that follows the machine's speed, so that about one save ends."""

    def __init__(self, span):
        self._span, self._random = span, random.Random(0)
        self.outcomes = []

    def draw(self):
        return self._span * self._random.uniform(0.001, 1)

    def record(self, returned, unreported):
        self.outcomes.append((returned > 0, unreported))
        self._span *= 1.05 if returned == 0 else 0.95

    def require_spread(self):
        """Kills fell in the first save and in later ones, before a commit and after one."""
        assert all(set(column) == {False, True} for column in zip(*self.outcomes, strict=True))


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("swapped", [False, True])
def test_2500_kills_of_one_rank_lose_nothing(wait, swapped, tmp_path):
    victim = optimizer_victim(tmp_path, swap=tmp_path / "swap" if swapped else None)
    victim.save_and_note(wait)
    clock = Clock(0.02)
    gc.freeze()  # Or a collection in a child would copy every page.
    try:
        for _ in range(2500):
            seconds = clock.draw()
            if (child := os.fork()) == 0:
                try:
                    victim.run(wait, seconds)
                finally:
                    os._exit(1)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGALRM
            clock.record(*victim.resume())
    finally:
        gc.unfreeze()
    clock.require_spread()
    victim.save_and_note(wait)
    assert not list(tmp_path.glob("*.part"))


def rank_victim(folder, kind):
    if kind == "optimizer":
        return optimizer_victim(folder, dist.get_rank(), process_group=dist.group.WORLD)
    from meshwright.parallel import apply_plan
    from planned_models import new_model

    parallel = apply_plan(new_model(folder / "config.json"), folder / "plan.json")
    optimizer, path = parallel.make_optimizer(), folder / "saved"
    return Victim(
        optimizer,
        lambda wait: parallel.save(path, optimizer, {}, wait=wait),
        lambda: parallel.load(path, optimizer),
        folder / f"log-{dist.get_rank()}",
    )


def start(folder, kind):
    rank_victim(folder, kind).save_and_note(wait=True)


def resume(folder, kind):
    return rank_victim(folder, kind).resume()


def run_until_killed(folder, kind, wait, victim, seconds):
    resumed = rank_victim(folder, kind)
    resumed.load()
    resumed.run(wait, seconds if dist.get_rank() == victim else None)


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("kind", ["optimizer", "job"])
def test_75_kills_of_two_ranks_lose_nothing(ranks, kind, wait, tmp_path):
    from planned_models import write_plan

    config = Path(__file__).parents[1] / "parallel" / "checkpoint_v1" / "config.json"
    write_plan(Path(shutil.copy(config, tmp_path)), 2)
    ranks.run(2, start, tmp_path, kind)
    clock = Clock(0.1)
    for number in range(75):
        with pytest.raises(RankFailure, match=f"rank {number % 2} died with exit code -14"):
            ranks.run(2, run_until_killed, tmp_path, kind, wait, number % 2, clock.draw())
        clock.record(*ranks.run(2, resume, tmp_path, kind)[number % 2])
    clock.require_spread()
