"""apply_plan, the hooks and sharded Muon in one job, on the devices that torchrun gives it.

torchrun --nproc-per-node N job_on_devices.py CONFIG PLAN
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

from given_gradients import Weights, random_gradients, relative_error
from meshwright import hooks
from meshwright.optim import Muon
from meshwright.parallel import apply_plan
from planned_models import (
    loss_in_one_process,
    new_model,
    optimizer_in_one_process,
    own_batch,
    whole,
)

SHAPES = [(300, 1100), (1100, 300), (513,), (64, 64)]


def check_plan(config, plan):
    parallel = apply_plan(new_model(config), plan)  # First, since it starts the runtime.
    single = new_model(config)
    options = {"lr": 0.02, "adamw": {"lr": 0.01}}
    ours = parallel.make_optimizer(**options)
    reference = optimizer_in_one_process(single, parallel.plan, **options)
    losses = []
    for _ in range(
        3
    ):  # On one batch, so that each step lowers the loss by far more than bf16 blurs.
        reference.zero_grad()
        expected = loss_in_one_process(single, 0)
        expected.backward()
        reference.step()
        losses.append(parallel.forward_backward(*own_batch(0, parallel)).item())
        ours.step()
        assert abs(losses[-1] - expected.item()) < 0.03 * losses[0], (losses, expected)
    assert losses[-1] < 0.8 * losses[0], losses
    return parallel.device


def averaged_by(hook, state, device, group=None):
    module = Weights(SHAPES, torch.float32).to(device)
    ddp = DistributedDataParallel(module, bucket_cap_mb=1, process_group=group)
    ddp.register_comm_hook(state, hook)
    for step in range(4):
        ddp.zero_grad()
        ddp([gradient.to(device) for gradient in random_gradients(SHAPES, step)]).backward()
    return [weight.grad.cpu() for weight in module.weights]


def check_hooks(device):
    everyone = [random_gradients(SHAPES, 3, rank) for rank in range(dist.get_world_size())]
    means = [torch.stack(gradients).mean(0) for gradients in zip(*everyone, strict=True)]
    for hook, bound in (hooks.fp16_compress_hook, 2**-10), (hooks.bf16_compress_hook, 2**-7):
        for found, mean in zip(averaged_by(hook, None, device), means, strict=True):
            assert relative_error(found, mean) < bound, hook
    host = dist.new_group(backend="gloo")
    for warm_start in False, True:
        results = []
        for place, group in (device, None), ("cpu", host):
            state = hooks.PowerSGDState(group, 4, start_powerSGD_iter=2, warm_start=warm_start)
            results.append(averaged_by(hooks.powerSGD_hook, state, place, group))
        assert max(map(relative_error, *results)) < 0.01, warm_start


def check_sharded_muon(device):
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    shapes = [shape for shape in SHAPES if len(shape) == 2] * 2
    results = []
    for place, options in (
        (lambda tensor: tensor, {}),
        (lambda tensor: tensor, {"process_group": dist.group.WORLD}),
        (lambda tensor: distribute_tensor(tensor, mesh, [Shard(0)]), {"batch": False}),
    ):
        params = [torch.nn.Parameter(place(torch.zeros(shape, device=device))) for shape in shapes]
        for param, gradient in zip(params, random_gradients(shapes, 0, 0), strict=True):
            param.grad = place(gradient.to(device))
        Muon(params, **options).step()
        results.append([whole(param.detach()) for param in params])
    # Other accelerators take the tensor back end, whose bf16 depends on the batch.
    bound = 0 if device.type in ("cpu", "cuda") else 0.05
    for shared in results[1:]:
        assert max(map(relative_error, shared, results[0])) <= bound


if __name__ == "__main__":
    own_device = check_plan(*map(Path, sys.argv[1:]))
    check_hooks(own_device)
    check_sharded_muon(own_device)
    print(f"rank {dist.get_rank()} passed on {own_device.type}")
    dist.destroy_process_group()
