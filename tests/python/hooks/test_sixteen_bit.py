from unittest import mock

import pytest
import torch
import torch.distributed as dist

from given_gradients import (
    GivenGradients,
    assert_same_on_all_ranks,
    from_all_ranks,
    random_gradients,
)
from meshwright import _running, hooks
from meshwright.hooks import packers, queue, sixteen_bit
from muon_support import interpreted, needs_gpu

HOOKS = {"fp16": hooks.fp16_compress_hook, "bf16": hooks.bf16_compress_hook}
ERROR_BOUND = {"fp16": 2**-9, "bf16": 2**-6}


def as_on_an_accelerator(backend, check, *arguments):
    """Another back end, over the process group's own collectives."""
    with (
        mock.patch.object(sixteen_bit, "packer_for", packer_named(backend)),
        mock.patch.object(queue._ThreadQueue, "submit", queue._InlineQueue().submit),
    ):
        check(*arguments)


def packer_named(backend):
    if backend == "tensor":
        return packers.TensorPacker
    from meshwright.hooks.triton_packer import TritonPacker

    return TritonPacker


@pytest.fixture(params=["2-native", "2-tensor", "3-native", "3-tensor"])
def run(request, ranks):
    size, backend = request.param.split("-")
    prefix = [as_on_an_accelerator, backend] if backend != "native" else []
    return lambda *call: ranks.run(int(size), *prefix, *call)


def check_every_magnitude(name):
    # Several buckets, one of them in several pieces, and sizes that fill no block.
    scales = [1e5, 1e-8, 1e37, 1e-36, 1, 1, 1]
    shapes = [(300,), (5, 7), (256,), (513,), (), (0, 4), (401, 401)]
    model = GivenGradients(shapes, HOOKS[name], bucket_cap_mb=0.003, gradient_as_bucket_view=True)
    for step in range(2):
        given = [g * s for g, s in zip(random_gradients(shapes, step), scales, strict=True)]
        for found, own in zip(model.step(*given), given, strict=True):
            assert_same_on_all_ranks(found)
            everyone = from_all_ranks(own.reshape(-1)).double()
            errors = (found.reshape(-1) - everyone.mean(0)).abs()
            for first in range(0, own.numel(), 256):
                largest = everyone[:, first : first + 256].abs().max()
                assert errors[first : first + 256].max() <= ERROR_BOUND[name] * largest


@pytest.mark.parametrize("name", HOOKS)
def test_error_is_bounded_at_every_magnitude(run, name):
    run(check_every_magnitude, name)


def check_extremes():
    values = [1e5, 1e-8, 65504, 60000, torch.finfo(torch.float32).max, 2.0**-149]
    found = GivenGradients([(3,)] * len(values), hooks.fp16_compress_hook).step(*values)
    for gradient, value in zip(found, values, strict=True):
        assert gradient.tolist() == pytest.approx([value] * 3, rel=2**-11, abs=0)
    opposed = [1e5, -1e5, 0][dist.get_rank()]
    assert GivenGradients([()], hooks.fp16_compress_hook).step(opposed)[0] == 0


def test_large_and_small_gradients_come_back(run):
    run(check_extremes)


def check_other_types(name):
    for dtype in (torch.float16, torch.bfloat16, torch.float64, torch.complex64):
        most = torch.finfo(dtype).max
        given = [torch.full((300,), most, dtype=dtype), torch.full((3,), dist.get_rank() + 1.0)]
        # In PyTorch 2.7, gloo cannot broadcast complex weights.
        model = GivenGradients([(300,), (3,)], HOOKS[name], dtype=dtype, init_sync=False)
        large, small = model.step(*given)
        assert large.dtype == dtype
        assert large.real.tolist() == pytest.approx([most] * 300, rel=2**-7)
        assert (small == (dist.get_world_size() + 1) / 2).all()


@pytest.mark.parametrize("name", HOOKS)
def test_other_gradient_types(run, name):
    run(check_other_types, name)


