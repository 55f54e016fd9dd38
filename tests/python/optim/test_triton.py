"""The Triton back end's kernels, in the interpreter and on a GPU.

The other files here run Muon's features on it, with matrices that fit on chip.
"""

import statistics
import warnings

import pytest
import torch
import torch.distributed as dist

from meshwright import _triton
from meshwright.optim import AdamW, Muon
from meshwright.optim._backends import newton_schulz
from meshwright.optim._step import backend_choice
from meshwright.optim._step.settings import muon_settings
from muon_support import (
    FP16_ROUNDING,
    error,
    expected_update,
    interpreted,
    needs_gpu,
    parameter,
    parameters,
    random,
    run_steps,
    update_of,
    where_kernels_run,
)

pytest.importorskip("triton", minversion="3.6")
from device_work import recorded_launches
from meshwright._dtypes import KERNEL_DTYPES
from meshwright.optim._backends.triton import backend, iteration, self_check

UNSCALED = {"momentum": 0, "nesterov": False, "weight_decay": 0}


@pytest.fixture(autouse=True)
def _poisoned_memory():
    """torch.empty then fills with NaN, so an element that a kernel fails to write shows."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


def by_kernels(gradient, device, **options):
    return update_of(Muon, gradient.to(device), backend="triton", **options).cpu()


def as_on(architecture, monkeypatch, device):
    if device == "cpu":
        monkeypatch.setattr(iteration, "architecture_of", lambda device: architecture)


@where_kernels_run
@pytest.mark.parametrize(
    ("architecture", "shape"),
    [
        ("sm_80", (1, 1)),
        ("sm_80", (100, 128)),
        ("sm_80", (131, 70)),
        ("sm_90", (70, 131)),
        pytest.param("sm_80", (130, 130), marks=pytest.mark.run_all),
        pytest.param("sm_80", (300, 270), marks=pytest.mark.run_all),
        pytest.param("sm_90", (270, 300), marks=pytest.mark.run_all),
    ],
)
def test_ragged_matrices_match_float64(device, architecture, shape, monkeypatch):
    as_on(architecture, monkeypatch, device)
    gradient = random(*shape)
    assert error(by_kernels(gradient, device), expected_update(gradient)) < FP16_ROUNDING


@pytest.mark.accelerator
@needs_gpu
@pytest.mark.parametrize("shape", [(768, 3072), (3072, 768), (2048, 2048), (1111, 2223)])
def test_large_matrices_match_float64_at_every_run(shape):
    gradient = random(*shape).cuda()
    first, *others = (by_kernels(gradient, "cuda") for _ in range(5))
    assert error(first, expected_update(gradient).cpu()) < FP16_ROUNDING
    assert all(torch.equal(first, other) for other in others)  # Or programs race.


@where_kernels_run
@pytest.mark.parametrize("descriptors", [False, True])
def test_a_gemm_covers_several_bands_and_is_exactly_symmetric(device, descriptors, monkeypatch):
    if device != "cpu" and descriptors and torch.cuda.get_device_capability()[0] not in (9, 10):
        pytest.skip("this GPU takes pointers")
    # Small tiles, so that a small matrix has more rows of them than a band.
    monkeypatch.setattr(
        iteration, "tiling_for", lambda *_: iteration.Tiling(16, 16, 4, 2, descriptors)
    )
    a, b = (random(1, 160, 32, seed=seed).half().to(device) for seed in range(2))
    gemms = iteration._Gemms(a.device, iteration.Norms(a.new_zeros(1, dtype=torch.int64), 1.0))
    lower = (a.double() @ b.double().mT).tril()
    actual = gemms.symmetric(a, b)
    assert torch.equal(actual, actual.mT)
    torch.testing.assert_close(actual.double().tril(), lower, rtol=2**-10, atol=2**-14)
    square, full = actual / 8, torch.empty_like(b)
    gemms.launch(square, b, full, False, (1.0, 0.0, 3.0, 0.0), 0)
    expected = square.double() @ b.double() + 3 * b.double()
    torch.testing.assert_close(full.double(), expected, rtol=2**-10, atol=2**-12)


@where_kernels_run
def test_a_batch_of_tall_and_wide_matrices_equals_its_members_bit_for_bit(device):
    shapes, results = [(20, 144), (144, 20), (2, 20, 144)], []
    for batch in True, False:
        params = [parameter(p.to(device)) for p in parameters(shapes, torch.bfloat16)]
        optimizer = Muon(params, lr=0.1, batch=batch, master_weights=True, backend="triton")
        run_steps(optimizer, [0])
        results.append([params, optimizer.state_dict()["state"]])
    torch.testing.assert_close(*results, rtol=0, atol=0)


def structured(count, rows, columns):
    """Low ranks, steep spectra, rows of unequal size, few non-zeros and repeated values."""
    draw = lambda seed, *shape: random(count, *shape, seed=seed)  # noqa: E731
    decays = torch.arange(1, rows + 1) ** -(1 + draw(0, 1, 1).abs())
    return torch.cat(
        [
            *(draw(rank, rows, rank) @ draw(10 + rank, rank, columns) for rank in (1, 2, 8)),
            draw(20, rows, rows) * decays @ draw(21, rows, columns),
            draw(22, rows, columns) * (2 * draw(23, rows, 1)).exp(),
            draw(24, rows, columns) * (draw(25, rows, columns) > 2),
            draw(26, rows, 1).sign() * draw(27, 1, columns).sign() + 0.01 * draw(28, rows, columns),
        ]
    )


@where_kernels_run
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("simple", 1),
        *(
            pytest.param(name, 4, marks=[pytest.mark.run_all, pytest.mark.timeout(1800)])
            for name in ("simple", "quintic", "polar_express")
        ),
    ],
)
@pytest.mark.parametrize("shape", [(16, 144), (12, 36)], ids=["gram form", "on chip"])
def test_under_stress_it_is_bounded_and_more_accurate_than_bf16(device, name, count, shape):
    stack = structured(count, *shape)
    steps = muon_settings(Muon([parameter(stack)], ns_coefficients=name).defaults).options.iteration

    def standard_form(dtype):
        normalized = newton_schulz.normalized(stack.double(), torch.float64).to(dtype)
        return newton_schulz.iterate(normalized, steps, [1] * len(steps)).double()

    def errors(updates):
        return torch.linalg.matrix_norm(updates - exact) / torch.linalg.matrix_norm(exact)

    exact, actual = standard_form(torch.float64), by_kernels(stack, device, ns_coefficients=name)
    ours, theirs = errors(actual.double()), errors(standard_form(torch.bfloat16))
    largest = torch.linalg.matrix_norm(actual, 2).max()
    print(f"{name}: largest {largest:.3f}, error {ours.median():.4f}, bf16 {theirs.median():.4f}")
    assert largest < {"simple": 1.203, "quintic": 1.146, "polar_express": 1.13}[name] + 0.05
    assert (ours < (1.5 * theirs).clamp_min(0.05)).all()
    assert statistics.median(ours / theirs) < 0.5


@where_kernels_run
@pytest.mark.parametrize("scale", [2.0**-149, 2.0**-130, 2.0**100, 2.0**125])
def test_scaling_by_a_power_of_two_changes_no_bit(device, scale):
    gradient = random(6, 20).clamp(-3, 3).mul(2).round()  # Exact even as subnormals.
    scaled = (gradient.double() * scale).float()
    expected = by_kernels(gradient, device, **UNSCALED)
    assert torch.equal(by_kernels(scaled, device, **UNSCALED), expected)


@where_kernels_run
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("optimizer_class", [Muon, AdamW])
def test_strides_and_alignment_change_no_bit(device, dtype, optimizer_class):
    def misaligned(tensor):
        return tensor.new_empty(tensor.numel() + 1)[1:].view_as(tensor).copy_(tensor)

    results = []
    for lay in torch.clone, misaligned, lambda tensor: tensor.T.contiguous().T:
        param = torch.nn.Parameter(lay(random(48, 64, dtype=dtype).to(device)))
        param.grad = lay(random(48, 64, seed=1, dtype=dtype).to(device))
        optimizer_class([param], lr=0.1, backend="triton").step()
        results.append(param.detach())
    assert torch.equal(results[0], results[1])
    assert torch.equal(results[0], results[2])


@where_kernels_run
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_masters_and_momenta_are_the_native_ones(device, dtype):
    """Without the iteration's rounding, which lr_ratio 0 removes from the matrix."""
    results = []
    for name, place in ("native", "cpu"), ("triton", device):
        matrix, vector = (parameter(p.to(place)) for p in parameters([(8, 16), (2100,)], dtype))
        groups = [{"params": [matrix], "lr_ratio": 0}, {"params": [vector], "use_muon": False}]
        optimizer = Muon(groups, lr=0.01, master_weights=True, backend=name)
        run_steps(optimizer, [0])
        matrix.data[0], vector.data[:5] = 0, 0  # Their masters must follow.
        run_steps(optimizer, [1])
        results.append(optimizer.state_dict()["state"])
        assert torch.equal(vector, optimizer.state[vector]["master_weight"].to(dtype))
    torch.testing.assert_close(*results, rtol=1e-6, atol=1e-7, check_device=False)


