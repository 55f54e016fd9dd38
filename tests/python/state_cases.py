"""A small training run for the tests of optimizer state."""

import torch

from meshwright.optim import Muon
from meshwright.optim._sharding.local_tensors import is_dtensor, local_part

MATRICES = [(16, 24), (16, 24), (24, 8), (3, 16), (2, 8, 8)]
OTHERS = [(11, 8), (7,)]


def make_params(seed=0, device="cpu"):
    """bf16 and fp32 in turn, in both of the groups."""
    generator = torch.Generator().manual_seed(seed)
    return [
        torch.nn.Parameter(
            torch.randn(shape, generator=generator).to(
                device, (torch.bfloat16, torch.float32)[i % 2]
            )
        )
        for i, shape in enumerate(MATRICES + OTHERS)
    ]


def make_optimizer(params, **options):
    groups = [
        {"params": params[: -len(OTHERS)]},
        {"params": params[-len(OTHERS) :], "use_muon": False, "lr": 0.003},
    ]
    return Muon(groups, **{"lr": 0.02, "master_weights": True, "swap_times": 4, **options})


def params_of(optimizer):
    return [param for group in optimizer.param_groups for param in group["params"]]


def sharded_like(whole, param):
    """Cut by PyTorch, as a check on our own idea of where the elements lie."""
    if not is_dtensor(param):
        return whole
    cut = torch.distributed.tensor.distribute_tensor
    return cut(whole, param.device_mesh, param.placements, src_data_rank=None)


def train(optimizer, *steps):
    """Takes the steps with these numbers, which seed the gradients however they are sharded."""
    for number in steps:
        generator = torch.Generator().manual_seed(1000 + number)
        for param in params_of(optimizer):
            whole = torch.randn(param.shape, generator=generator).to(param.device, param.dtype)
            param.grad = sharded_like(whole, param)
        optimizer.step()
    return optimizer


def snapshot(optimizer):
    """Copies of the weights, of what optimizer.state holds, and of the options."""
    return {
        "weights": [local_part(param).cpu().clone() for param in params_of(optimizer)],
        "state": [
            {key: tensor.cpu().clone() for key, tensor in optimizer.state.get(param, {}).items()}
            for param in params_of(optimizer)
        ],
        "options": [
            repr(sorted(item for item in group.items() if item[0] != "params"))
            for group in optimizer.param_groups
        ],
    }


def assert_same(actual, expected):
    """Compares snapshots bit for bit."""
    assert actual["options"] == expected["options"]
    for part in ("weights", "state"):
        torch.testing.assert_close(actual[part], expected[part], rtol=0, atol=0)


def spoil(optimizer):
    """Changes all that a load must bring back: state, and the weights that have masters."""
    for param in params_of(optimizer):
        for tensor in optimizer.state.get(param, {}).values():
            tensor.add_(1)
        if param.dtype != torch.float32:
            local_part(param).add_(1)


def copy_unmastered_weights(optimizer, saved):
    """Does the part of resuming that falls to the model's own checkpoint."""
    for param, weight in zip(params_of(optimizer), saved["weights"], strict=True):
        if param.dtype == torch.float32:
            local_part(param).copy_(weight)


def assert_file_holds(path, saved, **options):
    """Loads into a new optimizer, and compares its state with the snapshot's bit for bit."""
    optimizer = make_optimizer(make_params(seed=9), **options)
    optimizer.load_state_dict_from_file(path)
    torch.testing.assert_close(snapshot(optimizer)["state"], saved["state"], rtol=0, atol=0)