def check_grad_scaler(name):
    model = GivenGradients([(600,)], HOOKS[name])
    optimizer = torch.optim.SGD(model.ddp.parameters(), lr=1)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**20)
    before = model.module.weights[0].detach().clone()
    for bad in (torch.inf, -torch.inf, torch.nan, 1):
        given, expected = torch.ones(600), torch.ones(600)
        expected[300] = bad
        optimizer.zero_grad()
        scaler.scale(model.ddp([expected if dist.get_rank() == 1 else given])).backward()
        scaler.step(optimizer)
        scaler.update()
        found = model.module.weights[0].grad
        torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    assert scaler.get_scale() == 2.0**17
    assert torch.equal(model.module.weights[0], before - 1)


@pytest.mark.parametrize("name", HOOKS)
def test_inf_and_nan_reach_grad_scaler_on_every_rank(run, name):
    run(check_grad_scaler, name)


@interpreted
@pytest.mark.parametrize("size", [2, 3])
def test_the_triton_kernels_serve_the_hook(ranks, size):
    ranks.run(size, as_on_an_accelerator, "triton", check_extremes)
    ranks.run(size, as_on_an_accelerator, "triton", check_grad_scaler, "fp16")


def check_python_reducer():
    with torch._dynamo.config.patch(optimize_ddp="python_reducer"):
        model = GivenGradients([(4, 3)], hooks.fp16_compress_hook)
        assert (model.step(2e5 * dist.get_rank())[0] - 1e5).abs().max() <= 1e5 * 2**-11


def test_takes_the_python_reducers_tuple(ranks):
    ranks.run(2, check_python_reducer)


@pytest.mark.parametrize("wire", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("backend", "device"),
    [
        ("tensor", "cpu"),
        pytest.param("triton", "cpu", marks=interpreted),
        pytest.param("triton", "cuda", marks=[pytest.mark.accelerator, needs_gpu]),
    ],
)
@pytest.mark.filterwarnings("ignore:.* encountered in:RuntimeWarning")  # The interpreter's NumPy.
def test_back_ends_give_the_same_bits(backend, device, dtype, wire, monkeypatch):
    monkeypatch.setattr(packers, "_MOST_TENSOR_BLOCKS", 16)
    torch.manual_seed(0)
    sizes = [700, 1, 256, 0, 40] * 8
    layout = _running.BlockLayout(sizes)
    scales = torch.logspace(-44, 38, len(sizes)).repeat_interleave(torch.tensor(sizes))
    buckets = (torch.randn(3, sum(sizes)) * scales).to(dtype)
    buckets[0, ::997], buckets[1, 5::1500] = torch.inf, torch.finfo(dtype).max

    def outcome(packer, device):
        messages = torch.empty(4, 50, _running.BLOCK_WORDS, dtype=torch.int16, device=device)
        for bucket, message in zip(buckets.to(device), messages, strict=False):
            packer(bucket, layout, wire).pack(0, message[:20])
            packer(bucket, layout, wire).pack(20, message[20:])
        result = torch.empty_like(buckets[0], device=device)
        packer(result, layout, wire).average_packed(messages[:3], messages[3])
        packer(result, layout, wire).unpack_average(messages[3:, :20], 0)
        packer(result, layout, wire).unpack_average(messages[3:, 20:], 20)
        return messages[:3].cpu(), result.cpu()

    actual, expected = outcome(packer_named(backend), device), outcome(packers.NativePacker, "cpu")
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def peak_scratch_share():
    model = GivenGradients([(1 << 20,)], None)
    gradients, shares = model.step(1.0)[0], []
    for dtype in (torch.float32, torch.bfloat16):
        bucket = mock.Mock(buffer=mock.Mock(return_value=gradients.to(dtype)))
        bucket.parameters.return_value = [gradients]
        # In this thread, where the profiler sees the allocations.
        with (
            mock.patch.object(queue._ThreadQueue, "submit", queue._InlineQueue().submit),
            mock.patch.object(queue, "Collectives", queue.TaggedMessages),
            torch.profiler.profile(profile_memory=True, acc_events=True) as profile,
        ):
            hooks.fp16_compress_hook(None, bucket).wait()
        events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
        changes = torch.tensor([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())])
        shares.append(changes.cumsum(0).max().item() / bucket.buffer().nbytes)
    assert 0.1 < min(shares) <= max(shares) <= 1, shares


def test_scratch_is_no_larger_than_the_bucket(run):
    run(peak_scratch_share)
