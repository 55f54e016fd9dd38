"""Saves that are killed by the clock. The C++ tests kill a save at each of its system calls."""

import gc
import json
import os
import random
import shutil
import signal
import traceback
from contextlib import suppress
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from meshwright.optim import AdamW
from state_cases import params_of
from torch_release import needs_apply_plan

pytestmark = [
    pytest.mark.run_all,
    pytest.mark.timeout(3600),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


def fork(function, *arguments):
    gc.freeze()  # Or a collection in the child would copy every page.
    if pid := os.fork():
        gc.unfreeze()
        return pid
    try:
        function(*arguments)
        os._exit(0)
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(1)


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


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
    outcomes, child_end = os.pipe()

    def check_and_run(seconds):
        os.write(child_end, json.dumps(victim.resume()).encode())
        victim.run(wait, seconds)

    for _ in range(2500):
        assert exit_code(fork(check_and_run, clock.draw())) == -signal.SIGALRM
        clock.record(*json.loads(os.read(outcomes, 100)))
    os.close(outcomes)
    os.close(child_end)
    victim.resume()
    clock.require_spread()
    victim.save_and_note(wait)
    assert not list(tmp_path.glob("*.part"))


def job_victim(folder, model):
    from meshwright.parallel import apply_plan

    parallel = apply_plan(model, folder / "plan.json")
    optimizer, path = parallel.make_optimizer(), folder / "saved"
    return Victim(
        optimizer,
        lambda wait: parallel.save(path, optimizer, {}, wait=wait),
        lambda: parallel.load(path, optimizer),
        folder / f"log-{dist.get_rank()}",
    )


def run_rank(rank, folder, model, launch, wait, seconds):
    """Checks what the last launch left, and saves until it is killed or its partner is."""
    store = dist.FileStore(str(folder / f"store-{launch}"), 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
    if model is None:
        victim = optimizer_victim(folder, rank, process_group=dist.group.WORLD)
    else:
        victim = job_victim(folder, model)
    if launch == 0:
        victim.save_and_note(wait)
    (folder / f"checked-{launch}-{rank}").write_text(json.dumps(victim.resume()))
    dist.barrier()
    with suppress(RuntimeError):  # From gloo, once the partner is gone.
        victim.run(wait, seconds if rank == launch % 2 else None)


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("kind", ["optimizer", pytest.param("job", marks=needs_apply_plan)])
def test_75_kills_of_two_ranks_lose_nothing(kind, wait, tmp_path, monkeypatch):
    # Only now, since each import makes a fork slower; and here, so that no child repeats one.
    import meshwright.parallel  # noqa: F401
    from planned_models import new_model, write_plan

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    config = Path(__file__).parents[1] / "parallel" / "checkpoint_v1" / "config.json"
    write_plan(Path(shutil.copy(config, tmp_path)), 2)
    model, clock = new_model(config) if kind == "job" else None, Clock(0.1)
    for launch in range(75 + 1):  # The last one checks the kill before it.
        seconds = clock.draw()
        pids = [fork(run_rank, rank, tmp_path, model, launch, wait, seconds) for rank in (0, 1)]
        killed, partner = exit_code(pids[launch % 2]), pids[1 - launch % 2]
        os.kill(partner, signal.SIGKILL)  # As torchrun would.
        assert exit_code(partner) in (0, -signal.SIGKILL)
        assert killed == -signal.SIGALRM
        checked = [json.loads((tmp_path / f"checked-{launch}-{r}").read_text()) for r in (0, 1)]
        clock.record(*checked[1 - launch % 2])
    clock.require_spread()
