"""A save is of one whole step or is refused, whatever threads, forks and signals do."""

import faulthandler
import os
import pickle
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

from meshwright.optim._checkpoint import writing
from state_cases import assert_file_holds, assert_same, make_optimizer, make_params, snapshot, train

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def with_hook_in_step(**options):
    """An optimizer after step 1, and a list. Halfway, a step calls what was put in the list."""
    hooks = []

    def split_concat(matrix, ortho_fn):
        if matrix.shape == (3, 16) and hooks:
            hooks.pop()()
        return ortho_fn(matrix)

    optimizer = make_optimizer(make_params(), **options)
    optimizer.param_groups[0]["split_concat_func"] = split_concat
    return train(optimizer, 1), hooks


def fail():
    raise ZeroDivisionError


def test_a_callback_that_raises_marks_the_optimizer_until_a_load(backend, any_swap, tmp_path):
    optimizer, hooks = with_hook_in_step(backend=backend, swap=any_swap)
    optimizer.save_state_dict_to_file(path := tmp_path / "saved")
    saved = snapshot(optimizer)
    hooks.append(fail)
    with pytest.raises(ZeroDivisionError):
        train(optimizer, 2)
    assert train(optimizer, 3).interrupted  # A whole step on top mends nothing.
    for save in (
        lambda: optimizer.save_state_dict_to_file(path),
        lambda: optimizer.save_state_dict_to_file(path, wait=False),
        optimizer.state_dict,
        lambda: pickle.dumps(optimizer),
    ):
        with pytest.raises(RuntimeError, match="a step or a load has not finished"):
            save()
    assert_file_holds(path, saved)
    optimizer.load_state_dict_from_file(path)
    assert not optimizer.interrupted

    hooks.append(fail)
    with pytest.raises(ZeroDivisionError):
        train(optimizer, 2)
    optimizer.interrupted = False
    optimizer.save_state_dict_to_file(path)
    assert_file_holds(path, snapshot(optimizer))


def test_a_callback_that_raises_before_any_change_marks_nothing(any_swap):
    optimizer = train(make_optimizer(make_params(), swap=any_swap), 1)
    optimizer.param_groups[1]["lr_ratio"] = lambda _: fail()
    before = snapshot(optimizer)
    with pytest.raises(ZeroDivisionError):
        train(optimizer, 2)
    assert not optimizer.interrupted
    assert_same(snapshot(optimizer), before)


