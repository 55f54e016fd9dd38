"""What must hold for every hook, whatever else the job does."""

import gc
import threading
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from given_gradients import GivenGradients, assert_same_on_all_ranks, relative_error
from meshwright import hooks
from meshwright.hooks import packers

NAMES = [name for name in hooks.__all__ if name.endswith("_hook")]
every_hook = pytest.mark.parametrize("name", NAMES)


def state_and_hook(name, group=None):
    state = hooks.PowerSGDState(group, 4, 2) if "powerSGD" in name else group
    return state, getattr(hooks, name)


def hooked(name, shapes, group=None, **options):
    state, hook = state_and_hook(name, group)
    return GivenGradients(shapes, hook, state, process_group=group, **options)


def check_odd_parameters(name):
    model = hooked(name, [(), (0, 5), (1,), (3, 1, 2)])
    for _ in range(4):
        for found in model.step(*[dist.get_rank() * 6.0] * 4):
            expected = torch.full_like(found, 3.0 * (dist.get_world_size() - 1))
            torch.testing.assert_close(found, expected)


@every_hook
@pytest.mark.parametrize("size", [2, 3])
def test_scalar_and_empty_parameters(ranks, name, size):
    ranks.run(size, check_odd_parameters, name)


def check_complex(name):
    # In PyTorch 2.7, gloo cannot broadcast complex weights.
    model = hooked(name, [(8, 8)], dtype=torch.complex64, init_sync=False)
    for _ in range(3):
        (found,) = model.step((1 + dist.get_rank()) * (2 + 2j))
        torch.testing.assert_close(found, torch.full_like(found, 3 - 3j))


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("batched")])
def test_a_complex_gradient_is_averaged(ranks, name):
    ranks.run(2, check_complex, name)


def check_sparse(name):
    table = torch.nn.Embedding(4, 2, sparse=True)
    ddp = DistributedDataParallel(table)
    state, hook = state_and_hook(name)
    ddp.register_comm_hook(state, hook)
    for _ in range(4):
        ddp.zero_grad()
        ddp(torch.tensor([dist.get_rank()])).sum().backward()
        assert table.weight.grad.to_dense()[:, 0].tolist() == [0.5, 0.5, 0, 0]
    assert state is None or state.iter == 4


@every_hook
def test_a_sparse_gradient_is_averaged(ranks, name):
    ranks.run(2, check_sparse, name)


def check_subgroups(name):
    groups = [dist.new_group([0, 2]), dist.new_group([1])]
    model = hooked(name, [(64, 64)], groups[dist.get_rank() % 2])
    for _ in range(4):
        (found,) = model.step(dist.get_rank() ** 2)
        assert relative_error(found, torch.full_like(found, 2 - dist.get_rank() % 2)) < 1e-5


@every_hook
def test_subgroups(ranks, name):
    ranks.run(3, check_subgroups, name)


def check_other_collectives(name):
    """DDP reduces its map of used parameters, and the model reduces something of its own."""
    model = hooked(name, [(64, 64)] * 8, bucket_cap_mb=0.01, find_unused_parameters=True)
    for weight in model.module.weights:
        weight.register_hook(lambda _: dist.all_reduce(torch.ones(3)))
    for _ in range(10):
        for found in model.step(*[dist.get_rank() + 1.0] * 8):
            assert relative_error(found, torch.full_like(found, 2)) < 1e-5


@every_hook
def test_other_collectives_during_the_backward_pass(ranks, name):
    ranks.run(3, check_other_collectives, name)


def check_join(name):
    model = hooked(name, [(64, 64)] * 2, bucket_cap_mb=0.01)
    with model.ddp.join():
        for _ in range(3 + 2 * dist.get_rank()):
            found = model.step(1.0, 1.0)
    assert relative_error(found[0], torch.full((64, 64), 1 / (1 + dist.get_rank()))) < 1e-5


@every_hook
def test_uneven_inputs_under_join(ranks, name):
    ranks.run(2, check_join, name)


def check_overlap(name):
    """Rank 1 holds back its first bucket until rank 0's backward pass has handed over the last."""
    state, hook = state_and_hook(name)
    side = dist.new_group()

    def staggered(state, bucket):
        if dist.get_rank() == 1 and bucket.index() == 0:
            dist.barrier(side)
        future = hook(state, bucket)
        if dist.get_rank() == 0 and bucket.is_last():
            assert not future.done()
            dist.barrier(side)
        return future

    model = GivenGradients([(64, 64)] * 4, staggered, state, bucket_cap_mb=0.01)
    for _ in range(4):
        assert_same_on_all_ranks(model.step(*[dist.get_rank() + 1.0] * 4)[0])


@every_hook
def test_the_backward_pass_does_not_wait_for_a_bucket(ranks, name):
    ranks.run(2, check_overlap, name)


def check_failure():
    group = dist.new_group()
    failing = mock.patch.object(packers.NativePacker, "pack", side_effect=MemoryError("no room"))
    with failing, pytest.raises(RuntimeError, match="no room"):
        hooked("fp16_compress_hook", [(3,)], group).step(1.0)
    with pytest.raises(RuntimeError, match="an earlier bucket failed"):
        hooked("fp16_compress_hook", [(3,)], group).step(1.0)


def test_a_failure_reaches_the_backward_pass(ranks):
    ranks.run(2, check_failure)


def hook_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("meshwright")}


def check_thread_ends():
    before, group = hook_threads(), dist.new_group()
    hooked("fp16_compress_hook", [(3,)], group).step(1.0)
    (thread,) = hook_threads() - before
    dist.destroy_process_group(group)
    del group
    gc.collect()
    thread.join(30)
    assert not thread.is_alive()


def test_the_queues_thread_ends_with_its_group(ranks):
    ranks.run(2, check_thread_ends)


def test_a_wrong_state_is_refused():
    with pytest.raises(ValueError, match="init_process_group"):
        hooks.allreduce_hook(None, mock.Mock())
    with pytest.raises(TypeError, match="pass the group that DDP uses"):
        hooks.fp16_compress_hook(hooks.PowerSGDState(None), mock.Mock())
    with pytest.raises(TypeError, match=r"meshwright\.hooks\.PowerSGDState"):
        hooks.powerSGD_hook(None, mock.Mock())