@interpreted
def test_state_of_another_shape_is_refused_before_a_kernel_writes_past_it():
    (param,) = parameters([(8, 16)])
    optimizer = Muon([param], backend="triton")
    optimizer.state[param]["momentum_buffer"] = torch.zeros(4, 16)
    with pytest.raises(ValueError, match=r"shape \(4, 16\) belongs to a weight of shape \(8, 16\)"):
        run_steps(optimizer, [0])


def test_what_the_kernels_cannot_take_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(ValueError, match='float32, bfloat16 and float16; use backend="auto"'):
        update_of(Muon, random(4, 4, dtype=torch.float64), backend="triton")
    monkeypatch.delenv("TRITON_INTERPRET")
    with pytest.raises(ValueError, match="needs TRITON_INTERPRET=1"):
        update_of(Muon, random(4, 4), backend="triton")


@pytest.mark.parametrize(
    "device",
    [
        pytest.param("cpu", marks=[interpreted, pytest.mark.run_all]),
        pytest.param("cuda", marks=[pytest.mark.accelerator, needs_gpu]),
    ],
)
def test_the_self_check_passes(device, monkeypatch):
    """Against an iteration in bf16, as on a GPU."""
    monkeypatch.setattr(newton_schulz, "iteration_dtype", lambda device: torch.bfloat16)
    self_check.compare_with_tensor_backend(random(1).to(device).device, torch.bfloat16)


