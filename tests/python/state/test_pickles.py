"""The optimizers in pickled_0_1/ were pickled by release 0.1, and must load for ever.

Each file holds `train(CASES[name](), 1, 2)`, and a snapshot of it before and after step 3.
"""

import pickle
import pickletools
from pathlib import Path

import pytest
import torch
from torch import nn

from meshwright.optim import AdamW, Muon
from state_cases import make_params, params_of, snapshot, train

FILES = Path(__file__).parent / "pickled_0_1"


def small_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 6), nn.Linear(6, 5)).bfloat16()


CASES = {
    "muon": lambda: Muon(make_params()[3:5], lr=0.02, backend="tensor"),
    "hybrid": lambda: Muon.for_model(small_model(), lr=0.02, master_weights=True, swap="host"),
    "adamw": lambda: AdamW(make_params()[5:], lr=0.02, master_weights=True, swap="./swap"),
}


def assert_holds(optimizer, expected, **tolerance):
    found = snapshot(optimizer)
    for part in "weights", "state":
        torch.testing.assert_close(found[part], expected[part], **tolerance)


@pytest.mark.parametrize("name", CASES)
def test_a_pickle_of_the_first_release_loads_and_steps(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    optimizer, before, after = pickle.loads((FILES / f"{name}.pickle").read_bytes())
    assert_holds(optimizer, before, rtol=0, atol=0)

    twin = CASES[name]()
    for param, weight in zip(params_of(twin), before["weights"], strict=True):
        param.data.copy_(weight)
    twin.load_state_dict(optimizer.state_dict())
    assert_holds(train(optimizer, 3), snapshot(train(twin, 3)), rtol=0, atol=0)
    # Against the release itself: one bf16 rounding, and a tenth of a step for a host that
    # iterates in bf16.
    assert_holds(optimizer, after, rtol=2**-7, atol=0.002)


@pytest.mark.parametrize("name", CASES)
def test_a_new_pickle_names_no_private_module(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(train(CASES[name](), 1)))}
    modules = {word for word in words if isinstance(word, str) and word.startswith("meshwright")}
    assert "meshwright.optim.schedule" in modules
    assert not [module for module in modules if "._" in module]
