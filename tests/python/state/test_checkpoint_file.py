import json

import pytest
import safetensors
import safetensors.torch
import torch

from meshwright.optim import AdamW, Muon
from state_cases import assert_same, make_optimizer, make_params, snapshot, train


def test_the_official_library_reads_every_tensor(any_swap, tmp_path):
    optimizer = train(make_optimizer(make_params(), swap=any_swap, master_weights=False), 1)
    optimizer.add_param_group({"params": [torch.nn.Parameter(torch.ones(3, 5).double())]})
    optimizer.save_state_dict_to_file(tmp_path / "saved")
    expected = {
        f"state.{number}.{key}": tensor
        for number, state in enumerate(snapshot(optimizer)["state"])
        for key, tensor in state.items()
    }
    read = safetensors.torch.load_file(tmp_path / "saved")
    torch.testing.assert_close(read, expected, rtol=0, atol=0)
    with safetensors.safe_open(tmp_path / "saved", "pt") as file:
        assert file.metadata()["format_version"] == "1"
        assert json.loads(file.metadata()["description"])["params"][0]["shape"] == [16, 24]


def test_options_keep_their_types_and_skipped_steps_their_count(tmp_path):
    odd = {"a": (1, [2.0, None]), "b": {3: float("inf")}, "c": "é\n\ud800", "d": torch.bfloat16}
    first, second = AdamW(make_params()), AdamW(make_params())
    first.param_groups[0].update(odd, lr=torch.tensor(0.1), owner=object())
    first.skipped_steps = 3
    with pytest.warns(UserWarning, match="leaves out the group option 'owner'"):
        first.save_state_dict_to_file(str(tmp_path / "new" / "saved"))
    second.load_state_dict_from_file(str(tmp_path / "new" / "saved"))
    assert repr({key: second.param_groups[0][key] for key in odd}) == repr(odd)
    assert torch.equal(second.param_groups[0]["lr"], torch.tensor(0.1))
    assert second.skipped_steps == 3


def rewritten(path, change):
    path.write_bytes(change(path.read_bytes()))


DAMAGES = {
    "is truncated": lambda path: rewritten(path, lambda data: data[:-1]),
    r"tensor \"state.\d.\w+\" does not match its checksum": lambda path: rewritten(
        path, lambda data: data[:-1] + bytes([data[-1] ^ 1])
    ),
    "header does not match its checksum": lambda path: rewritten(
        path, lambda data: data.replace(b"0.003", b"0.007")
    ),
    "format version 2, which is newer": lambda path: rewritten(
        path, lambda data: data.replace(b'version":"1"', b'version":"2"')
    ),
    r"use load_state_dict\(torch.load": lambda path: torch.save({}, path),
    "not a Meshwright checkpoint": lambda path: safetensors.torch.save_file(
        {"weight": torch.ones(2)}, path
    ),
}


@pytest.mark.parametrize("message", DAMAGES)
def test_a_bad_file_is_refused_by_name_and_changes_nothing(backend, any_swap, message, tmp_path):
    path = tmp_path / "saved.safetensors"
    optimizer = train(make_optimizer(make_params(), backend=backend, swap=any_swap), 1)
    optimizer.save_state_dict_to_file(path)
    DAMAGES[message](path)
    optimizer.param_groups[0]["lr"] = 0.5
    before = snapshot(train(optimizer, 2))
    with pytest.raises(ValueError, match=rf"saved\.safetensors.*{message}"):
        optimizer.load_state_dict_from_file(path)
    assert_same(snapshot(optimizer), before)


def test_names_tell_models_of_one_shape_apart_but_wrappers_do_not(tmp_path):
    def named(name):
        return Muon([(name, make_params()[0])])

    named("module.up.weight").save_state_dict_to_file(tmp_path / "saved")
    named("_orig_mod.up.weight").load_state_dict_from_file(tmp_path / "saved")
    with pytest.raises(ValueError, match=r"up.weight in place of parameter 0 \(gate.weight\)"):
        named("gate.weight").load_state_dict_from_file(tmp_path / "saved")


def test_precision_is_not_dropped_silently(tmp_path):
    narrow = make_optimizer(make_params(), master_weights=False)
    for params, message in [
        (make_params(), "master_weights=True"),
        ([torch.nn.Parameter(p.float()) for p in make_params()], "would round to torch.bfloat16"),
    ]:
        make_optimizer(params).save_state_dict_to_file(tmp_path / "saved")
        with pytest.raises(ValueError, match=message):
            narrow.load_state_dict_from_file(tmp_path / "saved")


def test_a_full_disk_spares_the_last_checkpoint(backend, any_swap, full_disk, tmp_path):
    path = tmp_path / "run" / "saved"
    optimizer = train(make_optimizer(make_params(), backend=backend, swap=any_swap), 1)
    optimizer.save_state_dict_to_file(path)
    contents, before = path.read_bytes(), snapshot(train(optimizer, 2))
    with full_disk(), pytest.raises(OSError, match=r"saved.*free some space"):
        optimizer.save_state_dict_to_file(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == contents
    assert_same(snapshot(optimizer), before)


def test_a_save_keeps_the_mode_and_refuses_a_read_only_file(tmp_path):
    optimizer, path = train(make_optimizer(make_params()), 1), tmp_path / "saved"
    path.touch(0o600)
    optimizer.save_state_dict_to_file(path)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o400)
    contents = path.read_bytes()
    with pytest.raises(OSError, match="saved: it is read-only"):
        train(optimizer, 2).save_state_dict_to_file(path)
    assert path.read_bytes() == contents