@pytest.mark.accelerator
@needs_gpu
@pytest.mark.parametrize("dtype", KERNEL_DTYPES, ids=str)
def test_auto_takes_the_kernels_on_a_gpu_that_need_not_be_the_current_one(dtype):
    gradient, last = random(70, 131, dtype=dtype), f"cuda:{torch.cuda.device_count() - 1}"
    assert torch.equal(update_of(Muon, gradient.to(last)).cpu(), by_kernels(gradient, last))


def launches_under_auto(fault):
    """The CPU stands for a GPU. Returns the launches of a second step, and the warnings."""
    real_iterate, real_rules = iteration._on_chip, backend._rules

    def faulty(*arguments):
        if fault == "does not compile":
            raise RuntimeError("ptxas failed")
        return real_iterate(*arguments) * (0.8 if fault == "wrong" else 1)

    def rules(part, lr, weight_decay, *of_muon):
        is_lost = fault == ("no decay in Muon" if of_muon else "no decay in AdamW")
        return real_rules(part, lr, 0 if is_lost else weight_decay, *of_muon)

    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        patch.setattr(_triton, "is_gpu", lambda device: True)
        patch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
        patch.setattr(self_check, "_MATRICES", [(30, 50)])
        patch.setattr(iteration, "_on_chip", faulty)
        patch.setattr(backend, "_rules", rules)
        backend_choice._failure_of_kernels.cache_clear()
        group = dist.group.WORLD if dist.is_initialized() else None
        optimizer = Muon(parameters([(4, 6)] * 2), process_group=group)
        run_steps(optimizer, [0])
        with recorded_launches() as launches:
            optimizer.step()
    backend_choice._failure_of_kernels.cache_clear()
    return launches, [str(w.message) for w in caught if "Triton kernels" in str(w.message)]


@interpreted
def test_auto_takes_kernels_that_pass_their_check():
    launches, said = launches_under_auto(None)
    assert "iterate_on_chip" in launches
    assert said == []


@interpreted
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("wrong", "differs from the tensor"),
        ("no decay in Muon", "weight of shape (30, 50) differs"),
        ("no decay in AdamW", "weight of shape (8200,) differs"),
        ("does not compile", "ptxas failed"),
    ],
)
def test_auto_falls_back_and_says_why(fault, reason):
    launches, (said,) = launches_under_auto(fault)
    assert launches == []
    assert reason in said


def wrong_on_rank_1():
    return launches_under_auto("wrong" if dist.get_rank() == 1 else None)


@interpreted
def test_all_ranks_fall_back_if_one_must(ranks):
    (launches, (said,)), (other_launches, _) = ranks.run(2, wrong_on_rank_1)
    assert launches == other_launches == []
    assert "another rank" in said
