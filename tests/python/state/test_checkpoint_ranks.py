import os
import resource
import signal

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard

from meshwright import _running
from meshwright.optim._checkpoint import writing
from meshwright.optim._sharding.local_tensors import local_part
from meshwright.optim._state.spec import STEP
from rank_pool import RankFailure
from state_cases import (
    assert_same,
    copy_unmastered_weights,
    make_optimizer,
    make_params,
    params_of,
    sharded_like,
    snapshot,
    spoil,
    train,
)


def build(layout, seed=0, **options):
    """The optimizer of state_cases: "alone", with "owners", or with its parameters cut up."""
    params = make_params(seed)
    if layout == "alone":
        return make_optimizer(params, **options)
    if layout == "owners":
        return make_optimizer(params, process_group=dist.group.WORLD, **options)
    size = dist.get_world_size()
    if layout in ("rows", "columns"):
        mesh = init_device_mesh("cpu", (size,))
        cuts = [[Shard(0 if layout == "rows" else p.ndim - 1)] for p in params]
        cuts[1] = [Replicate()]
    else:
        mesh = init_device_mesh("cpu", (size // 2, 2), mesh_dim_names=("dp", "tp"))
        strided = [_StridedShard(0, split_factor=2), Shard(0)]
        cuts = [strided if len(p) % size == 0 else [Shard(0), Replicate()] for p in params]
        if layout == "owners of rows":
            options["process_group"] = mesh.get_group("dp")
            mesh, cuts = mesh["tp"], [[Shard(0)]] * len(params)
    shards = [distribute_tensor(p.detach(), mesh, c) for p, c in zip(params, cuts, strict=True)]
    return make_optimizer([torch.nn.Parameter(shard) for shard in shards], **options)


def part_of(whole, param):
    return local_part(sharded_like(whole, param))


def assert_holds_its_part_of(optimizer, whole):
    """`whole` is the snapshot of one process. Returns the numbers that have state on this rank."""
    mine = snapshot(optimizer)
    assert mine["options"] == whole["options"]
    for number, param in enumerate(params_of(optimizer)):
        if param.dtype != torch.float32:
            assert torch.equal(local_part(param), part_of(whole["weights"][number], param))
        for key, tensor in mine["state"][number].items():
            expected = whole["state"][number][key]
            assert torch.equal(tensor, expected if key == STEP else part_of(expected, param))
    return {number for number, state in enumerate(mine["state"]) if state}


def round_trip(layout, path, **options):
    optimizer = train(build(layout, **options), 1)
    optimizer.save_state_dict_to_file(path)
    saved = snapshot(optimizer)
    spoil(optimizer)
    optimizer.load_state_dict_from_file(path)
    assert_same(snapshot(optimizer), saved)

    resumed = build(layout, seed=9, **options)
    copy_unmastered_weights(resumed, saved)
    resumed.load_state_dict(optimizer.state_dict())
    unbroken = snapshot(train(build(layout, backend=options["backend"]), 1, 2))
    for each in optimizer, resumed:
        assert_same(snapshot(train(each, 2)), unbroken)
        each.close()


@pytest.mark.parametrize("layout", ["owners", "rows"])
def test_round_trip_with_a_file_a_rank(ranks, layout, backend, swap, tmp_path):
    ranks.run(2, round_trip, layout, tmp_path / "saved", backend=backend, swap=swap)
    assert sorted(os.listdir(tmp_path / "saved")) == [
        "manifest.json",
        "save-000001.rank-00000.safetensors",
        "save-000001.rank-00001.safetensors",
    ]
    assert not list(tmp_path.glob("swap/*"))


def pass_on(layout, source, target, whole):
    optimizer = build(layout, seed=9, lr=5)
    optimizer.load_state_dict_from_file(source)
    numbers = assert_holds_its_part_of(optimizer, whole)
    optimizer.save_state_dict_to_file(target)
    return numbers


def check_relay(ranks, hops, tmp_path):
    """Passes one process's checkpoint through each (size, layout), and back to one process."""
    first = train(build("alone"), 1, 2)
    first.save_state_dict_to_file(tmp_path / "0")
    whole = snapshot(first)
    for hop, (size, layout) in enumerate(hops):
        paths = tmp_path / str(hop), tmp_path / str(hop + 1)
        assert set().union(*ranks.run(size, pass_on, layout, *paths, whole)) == set(range(7))
    folder = tmp_path / str(len(hops))
    # Saving again where it resumed from, the one process replaces the ranks' files.
    for _ in range(2):
        assert len(pass_on("alone", folder, folder, whole)) == 7
    assert len(os.listdir(folder)) == 2


def test_a_checkpoint_passes_between_layouts_and_numbers_of_ranks(ranks, tmp_path):
    check_relay(ranks, [(2, "owners"), (2, "rows"), (2, "columns"), (2, "owners")], tmp_path)


@pytest.mark.run_all
def test_a_checkpoint_passes_through_grids_of_ranks(ranks, tmp_path):
    hops = [(4, "strided"), (3, "owners"), (4, "owners of rows"), (4, "rows"), (2, "columns")]
    check_relay(ranks, [*hops, (4, "strided")], tmp_path)
    for layout in "strided", "owners of rows":
        ranks.run(4, round_trip, layout, tmp_path / layout, backend="native", swap="host")


def save_steps(path, *steps):
    optimizer = train(build("owners"), *steps)
    optimizer.save_state_dict_to_file(path)
    return snapshot(optimizer)


def load_and_compare(path, saved):
    optimizer = build("owners", seed=9)
    copy_unmastered_weights(optimizer, saved[dist.get_rank()])
    optimizer.load_state_dict_from_file(path)
    assert_same(snapshot(optimizer), saved[dist.get_rank()])


def die_in_save(path, victim, moment):
    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    if dist.get_rank() == victim and moment == "writing":
        writing.to_dlpack = die
    elif dist.get_rank() == victim:
        _running.FolderSave.commit = die
    save_steps(path, 1, 2)


@pytest.mark.parametrize(("victim", "moment"), [(1, "writing"), (0, "committing")])
def test_a_rank_killed_in_a_second_save_leaves_the_first(ranks, victim, moment, tmp_path):
    first = ranks.run(2, save_steps, tmp_path, 1)
    with pytest.raises(RankFailure, match=f"rank {victim} died"):
        ranks.run(2, die_in_save, tmp_path, victim, moment)
    ranks.run(2, load_and_compare, tmp_path, first)
    ranks.run(2, load_and_compare, tmp_path, ranks.run(2, save_steps, tmp_path, 1, 2))
    assert len(os.listdir(tmp_path)) == 3


def save_with_one_full_disk(path):
    optimizer, before = train(build("owners"), 1, 2), resource.getrlimit(resource.RLIMIT_FSIZE)
    if dist.get_rank() == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        with pytest.raises(OSError, match=r"rank-00001.*free some space"):
            optimizer.save_state_dict_to_file(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_one_full_disk_fails_the_save_on_all_ranks_and_leaves_the_first(ranks, tmp_path):
    first, names = ranks.run(2, save_steps, tmp_path, 1), set(os.listdir(tmp_path))
    ranks.run(2, save_with_one_full_disk, tmp_path)
    assert set(os.listdir(tmp_path)) == names
    ranks.run(2, load_and_compare, tmp_path, first)


def refuse_to_load(path):
    optimizer = train(build("owners"), 5)
    before, parts = snapshot(optimizer), [None, None]
    with pytest.raises(ValueError, match=r"rank-00001.*does not match its checksum"):
        optimizer.load_state_dict_from_file(path)
    dist.all_gather_object(parts, train(build("owners"), 6).state_dict())
    with pytest.raises(ValueError, match="only what that rank owns"):
        optimizer.load_state_dict(parts[0])
    assert_same(snapshot(optimizer), before)
    return parts[0]


def test_what_one_rank_refuses_changes_no_rank(ranks, tmp_path):
    ranks.run(2, save_steps, tmp_path, 1)
    (file,) = tmp_path.glob("*rank-00001*")
    data = file.read_bytes()
    file.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    part, _ = ranks.run(2, refuse_to_load, tmp_path)
    with pytest.warns(UserWarning, match="only what that rank owns"):
        build("alone").load_state_dict(part)


def stages_save_together(path):
    params = make_params(seed=dist.get_rank())[dist.get_rank() :]
    optimizer = train(make_optimizer(params), 1)
    optimizer.save_state_dict_to_file(path, process_group=dist.group.WORLD)
    saved = snapshot(optimizer)
    spoil(optimizer)
    optimizer.load_state_dict_from_file(path, process_group=dist.group.WORLD)
    assert_same(snapshot(optimizer), saved)


def test_pipeline_stages_share_one_checkpoint(ranks, tmp_path):
    ranks.run(2, stages_save_together, tmp_path)
    with pytest.raises(ValueError, match=r"2 pipeline stage\(s\), but 1 load it"):
        build("alone").load_state_dict_from_file(tmp_path)


def model_of(optimizer):
    return torch.nn.ParameterList(params_of(optimizer))


def save_by_dcp(layout, path, whole, swap):
    optimizer = build(layout, swap=swap)
    optimizer.load_state_dict(whole)
    model_state, state = get_state_dict(model_of(optimizer), optimizer)
    dcp.save({"model": model_state, "optimizer": state}, checkpoint_id=path)


def load_by_dcp(layout, path, whole, swap):
    optimizer = build(layout, seed=9, lr=5, swap=swap)
    model = model_of(optimizer)
    saved = dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))
    assert not any(state.get(STEP) for state in optimizer.state.values())
    dcp.load(saved, checkpoint_id=path)
    set_state_dict(
        model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
    )
    return assert_holds_its_part_of(optimizer, whole)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize(("saver", "loader"), [("owners", "rows"), ("columns", "owners")])
def test_torch_distributed_checkpoint_saves_and_reshards(ranks, saver, loader, tmp_path):
    first, path = train(build("alone"), 1, 2), tmp_path / "saved"
    ranks.run(2, save_by_dcp, saver, path, first.state_dict(), tmp_path / "swap")
    held = ranks.run(2, load_by_dcp, loader, path, snapshot(first), tmp_path / "swap")
    assert set().union(*held) == load_by_dcp("alone", path, snapshot(first), None) == set(range(7))
