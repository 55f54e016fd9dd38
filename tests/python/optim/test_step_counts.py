"""The bytes, launches and calls of a step of GPT-2 small, in bf16 with masters."""

from unittest import mock

import pytest
import torch

from device_work import (
    GPT2_MATRICES,
    GPT2_REST,
    AtenWork,
    interpreted_bytes,
    meta_parameters,
    recorded_launches,
)
from meshwright import _triton
from meshwright.optim import AdamW, Muon
from meshwright.optim._step import finite_vote
from muon_support import interpreted, parameters, run_steps


def gpt2(backend):
    groups = [
        {"params": meta_parameters(GPT2_MATRICES)},
        {"params": meta_parameters(GPT2_REST), "use_muon": False},
    ]
    return Muon(groups, master_weights=True, backend=backend)


def work_of_a_step(optimizer):
    first = optimizer.param_groups[0]["params"][0]
    assert optimizer.state[first]["master_weight"].is_meta  # Which makes all the state.
    with mock.patch.object(finite_vote, "all_finite", return_value=True), AtenWork() as work:
        optimizer.step()
    return work


def test_the_tensor_back_end_makes_no_call_for_each_tensor():
    muon = work_of_a_step(gpt2("tensor"))
    params = meta_parameters(GPT2_MATRICES + GPT2_REST)
    adamw = work_of_a_step(AdamW(params, master_weights=True))
    elements = sum(param.numel() for param in params)
    for name, work in ("Muon", muon), ("AdamW", adamw):
        print(f"{name}: {len(work.calls)} calls, {work.bytes / elements:.1f} bytes an element")
        assert len(work.calls) < 250  # The vote reads its flag with one more.


def test_the_kernels_take_at_most_80_launches(monkeypatch):
    pytest.importorskip("triton", minversion="3.6")
    from meshwright.optim._backends.triton import iteration, tables

    monkeypatch.setattr(_triton, "obstacle", lambda device: None)
    monkeypatch.setattr(iteration, "architecture_of", lambda device: "sm_80")
    copies = []

    def upload(_, records, device):
        copies.append(len(records))
        return torch.empty(len(records), len(records[0]) // 8, dtype=torch.int64, device=device)

    monkeypatch.setattr(tables.Uploads, "table", upload)
    with recorded_launches() as kernels:
        work = work_of_a_step(gpt2("triton"))
    print(f"{len(kernels)} kernels, {len(copies)} copies of tables, and {work.launches}")
    assert kernels.count("gemm") == 18 + 18 + 15  # Tall and wide matrices share a batch.
    assert len(kernels) + len(copies) + len(work.launches) < 80
    assert work.bytes < 100  # PyTorch's operations touch nothing but the flag.


@interpreted
@pytest.mark.parametrize(("use_muon", "expected"), [(True, 34), (False, 32)])
def test_the_kernels_move_at_most_36_bytes_an_element_outside_the_gemms(use_muon, expected):
    """GPT-2's sides are multiples of 16 too, so it has no padding, and the same count."""
    params = parameters([(48, 80), (80, 48)], torch.bfloat16)
    groups = [{"params": params, "use_muon": use_muon}]
    with interpreted_bytes() as moved:
        run_steps(Muon(groups, master_weights=True, backend="triton"), [0])
    moved.pop("iterate_on_chip", None)
    assert sum(moved.values()) == expected * sum(param.numel() for param in params)
