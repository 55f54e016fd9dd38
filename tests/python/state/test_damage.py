import shutil
from pathlib import Path

import pytest
import torch

from damages import each_damage
from meshwright.optim import Muon
from state_cases import assert_same, snapshot, train


@pytest.mark.parametrize("kind", ["single.safetensors", "two_ranks", "new file", "new folder"])
def test_every_damage_to_every_file_is_refused_by_name(kind, any_swap, tmp_path):
    matrix = torch.nn.Parameter(torch.ones(3, 4, dtype=torch.bfloat16))
    bias = torch.nn.Parameter(torch.ones(3))
    groups = [{"params": [("weight", matrix)]}, {"params": [("bias", bias)], "use_muon": False}]
    optimizer = train(Muon(groups, master_weights=True, swap=any_swap), 1)
    stored = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "stored")
    path = stored / {"new file": "new", "new folder": "two_ranks"}.get(kind, kind)
    if kind.startswith("new"):
        optimizer.save_state_dict_to_file(path)

    before = snapshot(train(optimizer, 2))
    for file, damage in each_damage(path, flips=40):
        with damage, pytest.raises((ValueError, FileNotFoundError), match=file.name):
            optimizer.load_state_dict_from_file(path)
    assert_same(snapshot(optimizer), before)
    optimizer.load_state_dict_from_file(path)
