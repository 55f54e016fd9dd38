"""Every way of sharing Muon among ranks gives the update of one process."""

import copy
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from meshwright.optim import Muon
from meshwright.optim._backends import native
from meshwright.optim._checkpoint.saved_pieces import assembled
from meshwright.optim._sharding import carriers, replica_owners
from meshwright.optim._state import masters
from meshwright.optim._state.spec import Chunk
from muon_support import (
    assert_same,
    gradient_for,
    interpreted,
    parameters,
    run_steps,
    with_triton_in_full_runs,
)
from torch_release import needs_torch


def by_column(matrix, ortho_fn):
    return torch.cat([ortho_fn(half) for half in matrix.chunk(2, dim=-1)], dim=-1)


GROUPS = [
    ({}, [(1, 16), (3, 16), (16, 3), (24, 10), (24, 10), (3, 6, 9), (5, 2, 3, 3)], torch.float32),
    ({"lr_ratio": 2.0}, [(9, 20), (20, 9)], torch.bfloat16),
    ({"split": (8, 8, 2, 2)}, [(20, 6)], torch.float32),
    ({"split_concat_func": by_column}, [(7, 12), (2, 7, 12)], torch.float32),
    ({"use_muon": False}, [(5, 1), (11, 4)], torch.bfloat16),
]


def build(backend, place=lambda index, tensor: tensor, **options):
    groups, params = [], []
    for settings, shapes, dtype in GROUPS:
        start = len(params)
        for whole in parameters(shapes, dtype):
            params.append(nn.Parameter(place(len(params), whole.detach())))
        groups.append({"params": params[start:], **settings})
    return Muon(groups, lr=0.5, master_weights=True, backend=backend, **options), params


def whole(tensor):
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def check_against_one_process(backend, place=lambda index, tensor: tensor, **options):
    alone, expected = build(backend)
    shared, params = build(backend, place, **options)
    for step in range(3):
        for index, (param, twin) in enumerate(zip(params, expected, strict=True)):
            absent = step == 1 and index % 3 == 0
            twin.grad = None if absent else gradient_for(index, twin, step)
            param.grad = None if absent else place(index, twin.grad.clone())
        alone.step()
        shared.step()
    for param, twin in zip(params, expected, strict=True):
        if twin.dtype == torch.float32 or backend != "tensor":
            assert_same(whole(param.detach()), twin.detach(), backend)
        else:
            torch.testing.assert_close(whole(param.detach()), twin.detach(), atol=0.05, rtol=0.02)
    return shared, params


def placed(mesh, *choices):
    """Gives the parameters each of `choices` in turn."""
    return lambda index, tensor: distribute_tensor(tensor, mesh, choices[index % len(choices)])


def replicated(backend, swap):
    optimizer, params = check_against_one_process(
        backend, process_group=dist.group.WORLD, swap=swap
    )
    return [bool(optimizer.state.get(param)) for param in params]


@with_triton_in_full_runs
@pytest.mark.parametrize("swap", [None, "host"])
def test_replicas_keep_the_state_of_their_own_parameters_only(ranks, backend, swap):
    first, second = ranks.run(2, replicated, backend, swap)
    assert first == [not has_state for has_state in second]
    assert any(first)
    assert any(second)


def owned_and_sent():
    params = parameters([(48, 16), (16, 16), (64, 16), (16, 64)] * 12)
    optimizer = Muon(params, process_group=dist.group.WORLD)
    with mock.patch.object(dist, "broadcast", wraps=dist.broadcast) as broadcast:
        run_steps(optimizer, [0])
    kept = sum(param.numel() for param in params if optimizer.state.get(param))
    return kept / sum(param.numel() for param in params), broadcast.call_count


def test_replicas_keep_half_the_state_each_and_send_few_messages(ranks):
    assert ranks.run(2, owned_and_sent) == [(0.5, 2), (0.5, 2)]


def sharded(backend, layout):
    mesh = DeviceMesh("cpu", [0, 1])
    choices = [[Shard(0)], [Shard(1)], [Replicate()]] if layout == "mixed" else [[Shard(0)]]
    options = {
        "swapped": {"swap": "host"},
        "unbatched": {"batch": False},
        "with its own group": {"process_group": dist.group.WORLD},
    }
    check_against_one_process(backend, placed(mesh, *choices), **options.get(layout, {}))


