"""capturable=True: nothing is read back, so a step can be captured or compiled."""

import copy
import math
from unittest import mock

import pytest
import torch
import torch.distributed as dist

from device_work import meta_parameters
from meshwright import _triton
from meshwright.optim import AdamW, Muon
from muon_support import (
    Recorder,
    gradient_for,
    interpreted,
    needs_gpu,
    parameter,
    parameters,
    run_steps,
)
from torch_release import needs_compiled_step

capturable_backends = pytest.mark.parametrize(
    "backend", ["tensor", pytest.param("triton", marks=interpreted)]
)


def build(device="cpu", lr=0.02, **options):
    def on_device(shapes, dtype=torch.float32):
        return [parameter(param.to(device)) for param in parameters(shapes, dtype)]

    groups = [
        {"params": on_device([(8, 12), (8, 12)], torch.bfloat16), "lr_ratio": 2},
        {"params": on_device([(9, 6)]), "split": (6, 3), "nesterov": False},
        {"params": on_device([(7,), (3,)], torch.bfloat16) + on_device([()]), "use_muon": False},
    ]
    return Muon(groups, lr=lr, master_weights=True, **options)


def params_of(optimizer):
    return [param for group in optimizer.param_groups for param in group["params"]]


def contents(optimizer):
    return copy.deepcopy([params_of(optimizer), optimizer.state_dict()["state"]])


def assert_alike(actual, expected):
    """Rates are multiplied in fp32 on the device, and in fp64 on the host."""
    torch.testing.assert_close(contents(actual), contents(expected), check_device=False)


@capturable_backends
def test_it_follows_the_ordinary_step_as_a_scheduler_changes_a_tensor_lr(backend):
    lr = torch.tensor(0.02)
    optimizers = build(lr=lr, capturable=True, backend=backend), build(backend=backend)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = copy.copy(group["lr"] * 1)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        for step in range(2):
            run_steps(optimizer, [step])
            scheduler.step()
    assert_alike(*optimizers)


@capturable_backends
@pytest.mark.parametrize(("index", "value"), [(0, math.nan), (3, -math.inf)])
@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # The interpreter's NumPy.
def test_a_step_that_is_not_finite_changes_no_bit_and_is_counted(backend, index, value):
    optimizer = build(lr=torch.tensor(0.02), capturable=True, backend=backend)
    run_steps(optimizer, [0])
    before = contents(optimizer)
    params_of(optimizer)[index].grad.view(-1)[-1] = value
    optimizer.step()
    torch.testing.assert_close(contents(optimizer), before, rtol=0, atol=0)
    assert optimizer.skipped_steps == copy.deepcopy(optimizer).skipped_steps == 1
    optimizer.skipped_steps = 0
    assert optimizer.skipped_steps == 0


@capturable_backends
def test_nothing_is_read_back(backend, monkeypatch):
    """A meta tensor has no value to give, so any read raises."""
    groups = [
        {"params": meta_parameters([(130, 300), (3, 8, 4)])},
        {"params": meta_parameters([(7,)]), "use_muon": False},
    ]
    optimizer = Muon(groups, master_weights=True, capturable=True, backend=backend)
    for group in groups:
        group["lr"] = torch.empty((), device="meta")
    if backend == "tensor":
        optimizer.step()
        return
    from device_work import recorded_launches
    from meshwright.optim._backends.triton import tables

    monkeypatch.setattr(_triton, "obstacle", lambda device: None)
    monkeypatch.setattr(_triton, "is_gpu", lambda device: True)
    monkeypatch.setattr(tables.Uploads, "_pinned", lambda _, words: words)
    with recorded_launches() as launches:
        optimizer.step()
    assert {"scan", "gemm", "iterate_on_chip", "adamw"} <= set(launches)


def test_tables_that_a_graph_copies_are_never_reused(monkeypatch):
    pytest.importorskip("triton")
    from meshwright.optim._backends.triton.tables import Uploads

    capturing, pinned = [], []
    monkeypatch.setattr(_triton, "is_gpu", lambda device: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: bool(capturing))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda t: pinned.append(bool(capturing)) or t)

    def step(uploads, value):
        uploads.start_step()
        return [uploads.table([bytes([value] * 8)], torch.device("cpu")) for _ in range(3)]

    uploads = Uploads(capturable=True)
    step(uploads, 0)
    capturing.append(True)
    graphs = step(uploads, 1), step(uploads, 2)
    with pytest.raises(RuntimeError, match=r"call step\(\) once outside the graph"):
        step(Uploads(capturable=True), 3)
    capturing.clear()
    step(uploads, 4)
    assert [[int(table) % 256 for table in graph] for graph in graphs] == [[1] * 3, [2] * 3]
    assert not any(pinned)


def step_while_capturing(optimizer):
    with mock.patch.multiple(
        torch.cuda, is_initialized=lambda: True, is_current_stream_capturing=lambda: True
    ):
        run_steps(optimizer, [1])


def test_a_graph_may_not_make_state_that_each_replay_would_reset():
    early, late = parameters([(4, 6)] * 2)
    optimizer = Muon([early, late], capturable=True)
    for _ in "before any step", "after a step of another parameter":
        with pytest.raises(RuntimeError, match=r"call step\(\) once outside the graph"):
            step_while_capturing(optimizer)
        late.grad = None
        optimizer.step()
    run_steps(optimizer, [0])
    step_while_capturing(optimizer)


def test_capturing_an_ordinary_step_is_refused():
    with pytest.raises(RuntimeError, match="with capturable=True"):
        step_while_capturing(build())


