import copy
import gc
from pathlib import Path

import pytest
import torch

from meshwright.optim import AdamW, Muon
from meshwright.optim._state.spec import MASTER
from state_cases import assert_same, make_optimizer, make_params, params_of, snapshot, train


def unswapped(*steps, **options):
    return snapshot(train(make_optimizer(make_params(), **options), *steps))


def swap_mappings():
    """(start, end, resident bytes) of each swap file in this process."""
    mappings, span = [], None
    for line in Path("/proc/self/smaps").read_text().splitlines():
        if "meshwright-swap." in line:
            span = [int(address, 16) for address in line.split()[0].split("-")]
        elif span and line.startswith("Rss:"):
            mappings.append((*span, int(line.split()[1]) << 10))
            span = None
    return mappings


def resident_bytes(optimizer):
    """Of the optimizer's swap files, which must hold all of its state but the counts."""
    tensors = [t for state in optimizer.state.values() for t in state.values() if t.ndim]
    mappings = swap_mappings()
    homes = [[m for m in mappings if m[0] <= t.data_ptr() < m[1]] for t in tensors]
    assert all(homes)
    return sum(resident for _, _, resident in {home[0] for home in homes})


@pytest.mark.parametrize("swap_times", [1, 3, 1000])
def test_results_equal_the_unswapped_ones(backend, swap, swap_times):
    optimizer = make_optimizer(make_params(), backend=backend, swap=swap, swap_times=swap_times)
    assert_same(snapshot(train(optimizer, 1, 2, 3)), unswapped(1, 2, 3, backend=backend))


def test_results_equal_the_unswapped_ones_when_threads_share_a_matrix(backend, tmp_path):
    def run(**options):
        params = [torch.nn.Parameter(torch.ones(320, 512, dtype=torch.bfloat16)) for _ in range(7)]
        return snapshot(train(Muon(params, backend=backend, master_weights=True, **options), 1))

    torch.set_num_threads(2)
    assert_same(run(swap=tmp_path), run())


def test_adamw_equals_the_unswapped_one(backend, swap):
    def run(**options):
        params = [*make_params(), torch.nn.Parameter(torch.zeros(0, 4))]
        return snapshot(train(AdamW(params, backend=backend, master_weights=True, **options), 1, 2))

    assert_same(run(swap=swap), run())


def test_staged_state_gives_the_same_results_and_leaves_the_device(backend, swap, late_device):
    optimizer = make_optimizer(make_params(), backend=backend, swap=swap)
    mirrors = [dict(optimizer.state[param]) for param in params_of(optimizer)]
    assert not late_device.allocations
    for number in 1, 2:
        train(optimizer, number)
        assert late_device.allocations
        assert late_device.held_bytes() == 0
    for param, before in zip(params_of(optimizer), mirrors, strict=True):
        assert all(optimizer.state[param][key] is mirror for key, mirror in before.items())
    assert_same(snapshot(optimizer), unswapped(1, 2, backend=backend))


@pytest.mark.accelerator
def test_on_an_accelerator_state_stays_off_the_device(swap, tmp_path):
    device = torch.accelerator.current_accelerator()
    expected = snapshot(train(make_optimizer(make_params(device=device)), 1, 2, 3))
    optimizer = train(make_optimizer(make_params(device=device), swap=swap), 1, 2)
    held = torch.accelerator.memory_allocated()
    optimizer.save_state_dict_to_file(tmp_path / "saved")
    optimizer.load_state_dict_from_file(tmp_path / "saved")
    assert_same(snapshot(train(optimizer, 3)), expected)
    assert torch.accelerator.memory_allocated() == held
    for tensor in (t for state in optimizer.state.values() for t in state.values() if t.ndim):
        assert tensor.is_cpu
        assert tensor.is_pinned() == (swap == "host")


def test_state_in_files_takes_no_memory_between_uses(backend, tmp_path):
    optimizer = make_optimizer(make_params(), backend=backend, swap=tmp_path / "swap")
    saved = tmp_path / "saved"
    for use in (
        lambda: train(optimizer, 1),
        lambda: optimizer.save_state_dict_to_file(saved),
        lambda: optimizer.load_state_dict_from_file(saved),
        lambda: optimizer.load_state_dict(optimizer.state_dict()),
    ):
        use()
        assert resident_bytes(optimizer) == 0
    snapshot(optimizer)
    assert resident_bytes(optimizer) > 0