@with_triton_in_full_runs
@pytest.mark.parametrize("layout", ["rows", "mixed", "swapped", "unbatched", "with its own group"])
def test_uneven_and_empty_shards(ranks, backend, layout):
    ranks.run(2, sharded, backend, layout)


def sharded_in_fp16():
    """The matrices of one parameter differ in size by more than the whole range of fp16."""
    mesh, (twin,) = DeviceMesh("cpu", [0, 1]), parameters([(5, 6)])
    twin.grad = gradient_for(0, twin, 0) * torch.tensor([[1e20], [1e18], [1e-20], [1e-18], [1e-19]])
    param = nn.Parameter(distribute_tensor(twin.detach().clone(), mesh, [Shard(0)]))
    param.grad = distribute_tensor(twin.grad, mesh, [Shard(0)])
    with mock.patch.object(dist, "all_to_all_single", wraps=dist.all_to_all_single) as exchange:
        for each in param, twin:
            Muon([{"params": [each], "split": (2, 3)}], lr=1, backend="triton").step()
    assert [call.args[0].dtype for call in exchange.call_args_list] == [torch.float16] * 2
    assert torch.equal(param.full_tensor(), twin)


@interpreted
def test_the_kernels_send_fp16_and_give_the_bits_of_one_process(ranks):
    ranks.run(2, sharded_in_fp16)


def sharded_and_replicated(backend):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    place = placed(mesh["tp"], [Shard(0)], [Shard(1)], [Replicate()])
    check_against_one_process(backend, place, process_group=mesh.get_group("dp"))
    choices = [Replicate(), Shard(0)], [Shard(0), Shard(1)], [Shard(0), Shard(0)]
    check_against_one_process(backend, placed(mesh, *choices))


@with_triton_in_full_runs
def test_two_dimensions_of_parallelism(ranks, backend):
    ranks.run(4, sharded_and_replicated, backend)


