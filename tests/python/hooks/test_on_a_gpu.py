"""What the hooks ask of a GPU. All but one of these tests need none."""

import warnings
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from device_work import AtenWork, interpreted_bytes, recorded_launches
from given_gradients import GivenGradients
from meshwright import _running, _triton, hooks
from meshwright.hooks import packers, queue, sixteen_bit
from muon_support import interpreted, needs_gpu

BUCKET = [768 * 3072, 3072, 768 * 3072, 768, 2304 * 768, 2304]  # 25 MiB of fp32.


def run_hook(packer, sizes, ranks, device="meta", dtype=torch.float32):
    """Returns the collectives that were started. None of them moves anything."""
    exchange = mock.Mock(rank=0, size=ranks)
    with (
        mock.patch.object(sixteen_bit, "packer_for", packer),
        mock.patch.object(sixteen_bit, "submit", lambda group, gradients, job: job(exchange)),
    ):
        gradients = torch.empty(sum(sizes), dtype=dtype, device=device)
        sixteen_bit._average(mock.Mock(size=lambda: ranks), gradients, sizes, torch.float16)
    return [name for name, _, _ in exchange.method_calls]


def triton_packer(*arguments):
    from meshwright.hooks.triton_packer import TritonPacker

    return TritonPacker(*arguments)


def test_a_bucket_takes_three_kernels_and_two_collectives():
    pytest.importorskip("triton", minversion="3.6")
    with recorded_launches():
        run_hook(triton_packer, BUCKET, 8)  # The first sends the table of its blocks.
    with recorded_launches() as kernels, AtenWork() as work:
        assert run_hook(triton_packer, BUCKET, 8) == ["all_to_all", "all_gather"]
    assert kernels == ["pack", "average_packed", "unpack_average"]
    assert work.launches == []


@interpreted
@pytest.mark.filterwarnings("ignore:.* encountered in:RuntimeWarning")  # The messages are empty.
@pytest.mark.parametrize(("ranks", "dtype"), [(2, torch.float32), (4, torch.bfloat16)], ids=str)
def test_the_planner_prices_the_bytes_that_the_kernels_move(ranks, dtype):
    with interpreted_bytes() as moved:
        run_hook(triton_packer, [8192], ranks, "cpu", dtype)
    priced = _running.sixteen_bit_memory_bytes(8192, dtype.itemsize, ranks, fused=True)
    # It leaves out the table of blocks: 32 bytes for each, of some 3,000.
    assert sum(moved.values()) == pytest.approx(priced, rel=0.02)


@pytest.mark.parametrize("ranks", [2, 4, 64])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_and_those_of_pytorchs_operations(ranks, dtype):
    with AtenWork() as work:
        assert len(run_hook(packers.TensorPacker, BUCKET, ranks, dtype=dtype)) == min(ranks - 1, 2)
    priced = _running.sixteen_bit_memory_bytes(sum(BUCKET), dtype.itemsize, ranks, fused=False)
    print(f"{len(work.calls)} calls, {work.bytes / sum(BUCKET):.1f} bytes an element")
    assert work.bytes == pytest.approx(priced, rel=0.02)


@interpreted
@pytest.mark.parametrize("is_broken", [False, True])
def test_a_gpu_takes_the_kernels_once_they_have_passed_their_check(is_broken, monkeypatch):
    from meshwright.hooks.triton_packer import TritonPacker

    monkeypatch.setattr(_triton, "is_gpu", lambda device: True)
    monkeypatch.setattr(packers, "runs_natively", lambda gradients: False)
    monkeypatch.setattr(packers, "_kernels_pass", packers._kernels_pass.__wrapped__)
    if is_broken:
        monkeypatch.setattr(TritonPacker, "average_packed", lambda _, a, b: b.copy_(a[0]))
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        packer = packers.packer_for(torch.ones(3), _running.BlockLayout([3]), torch.float16)
    assert isinstance(packer, packers.TensorPacker if is_broken else TritonPacker)
    assert ["differ from PyTorch's" in str(each.message) for each in said] == [True] * is_broken


@pytest.mark.accelerator
@needs_gpu
@pytest.mark.parametrize("wire", [torch.float16, torch.bfloat16], ids=str)
def test_the_kernels_pass_their_check_on_the_last_gpu(wire):
    """A hook that fell back would give the same bits, so no other test would notice."""
    from meshwright.hooks.triton_packer import TritonPacker

    bucket = torch.ones(3, device=torch.device("cuda", torch.cuda.device_count() - 1))
    assert isinstance(packers.packer_for(bucket, _running.BlockLayout([3]), wire), TritonPacker)


class SideStream(TorchDispatchMode):
    """Notes the memory that work on it uses, but that was neither allocated nor recorded on it."""

    def __init__(self):
        super().__init__()
        self.safe, self.unsafe, self.operations = {}, [], 0

    def wait_stream(self, other):
        pass

    def record(self, tensor):
        self.safe[tensor.untyped_storage().data_ptr()] = tensor  # Kept, so no address recurs.

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations += 1
        for tensor in tree_leaves((args, kwargs)):
            is_data = isinstance(tensor, torch.Tensor) and tensor.numel() > 1
            if is_data and tensor.untyped_storage().data_ptr() not in self.safe:
                self.unsafe.append((operation, tuple(tensor.shape)))
        result = operation(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor):
                self.record(tensor)
        return result


def check_side_stream(warm_start):
    stream, group = SideStream(), dist.new_group()
    state = hooks.PowerSGDState(group, 2, 2, warm_start=warm_start, backend="tensor")
    model = GivenGradients([(20, 30), (5,)], hooks.powerSGD_hook, state, process_group=group)
    with (
        mock.patch.object(torch, "Stream", return_value=stream),
        mock.patch.object(torch.accelerator, "current_stream"),
        mock.patch.object(torch.Tensor, "record_stream", lambda tensor, on: on.record(tensor)),
        mock.patch.object(queue, "_queue_for", lambda _, device: queue._StreamQueue(device)),
    ):
        for _ in range(4):
            model.step(torch.randn(20, 30), 1.0)
    assert stream.operations > 0
    assert stream.unsafe == []


@pytest.mark.parametrize("warm_start", [False, True])
def test_power_sgd_frees_nothing_that_the_side_stream_still_uses(ranks, warm_start):
    ranks.run(2, check_side_stream, warm_start)