def test_a_step_cuts_the_state_into_about_swap_times_chunks(swap):
    params = [torch.nn.Parameter(torch.zeros(8, 8)) for _ in range(24)]
    units = [params[i : i + 2] for i in range(0, 24, 2)]
    chunks = Muon(params, swap=swap, swap_times=4)._stream(units)
    assert [chunk.units for chunk in chunks] == [range(i, i + 3) for i in range(0, 12, 3)]


def test_weights_loaded_later_survive_a_step_at_lr_0(backend, any_swap):
    optimizer = train(make_optimizer(make_params(), backend=backend, swap=any_swap), 1)
    loaded = make_params(seed=9)
    for param, weight in zip(params_of(optimizer), loaded, strict=True):
        param.data.copy_(weight)
    for group in optimizer.param_groups:
        group["lr"] = 0
    torch.testing.assert_close(params_of(train(optimizer, 2)), loaded, rtol=0, atol=0)


def test_edits_of_the_state_take_effect_as_without_swap(swap):
    def run(**options):
        optimizer = train(make_optimizer(make_params(), **options), 1)
        first, second, third, *_, last = params_of(optimizer)
        optimizer.state[first]["momentum_buffer"].mul_(3)
        optimizer.state[second]["momentum_buffer"] = torch.ones(second.shape)
        del optimizer.state[third][MASTER]
        del optimizer.state[last]
        return train(optimizer, 2)

    assert_same(snapshot(run(swap=swap)), snapshot(run()))
    assert not torch.equal(snapshot(run())["weights"][1], unswapped(1, 2)["weights"][1])


def test_parameters_may_join_later_or_go_without_a_gradient(swap):
    def run(**options):
        optimizer = train(make_optimizer(make_params(), **options), 1)
        optimizer.add_param_group({"params": make_params(seed=5)[:2]})
        train(optimizer, 2)
        params_of(optimizer)[1].grad = None
        optimizer.step()
        optimizer.zero_grad()
        optimizer.step()
        return snapshot(optimizer)

    assert_same(run(swap=swap), run())


def test_optimizers_share_a_directory_and_each_removes_its_own_files(tmp_path):
    first, second = (make_optimizer(make_params(), swap=tmp_path) for _ in range(2))
    train(first, 7), train(second, 1), train(first, 8)
    both = set(tmp_path.iterdir())
    momentum = first.state[params_of(first)[0]]["momentum_buffer"]
    values = momentum.clone()
    first.close()
    first.close()
    assert set() < set(tmp_path.iterdir()) < both
    assert_same(snapshot(train(second, 2)), unswapped(1, 2))

    with pytest.raises(RuntimeError, match="closed"):
        train(first, 9)
    del first, second
    gc.collect()
    assert not list(tmp_path.iterdir())
    assert torch.equal(momentum, values)


def test_a_deep_copy_has_mirrors_of_its_own(any_swap):
    original = train(make_optimizer(make_params(), swap=any_swap), 1)
    assert_same(snapshot(train(copy.deepcopy(original), 2)), unswapped(1, 2))
    assert_same(snapshot(original), unswapped(1))


def test_a_full_swap_disk_is_an_error_that_changes_nothing(backend, tmp_path, full_disk):
    saved = tmp_path / "saved"
    train(make_optimizer(make_params(), backend=backend), 5).save_state_dict_to_file(saved)
    contents = saved.read_bytes()
    optimizer = make_optimizer(make_params(), backend=backend, swap=tmp_path / "swap")
    for use in lambda: train(optimizer, 1), lambda: optimizer.load_state_dict_from_file(saved):
        with full_disk(), pytest.raises(OSError, match=r"swap.*free some space"):
            use()
    assert saved.read_bytes() == contents
    assert_same(snapshot(train(optimizer, 1)), unswapped(1, backend=backend))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"swap": "cpu"}, r'None, "host" or a directory.*"./cpu"'),
        ({"swap": True}, "but is True"),
        ({"swap": "host", "swap_times": 0}, "swap_times must be a whole number from 1"),
        ({"swap": "host", "swap_times": 2.5}, "but is 2.5"),
    ],
)
def test_bad_options_are_refused_at_construction(options, message):
    with pytest.raises(ValueError, match=message):
        make_optimizer(make_params(), **options)


def test_a_directory_that_cannot_be_made_is_refused_at_construction(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"cannot create the folder .*file"):
        make_optimizer(make_params(), swap=tmp_path / "file" / "swap")


def test_a_tilde_is_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    optimizer = train(make_optimizer(make_params(), swap="~/swap"), 1)
    assert {file.parent for file in tmp_path.rglob("*.part")} == {tmp_path / "home" / "swap"}
    optimizer.close()