def trained(dp, tp, width, outputs):
    model = nn.Sequential(nn.Linear(7, width), nn.Tanh(), nn.Linear(width, outputs))
    twin = copy.deepcopy(model)
    mesh = init_device_mesh("cpu", (dp, tp), mesh_dim_names=("dp", "tp"))
    if tp > 1:
        parallelize_module(model, mesh["tp"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    if dp > 1:
        fully_shard(model, mesh=mesh["dp"])

    def optimizer_for(net):
        groups = [
            {"params": [net[0].weight], "split": (width - 4, 3, 1)},
            {"params": [net[2].weight]},
            {"params": [net[0].bias, net[2].bias], "use_muon": False},
        ]
        return Muon(groups, lr=0.1, backend="native")

    optimizers = optimizer_for(model), optimizer_for(twin)
    pairs = list(zip(model.parameters(), twin.parameters(), strict=True))
    assert all(torch.equal(assembled(param), other) for param, other in pairs)
    for _ in range(2):
        model.zero_grad()
        model(torch.randn(16, 7)).square().sum().backward()
        for param, other in pairs:
            other.grad = assembled(param.grad).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert all(torch.equal(assembled(param), other) for param, other in pairs)


UNEVEN_UNDER_BOTH = needs_torch("2.8", "before that, FSDP2 refuses uneven shards under TP")


@pytest.mark.parametrize(
    ("dp", "tp", "width", "outputs"),
    [
        (2, 1, 10, 3),
        (1, 2, 10, 3),
        (2, 2, 12, 4),
        pytest.param(2, 2, 10, 3, marks=UNEVEN_UNDER_BOTH),
    ],
)
def test_fsdp2_tensor_parallelism_and_both(ranks, dp, tp, width, outputs):
    ranks.run(dp * tp, trained, dp, tp, width, outputs)


def on_a_reversed_mesh():
    """Such a mesh sorts its group, so a rank's coordinate is not its place in a collective."""
    mesh, rank = DeviceMesh("cpu", [1, 0]), dist.get_rank()
    (twin,) = parameters([(6, 9)])
    twin.grad = gradient_for(0, twin, 0)
    param = nn.Parameter(DTensor.from_local(twin.detach().chunk(2)[rank].clone(), mesh, [Shard(0)]))
    param.grad = DTensor.from_local(twin.grad.chunk(2)[rank], mesh, [Shard(0)])
    for each in param, twin:
        Muon([{"params": [each], "split": (2, 4)}], backend="native").step()
    assert torch.equal(param.full_tensor(), twin)


def test_shards_are_joined_as_full_tensor_joins_them(ranks):
    ranks.run(2, on_a_reversed_mesh)


def summed_late():
    mesh = DeviceMesh("cpu", [0, 1])
    (twin,) = parameters([(6, 9)])
    param = nn.Parameter(distribute_tensor(twin.detach().clone(), mesh, [Replicate()]))
    param.grad = DTensor.from_local(gradient_for(dist.get_rank(), twin, 0), mesh, [Partial()])
    twin.grad = gradient_for(0, twin, 0) + gradient_for(1, twin, 0)
    for each in param, twin:
        Muon([each], backend="native").step()
    assert torch.equal(param.to_local(), twin)


def test_a_gradient_that_is_still_a_partial_sum(ranks):
    ranks.run(2, summed_late)


def skipped(backend, as_dtensor, index):
    place = placed(DeviceMesh("cpu", [0, 1]), [Shard(0)]) if as_dtensor else lambda _, t: t
    optimizer, params = build(
        backend, place, process_group=None if as_dtensor else dist.group.WORLD
    )
    before = [whole(param.detach()).clone() for param in params]
    for param, weight in zip(params, before, strict=True):
        param.grad = place(0, torch.ones_like(weight))
    if dist.get_rank() == 1:
        gradient = params[index].grad
        (gradient.to_local() if as_dtensor else gradient)[0, 0] = torch.inf
    with pytest.warns(RuntimeWarning, match="skipped"):
        optimizer.step()
    torch.testing.assert_close([whole(p.detach()) for p in params], before, rtol=0, atol=0)
    return optimizer.skipped_steps


@with_triton_in_full_runs
@pytest.mark.parametrize("as_dtensor", [False, True])
@pytest.mark.parametrize("index", [3, 4])  # Equal matrices, so each rank owns one of them.
def test_all_ranks_skip_when_one_sees_an_infinity(ranks, backend, as_dtensor, index):
    assert ranks.run(2, skipped, backend, as_dtensor, index) == [1, 1]


def disagreeing():
    params = parameters([(4, 4), (4, 4)])
    params[dist.get_rank()].grad = torch.ones(4, 4)
    with pytest.raises(RuntimeError, match="differ over which parameters"):
        Muon(params, process_group=dist.group.WORLD).step()


def test_ranks_with_gradients_for_different_parameters_fail_and_do_not_hang(ranks):
    ranks.run(2, disagreeing)


def order_of_events(collective, optimizer):
    """Of a step's collectives, as they start and are waited for, and of its iterations."""
    events, start = [], getattr(dist, collective)

    def started(*arguments, **options):
        number, work = sum(e.startswith("start") for e in events), start(*arguments, **options)
        events.append(f"start {number}")
        return mock.Mock(wait=lambda: (events.append(f"wait {number}"), work.wait()))

    def noted(name):
        method = getattr(native.NativeBackend, name)
        return mock.patch.object(
            native.NativeBackend, name, lambda *call: events.append("iterate") or method(*call)
        )

    with mock.patch.object(dist, collective, started), noted("orthogonalize"), noted("update"):
        optimizer.step()
    return events


def events_of_three_sharded_batches(is_cut):
    mesh = DeviceMesh("cpu", [0, 1])
    params = [
        nn.Parameter(distribute_tensor(p, mesh, [Shard(0)])) for p in parameters([(4, 6)] * 6)
    ]
    for param in params:
        param.grad = param.detach().clone()
    optimizer = Muon(params, batch=False, backend="native")
    if is_cut and dist.get_rank() == 1:  # As a background save cuts it, on one rank only.
        (whole,) = optimizer._stream([params[:2], params[2:4], params[4:]])
        chunks = [Chunk(range(i, i + 1), [states]) for i, states in enumerate(whole.states)]
        optimizer._stream = lambda units: iter(chunks)
    return order_of_events("all_to_all_single", optimizer)


@pytest.mark.parametrize("is_cut", [False, True])
def test_each_exchange_runs_beside_the_arithmetic_of_another_batch(ranks, is_cut):
    expected = [
        *("start 0", "start 1", "wait 0", "iterate", "start 2"),  # 0, 1 and 3 assemble.
        *("start 3", "wait 1", "iterate", "start 4", "wait 2"),
        *("wait 3", "iterate", "start 5", "wait 4", "wait 5"),
    ]
    assert ranks.run(2, events_of_three_sharded_batches, is_cut) == [expected] * 2


def events_of_two_rounds():
    params = parameters([(4, 6)] * 4)
    optimizer = Muon(params, batch=False, backend="native", process_group=dist.group.WORLD)
    run_steps(optimizer, [0])
    with mock.patch.object(replica_owners, "BUCKET_BYTES", params[0].nbytes):
        return order_of_events("broadcast", optimizer)


def test_weights_go_out_while_their_owners_update_the_next(ranks):
    expected = ["iterate", "start 0", "start 1", "iterate", "start 2", "start 3"]
    expected += [f"wait {number}" for number in range(4)]
    assert ranks.run(2, events_of_two_rounds) == [expected] * 2


def in_many_rounds(swap):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    options = {"process_group": mesh.get_group("dp"), "swap": swap, "swap_times": 5, "batch": False}
    with mock.patch.multiple(replica_owners, BUCKET_BYTES=300, _SENT_ALONE_BYTES=200):
        check_against_one_process("native", placed(mesh["tp"], [Shard(0)], [Shard(1)]), **options)


@pytest.mark.parametrize("swap", [None, "host"])
def test_rounds_pipelines_and_swapped_chunks_keep_the_ranks_in_step(ranks, swap):
    ranks.run(4, in_many_rounds, swap)


def devices_given_to_a_group_without_the_host(as_dtensor):
    """The meta device stands for the GPU of an NCCL group, and the parameters are offloaded."""
    place = placed(DeviceMesh("cpu", [0, 1]), [Shard(0)]) if as_dtensor else lambda _, t: t
    params = [nn.Parameter(place(0, param.detach())) for param in parameters([(4, 6)] * 2)]
    for param in params:
        param.grad = param.detach().clone()
    optimizer = Muon(params, process_group=None if as_dtensor else dist.group.WORLD)
    seen = {}

    def noting(name):
        return lambda tensor, *_, **__: seen.update({name: tensor.device.type}) or mock.Mock()

    collectives = {name: noting(name) for name in ("all_reduce", "all_to_all_single", "broadcast")}
    tolist = torch.Tensor.tolist
    with (
        mock.patch.multiple(dist, get_backend_config=lambda group: "meta:nccl", **collectives),
        mock.patch.object(carriers.torch.accelerator, "current_device_index", return_value=None),
        mock.patch.object(
            torch.Tensor, "tolist", lambda t: [1] * len(t) if t.is_meta else tolist(t)
        ),
        pytest.raises(NotImplementedError, match="meta tensor"),  # On the way back to the host.
    ):
        optimizer.step()
    return seen


@pytest.mark.parametrize(
    ("as_dtensor", "name"), [(False, "broadcast"), (True, "all_to_all_single")]
)
def test_offloaded_parameters_travel_through_the_groups_own_device(ranks, as_dtensor, name):
    seen = ranks.run(2, devices_given_to_a_group_without_the_host, as_dtensor)
    assert seen == [{"all_reduce": "meta", name: "meta"}] * 2


def device_of_loaded_weights(folder):
    params = parameters([(4, 6)], torch.bfloat16)
    optimizer = Muon(params, master_weights=True, process_group=dist.group.WORLD)
    optimizer.save_state_dict_to_file(folder)
    with (
        mock.patch.object(masters, "carrier", return_value=torch.device("meta")),
        mock.patch.object(dist, "broadcast") as broadcast,
        pytest.raises(NotImplementedError, match="meta tensor"),  # On the way back to the host.
    ):
        optimizer.load_state_dict_from_file(folder)
    return broadcast.call_args.args[0].device.type


def test_so_do_the_weights_that_their_owner_has_loaded(ranks, tmp_path):
    assert ranks.run(2, device_of_loaded_weights, tmp_path) == ["meta"] * 2