def test_ctrl_c_waits_for_the_end_of_the_step_unless_it_is_repeated(any_swap, tmp_path):
    optimizer, hooks = with_hook_in_step(swap=any_swap)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        hooks.append(lambda: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            train(optimizer, 2)
        optimizer.save_state_dict_to_file(tmp_path / "saved")
        assert_file_holds(tmp_path / "saved", snapshot(train(with_hook_in_step()[0], 2)))

        hooks.append(lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
        with pytest.raises(KeyboardInterrupt):
            train(optimizer, 3)
        assert optimizer.interrupted
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_preemption_handler_saves_a_whole_step_and_a_callback_is_refused(any_swap, tmp_path):
    optimizer, hooks = with_hook_in_step(swap=any_swap)

    def save(*_):
        optimizer.save_state_dict_to_file(tmp_path / "saved")

    previous = signal.signal(signal.SIGUSR1, save)
    try:
        hooks.append(lambda: signal.raise_signal(signal.SIGUSR1))
        saved = snapshot(train(optimizer, 2))
    finally:
        signal.signal(signal.SIGUSR1, previous)
    hooks.append(save)
    with pytest.raises(RuntimeError, match="has not finished"):
        train(optimizer, 3)
    assert_file_holds(tmp_path / "saved", saved)


def test_a_save_from_a_thread_waits_for_the_step(backend, any_swap, tmp_path):
    optimizer, hooks = with_hook_in_step(backend=backend, swap=any_swap)
    saver = threading.Thread(target=optimizer.save_state_dict_to_file, args=[tmp_path / "saved"])
    hooks.append(lambda: (saver.start(), saver.join(0.05)))
    train(optimizer, 2)
    saver.join()
    assert_file_holds(tmp_path / "saved", snapshot(optimizer))


def before_writing(monkeypatch, action):
    """Calls `action` once, when a save has written its first tensor."""
    export, calls = writing.to_dlpack, []

    def exporting(tensor):
        calls.append(None)
        if len(calls) == 2:
            action()
        return export(tensor)

    monkeypatch.setattr(writing, "to_dlpack", exporting)


def test_a_step_from_a_thread_waits_for_the_save(any_swap, monkeypatch, tmp_path):
    optimizer = train(make_optimizer(make_params(), swap=any_swap), 1)
    saved, stepper = snapshot(optimizer), threading.Thread(target=train, args=[optimizer, 2])
    before_writing(monkeypatch, lambda: (stepper.start(), stepper.join(0.05)))
    optimizer.save_state_dict_to_file(tmp_path / "saved")
    stepper.join()
    assert_file_holds(tmp_path / "saved", saved)


def test_a_second_ctrl_c_stops_a_save(monkeypatch, tmp_path):
    optimizer = train(make_optimizer(make_params()), 1)
    before_writing(monkeypatch, lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            optimizer.save_state_dict_to_file(tmp_path / "saved")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not os.listdir(tmp_path)


def test_a_step_keeps_a_handler_that_was_installed_from_c(tmp_path):
    arrived = []
    previous = signal.signal(signal.SIGUSR1, lambda number, _: arrived.append(number))
    with (tmp_path / "stacks").open("w") as stacks:
        faulthandler.register(signal.SIGUSR1, stacks, all_threads=False, chain=True)
        try:
            train(make_optimizer(make_params()), 1)
            signal.raise_signal(signal.SIGUSR1)
        finally:
            faulthandler.unregister(signal.SIGUSR1)
            signal.signal(signal.SIGUSR1, previous)
    assert arrived == [signal.SIGUSR1]
    assert "most recent call first" in (tmp_path / "stacks").read_text()


class Fork:
    """Runs `action` in a child, which stops wherever it calls pause() until finish() is called."""

    def __init__(self, action):
        (self._paused, paused), (resume, self._resume) = os.pipe(), os.pipe()
        if (pid := os.fork()) == 0:
            status = 1
            try:
                action(lambda: (os.write(paused, b"."), os.read(resume, 1)))
                status = 0
            finally:
                os._exit(status)
        self._pid = pid
        os.close(paused)
        os.close(resume)
        assert os.read(self._paused, 1)

    def finish(self):
        os.write(self._resume, b".")
        assert os.waitpid(self._pid, 0)[1] == 0
        os.close(self._paused)
        os.close(self._resume)


@pytest.mark.parametrize("moment", ["before the save", "in the save"])
def test_a_fork_saves_its_own_step_or_is_refused(any_swap, moment, monkeypatch, tmp_path):
    optimizer = train(make_optimizer(make_params(), swap=any_swap), 1)
    path, saved = tmp_path / "saved", snapshot(optimizer)
    shares_files = isinstance(any_swap, os.PathLike)

    def save(pause):
        before_writing(monkeypatch, pause) if moment == "in the save" else pause()
        if not shares_files:
            return optimizer.save_state_dict_to_file(path)
        for attempt in lambda: optimizer.save_state_dict_to_file(path), optimizer.state_dict:
            with pytest.raises(RuntimeError, match=r"through a fork.*wait=False"):
                attempt()
        return None

    child = Fork(save)
    train(optimizer, 2)
    child.finish()
    assert_same(snapshot(optimizer), snapshot(train(make_optimizer(make_params()), 1, 2)))
    if shares_files:
        assert not path.exists()
    else:
        assert_file_holds(path, saved)


def test_a_forks_state_dict_keeps_its_step(tmp_path):
    optimizer = train(make_optimizer(make_params(), swap=tmp_path), 1)
    saved = dict(enumerate(snapshot(optimizer)["state"]))

    def hold(pause):
        held = optimizer.state_dict()["state"]
        pause()
        torch.testing.assert_close(held, saved, rtol=0, atol=0)

    child = Fork(hold)
    train(optimizer, 2)
    child.finish()


def test_a_fork_that_steps_the_swap_files_spoils_the_parents_save(tmp_path):
    optimizer = train(make_optimizer(make_params(), swap=tmp_path), 1)
    Fork(lambda pause: (train(optimizer, 2), pause())).finish()
    with pytest.raises(RuntimeError, match="through a fork"):
        train(optimizer, 2).save_state_dict_to_file(tmp_path / "saved")


def save_different_steps(path):
    optimizer = train(make_optimizer(make_params(), process_group=dist.group.WORLD), 1)
    optimizer._holder.guard.steps += dist.get_rank()  # As if its thread had come a step later.
    with ThreadPoolExecutor() as pool, pytest.raises(RuntimeError, match="from 1 to 2 steps"):
        pool.submit(optimizer.save_state_dict_to_file, path).result()


def test_ranks_at_different_steps_are_refused(ranks, tmp_path):
    ranks.run(2, save_different_steps, tmp_path)
    assert not os.listdir(tmp_path)


def test_a_swap_folder_that_was_removed_is_made_again(tmp_path):
    folder, extra = tmp_path / "scratch" / "swap", make_params(seed=3)[:1]
    optimizer, plain = make_optimizer(make_params(), swap=folder), make_optimizer(make_params())
    shutil.rmtree(folder.parent)
    train(optimizer, 1)
    shutil.rmtree(folder.parent)
    optimizer.add_param_group({"params": extra})
    train(plain, 1).add_param_group({"params": make_params(seed=3)[:1]})
    assert_same(snapshot(train(optimizer, 2)), snapshot(train(plain, 2)))
    assert len(os.listdir(folder)) == 1
