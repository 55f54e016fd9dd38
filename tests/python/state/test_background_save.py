import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from unittest import mock

import pytest
import torch.distributed as dist

from meshwright.optim._checkpoint import writing
from meshwright.optim._state import snapshot as snapshots
from state_cases import (
    assert_file_holds,
    assert_same,
    make_optimizer,
    make_params,
    params_of,
    snapshot,
    train,
)


@contextmanager
def slow_writer(seconds=0.003):
    """The writer takes one tensor at a time, and starts only once the event is set."""
    gate, export = threading.Event(), writing.to_dlpack

    def exporting(tensor):
        gate.wait()
        time.sleep(seconds)
        return export(tensor)

    with (
        mock.patch.object(writing, "to_dlpack", exporting),
        mock.patch.object(snapshots, "BATCH_BYTES", 1),
    ):
        try:
            yield gate
        finally:
            gate.set()


def save_while_training(path, **options):
    optimizer = train(make_optimizer(make_params(), **options), 1)
    for step in 2, 5:
        saved = snapshot(optimizer)
        with slow_writer() as gate:
            pending = optimizer.save_state_dict_to_file(path, wait=False)
            assert not pending.done()
            with pytest.raises(TimeoutError):
                pending.wait(0)
            gate.set()
            train(optimizer, step, step + 1, step + 2)
            pending.wait()
        assert_file_holds(path, saved, process_group=options.get("process_group"))
    unbroken = train(make_optimizer(make_params(), **options), *range(1, 8))
    assert_same(snapshot(optimizer), snapshot(unbroken))


def test_the_file_holds_the_step_of_the_call(backend, any_swap, tmp_path):
    save_while_training(tmp_path / "saved", backend=backend, swap=any_swap)


def test_it_holds_it_when_the_state_passes_through_a_device(swap, late_device, tmp_path):
    save_while_training(tmp_path / "saved", swap=swap)


def test_a_handler_can_wait_for_the_save_while_the_state_is_being_handed_out(tmp_path):
    optimizer = train(make_optimizer(make_params()), 1)
    saved, copy, ended = snapshot(optimizer), snapshots.Snapshot._queue_copy, []

    def preempted_copy(*arguments):
        if not gate.is_set():
            gate.set()
            signal.raise_signal(signal.SIGUSR1)
        copy(*arguments)

    previous = signal.signal(signal.SIGUSR1, lambda *_: ended.append(pending.wait(10)))
    try:
        with slow_writer() as gate:
            pending = optimizer.save_state_dict_to_file(tmp_path / "saved", wait=False)
            with mock.patch.object(snapshots.Snapshot, "_queue_copy", preempted_copy):
                assert optimizer.state
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert ended
    assert_file_holds(tmp_path / "saved", saved)


def save_as_owners(path, swap):
    save_while_training(path, process_group=dist.group.WORLD, swap=swap)


def test_ranks_commit_in_the_background_while_they_step(ranks, any_swap, tmp_path):
    ranks.run(2, save_as_owners, tmp_path / "saved", any_swap)
    assert len(os.listdir(tmp_path / "saved")) == 3


def test_under_swap_a_step_waits_for_the_writer_and_nothing_is_copied(swap, tmp_path):
    optimizer = train(make_optimizer(make_params(), swap=swap), 1)
    mirrors = {t.data_ptr() for state in optimizer.state.values() for t in state.values() if t.ndim}
    with slow_writer(0) as gate, mock.patch.object(writing, "to_dlpack", wraps=writing.to_dlpack):
        pending = optimizer.save_state_dict_to_file(tmp_path / "saved", wait=False)
        (stepper := threading.Thread(target=train, args=[optimizer, 2])).start()
        stepper.join(0.1)
        assert stepper.is_alive()
        gate.set()
        stepper.join()
        pending.wait()
        written = [call.args[0] for call in writing.to_dlpack.call_args_list]
    assert {tensor.data_ptr() for tensor in written if tensor.ndim} == mirrors