def skipped_on_rank_1():
    optimizer = build(capturable=True, process_group=dist.group.WORLD)
    run_steps(optimizer, [0])
    before = copy.deepcopy(params_of(optimizer))
    params_of(optimizer)[0].grad[0, 0] = math.inf if dist.get_rank() == 1 else 0
    with Recorder() as recorder:
        optimizer.step()
    assert "_local_scalar_dense" not in dict(recorder.calls)
    torch.testing.assert_close(params_of(optimizer), before, rtol=0, atol=0)
    return optimizer.skipped_steps


def test_ranks_skip_together_without_reading_the_vote(ranks):
    assert ranks.run(2, skipped_on_rank_1) == [1, 1]


def test_a_checkpoint_moves_between_the_two_kinds_of_step(tmp_path):
    captured, ordinary = build(capturable=True), build(backend="tensor")
    run_steps(captured, [0])
    captured.save_state_dict_to_file(tmp_path / "state")
    ordinary.load_state_dict_from_file(tmp_path / "state")
    for ours, theirs in zip(params_of(ordinary), params_of(captured), strict=True):
        ours.data.copy_(theirs)
    for optimizer in captured, ordinary:
        run_steps(optimizer, [1])
    assert_alike(captured, ordinary)


@pytest.mark.parametrize(
    "compiler", ["aot_eager", pytest.param("inductor", marks=pytest.mark.run_all)]
)
@needs_compiled_step
def test_the_tensor_step_compiles_once_as_one_graph(compiler):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch._dynamo.reset()
    compiled, eager = (
        build(lr=torch.tensor(0.02), capturable=True, backend="tensor") for _ in range(2)
    )
    counter = CompileCounterWithBackend(compiler)
    steps = torch.compile(compiled.step, fullgraph=True, backend=counter), eager.step
    for number in range(3):
        for optimizer, step in zip((compiled, eager), steps, strict=True):
            for index, param in enumerate(params_of(optimizer)):
                param.grad = gradient_for(index, param, number) * (math.inf if number == 1 else 1)
            step()
            optimizer.param_groups[0]["lr"].mul_(0.5)
    assert (counter.frame_count, compiled.skipped_steps) == (1, 1)
    assert_alike(compiled, eager)


@pytest.mark.run_all
@needs_compiled_step
def test_a_compiled_step_follows_changed_options_and_loaded_state():
    torch._dynamo.reset()
    compiled, eager = (build(capturable=True, backend="tensor") for _ in range(2))
    steps = torch.compile(lambda: compiled.step(), fullgraph=True, backend="eager"), eager.step
    for number, change in enumerate([{}, {"momentum": 0.5, "lr": 0.1}, {"ns_steps": 2}, {}]):
        for optimizer, step in zip((compiled, eager), steps, strict=True):
            optimizer.param_groups[0].update(change)
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
            for index, param in enumerate(params_of(optimizer)):
                param.grad = None if number + index == 3 else gradient_for(index, param, number)
            step()
    assert_alike(compiled, eager)


@needs_compiled_step
def test_a_background_save_lets_go_of_the_state_before_a_compiled_step(tmp_path):
    torch._dynamo.reset()
    compiled, loaded = (build(capturable=True, backend="tensor") for _ in range(2))
    run_steps(compiled, [0])
    step = torch.compile(compiled.step, fullgraph=True, backend="eager")
    step()
    expected = contents(compiled)[1]
    with mock.patch.object(compiled._holder, "release", wraps=compiled._holder.release) as release:
        save = compiled.save_state_dict_to_file(tmp_path / "state", wait=False)
    release.assert_any_call()  # Since the save's thread may be quick enough to hide the race.
    step()
    save.wait()
    loaded.load_state_dict_from_file(tmp_path / "state")
    torch.testing.assert_close(contents(loaded)[1], expected, rtol=0, atol=0)


@pytest.mark.skipif(torch.__version__ >= "2.8", reason="this PyTorch can trace a step")
def test_pytorch_2_7_steps_outside_the_graph_and_refuses_a_full_one():
    torch._dynamo.reset()
    compiled, eager = (build(capturable=True, backend="tensor") for _ in range(2))
    for optimizer in compiled, eager:
        run_steps(optimizer, [0])
    with pytest.raises(RuntimeError, match=r"needs PyTorch 2\.8 or later, but this is 2\.7"):
        torch.compile(compiled.step, fullgraph=True, backend="eager")()
    torch.compile(compiled.step, backend="eager")()
    eager.step()
    assert_alike(compiled, eager)


def test_an_ordinary_step_stays_outside_the_graph():
    torch._dynamo.reset()
    compiled, eager = build(), build()
    for optimizer in compiled, eager:
        run_steps(optimizer, [0])
    torch.compile(compiled.step, backend="eager")()
    eager.step()
    assert_alike(compiled, eager)


@pytest.mark.parametrize("options", [{"swap": "host"}, {"backend": "native"}], ids=str)
def test_what_cannot_be_captured_is_refused(options):
    with pytest.raises(ValueError, match="cannot be captured"):
        AdamW(parameters([(4,)]), capturable=True, **options)


@pytest.mark.accelerator
@needs_gpu
@pytest.mark.parametrize("backend", ["tensor", "triton"])
def test_a_cuda_graph_replays_the_step(backend):
    captured, eager = (
        build("cuda", torch.tensor(0.02, device="cuda"), capturable=True, backend=backend)
        for _ in range(2)
    )
    for optimizer in captured, eager:
        run_steps(optimizer, [0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured.step()
    for number in range(1, 4):
        for optimizer, step in (captured, graph.replay), (eager, eager.step):
            optimizer.param_groups[0]["lr"].mul_(0.5)
            for index, param in enumerate(params_of(optimizer)):
                param.grad.copy_(gradient_for(index, param, number) / (number != 2))
            step()
    assert captured.skipped_steps == 1
    assert_alike(captured, eager)
