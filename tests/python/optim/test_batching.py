import pytest
import torch

from meshwright import _running
from meshwright.optim import Muon
from meshwright.optim._backends import native
from meshwright.optim._step import finite_vote
from muon_support import (
    BF16_ROUNDING,
    Recorder,
    assert_same,
    error,
    parameter,
    parameters,
    random,
    run_steps,
    with_triton_in_full_runs,
    with_triton_too,
)

SHAPES = [(20, 36)] * 5 + [(36, 20)] * 2 + [(3, 20, 36), (200, 230)]


def recorded_step(groups, **options):
    optimizer = Muon(groups, backend="tensor", **options)
    run_steps(optimizer, [0])
    with Recorder() as recorder:
        optimizer.step()
    return recorder


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@with_triton_in_full_runs
def test_batches_and_threads_do_not_change_the_result(backend, set_threads):
    results = []
    for batch, threads in (False, 1), (True, 1), (False, 3), (True, 2):
        set_threads(threads if backend == "native" else 1)
        params = [parameter(torch.zeros(shape)) for shape in SHAPES]
        run_steps(Muon(params, batch=batch, backend=backend), range(2))
        results.append(params)
    for params in results[1:]:
        for actual, expected in zip(params, results[0], strict=True):
            assert_same(actual, expected, backend)


def test_capsules_serve_where_pytorch_lends_no_tensors(monkeypatch):
    lent, exported = parameters(SHAPES[:-1]), parameters(SHAPES[:-1])
    run_steps(Muon(lent, backend="native"), [0])
    monkeypatch.setattr(native, "_LENDS_TENSORS", False)
    run_steps(Muon(exported, backend="native"), [0])
    torch.testing.assert_close(exported, lent, rtol=0, atol=0)


def test_equal_matrices_share_an_iteration_across_groups_stacks_and_splits():
    a, b, stack, fused = parameters([(8, 16), (8, 16), (3, 8, 16), (16, 16)])
    groups = [
        {"params": [a, stack]},
        {"params": [b], "weight_decay": 0, "lr": 0.5},
        {"params": [fused], "split": (8, 8)},
    ]
    assert recorded_step(groups).batch_sizes() == {7}


def test_other_coefficients_or_dtypes_do_not():
    a, b = parameters([(8, 16)] * 2)
    halves = parameters([(8, 16)], torch.bfloat16)
    groups = [{"params": [a, *halves]}, {"params": [b], "ns_steps": 4}]
    assert recorded_step(groups).batch_sizes() == {1}


def test_batches_are_bounded(monkeypatch):
    monkeypatch.setattr(_running, "HOST_BATCH_ELEMENTS", 4 * 8 * 16)
    assert recorded_step(parameters([(11, 8, 16)])).batch_sizes() == {4, 3}


def test_the_argument_and_the_environment_each_turn_batching_off(monkeypatch):
    assert recorded_step(parameters([(8, 16)] * 3), batch=False).batch_sizes() == {1}
    monkeypatch.setenv("MUON_ENABLE_BATCH", "0")
    assert recorded_step(parameters([(8, 16)] * 3), batch=True).batch_sizes() == {1}


def test_a_step_reads_one_value_from_the_device():
    groups = [
        {"params": parameters(SHAPES, torch.bfloat16)},
        {"params": parameters([(5,)] * 4), "use_muon": False},
    ]
    calls = recorded_step(groups, master_weights=True).calls
    assert sum(name == "_local_scalar_dense" for name, _ in calls) == 1


def test_nothing_but_that_value_leaves_a_device(monkeypatch):
    """The meta device takes an accelerator's branches, and has no values to give."""
    monkeypatch.setattr(finite_vote, "all_finite", lambda flags, *_: all(f.is_meta for f in flags))
    shapes = [(130, 300), (300, 130), (3, 8, 4), (4, 2, 3, 3), (7,)]
    params = [parameter(torch.empty(s, dtype=torch.bfloat16, device="meta")) for s in shapes]
    groups = [{"params": params[:-1]}, {"params": params[-1:], "use_muon": False}]
    optimizer = Muon(groups, master_weights=True)
    with Recorder() as recorder:
        run_steps(optimizer, [0])
    assert optimizer.skipped_steps == 0
    assert recorder.batch_sizes() == {1, 3}


@with_triton_too
def test_each_member_has_its_own_ratio_decay_and_master(backend):
    def build():
        params = parameters([(8, 16)] * 4, torch.bfloat16)
        for index, param in enumerate(params):
            param.grad = random(8, 16, seed=10 + index, dtype=torch.bfloat16)
        return params

    together, ratios, decays = build(), [0.5, 2, 0, 1], [0.1, 0.1, 0.1, 0.7]
    groups = [
        {"params": together[:3], "lr_ratio": dict(zip(together, ratios, strict=True)).get},
        {"params": together[3:], "weight_decay": 0.7},
    ]
    optimizer = Muon(groups, lr=0.25, master_weights=True, backend=backend)
    optimizer.step()
    for member, param, ratio, decay in zip(together, build(), ratios, decays, strict=True):
        alone = Muon([param], 0.25 * ratio, decay, master_weights=True, backend=backend)
        alone.step()
        master = optimizer.state[member]["master_weight"]
        assert_same(master, alone.state[param]["master_weight"], backend)
        assert torch.equal(member, master.bfloat16())


@pytest.mark.accelerator
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_an_accelerator_agrees_with_the_host(dtype):
    results = []
    for device in "cpu", torch.accelerator.current_accelerator():
        params = [parameter(torch.zeros(s, dtype=dtype, device=device)) for s in [*SHAPES, (7,)]]
        groups = [{"params": params[:-1]}, {"params": params[-1:], "use_muon": False}]
        optimizer = Muon(groups, lr=0.1, master_weights=True)
        run_steps(optimizer, range(2))
        params[3].grad[1, 1] = torch.nan
        with pytest.warns(RuntimeWarning, match="skipped"):
            optimizer.step()
        results.append([param.cpu() for param in params])
    for expected, actual in zip(*results, strict=True):
        assert error(actual, expected) < 2 * BF16_ROUNDING