def test_later_changes_to_weights_options_and_state_are_not_in_the_file(any_swap, tmp_path):
    optimizer = train(make_optimizer(make_params(), swap=any_swap), 1)
    saved = snapshot(optimizer)
    with slow_writer() as gate:
        pending = optimizer.save_state_dict_to_file(tmp_path / "saved", wait=False)
        optimizer.param_groups[0]["lr"] = 7
        for param in params_of(optimizer):
            param.data.zero_()
        gate.set()
        for state in optimizer.state.values():
            for tensor in state.values():
                tensor.zero_()
        pending.wait()
    assert_file_holds(tmp_path / "saved", saved)
    optimizer.load_state_dict_from_file(tmp_path / "saved")
    assert snapshot(optimizer)["options"] == saved["options"]


def test_a_write_through_an_earlier_reference_fails_the_save(any_swap, tmp_path):
    optimizer = train(make_optimizer(make_params(), swap=any_swap), 1)
    held = optimizer.state[params_of(optimizer)[1]]["momentum_buffer"]
    with slow_writer(0) as gate:
        pending = optimizer.save_state_dict_to_file(tmp_path / "saved", wait=False)
        held.zero_()
        gate.set()
        train_quietly(optimizer)
        with pytest.raises(RuntimeError, match="written to while it was being saved"):
            pending.wait()
    assert not (tmp_path / "saved").exists()


def train_quietly(optimizer):
    with mock.patch("warnings.warn"):
        train(optimizer, 2)


@pytest.mark.parametrize("next_call", ["wait", "save", "load", "close"])
def test_a_failure_reaches_the_caller_once(any_swap, next_call, full_disk, tmp_path):
    optimizer = train(make_optimizer(make_params(), swap=any_swap), 1)
    optimizer.save_state_dict_to_file(path := tmp_path / "saved")
    saved = snapshot(optimizer)
    with full_disk():
        pending = train(optimizer, 2).save_state_dict_to_file(path, wait=False)
        while not pending.done():
            time.sleep(0.001)
    with pytest.warns(RuntimeWarning, match="a background save failed.*free some space"):
        train(optimizer, 3)
    calls = {
        "wait": pending.wait,
        "save": lambda: optimizer.save_state_dict_to_file(path),
        "load": lambda: optimizer.load_state_dict_from_file(path),
        "close": optimizer.close,
    }
    with pytest.raises(OSError, match="free some space"):
        calls[next_call]()
    assert_file_holds(path, saved)
    optimizer.close()


def fail_on_one_rank(path):
    optimizer = train(make_optimizer(make_params(), process_group=dist.group.WORLD), 1)
    optimizer.save_state_dict_to_file(path, wait=False).wait()
    saved = snapshot(optimizer)
    export = mock.Mock(side_effect=OSError("no room")) if dist.get_rank() else writing.to_dlpack
    with mock.patch.object(writing, "to_dlpack", export), pytest.raises(OSError, match="no room"):
        train(optimizer, 2).save_state_dict_to_file(path, wait=False).wait()
    assert_file_holds(path, saved, process_group=dist.group.WORLD)


def test_a_failure_on_one_rank_reaches_all(ranks, tmp_path):
    ranks.run(2, fail_on_one_rank, tmp_path)


def test_saves_are_committed_in_order_where_they_were_called(any_swap, monkeypatch, tmp_path):
    optimizer = make_optimizer(make_params(), swap=any_swap)
    monkeypatch.chdir(tmp_path)
    with slow_writer() as gate:
        gate.set()
        for step in 1, 2, 3:
            train(optimizer, step).save_state_dict_to_file("saved", wait=False)
        monkeypatch.chdir(tmp_path.parent)
        saved = snapshot(optimizer)
        optimizer.close()
    assert_file_holds(tmp_path / "saved", saved)


@pytest.mark.run_all
def test_python_waits_for_a_save_at_exit_and_reports_its_failure(tmp_path):
    script = """if True:
        from state_cases import *
        torch.set_num_threads(1)
        for path in "saved", "saved/not-a-folder", "last":
            optimizer = train(make_optimizer(make_params()), 1)
            pending = optimizer.save_state_dict_to_file(path, wait=path == "saved")
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True
    )
    assert b"cannot create the folder" in done.stderr
    assert (tmp_path / "last").read_bytes() == (tmp_path / "saved").read_bytes()
