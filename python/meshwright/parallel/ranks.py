"""Puts this process where the plan wants it: on a device, and in a mesh."""

import os
from collections.abc import Mapping, Sequence

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

import meshwright
from meshwright.parallel.plans import AnyPlan, world_size_of


def bind_device(plan: AnyPlan, device_type: str | None) -> torch.device:
    is_chosen = device_type is not None
    if device_type is None:
        accelerator = torch.accelerator.current_accelerator()  # By the build: it starts nothing.
        on_gloo = dist.is_initialized() and dist.get_backend() == "gloo"
        device_type = "cpu" if accelerator is None or on_gloo else accelerator.type
    if device_type == "cpu":
        return torch.device("cpu")
    # The runtime reads these when it starts, as it does even to count its devices. One that the
    # user has set stands.
    for name, value in plan.environment.items():
        if not name.endswith("VISIBLE_DEVICES"):
            os.environ.setdefault(name, value)
    if not is_chosen and not torch.accelerator.is_available():
        return torch.device("cpu")
    count = torch.accelerator.device_count()
    index = device_index(plan.device_order, list(plan.environment), os.environ, count)
    if device_type == "cuda" and "CUDA_DEVICE_ORDER" in plan.environment:
        index = _as_if_by_bus(index, count)
    torch.accelerator.set_device_index(index)
    return torch.device(device_type, index)


def _as_if_by_bus(index: int, count: int) -> int:
    """The device that has `index` under CUDA_DEVICE_ORDER=PCI_BUS_ID.

    A script that touched CUDA before apply_plan has started it without that order.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[:count]
    if all(word.strip().isdigit() for word in visible):
        index = sorted(map(int, visible)).index(int(visible[index]))

    def address(device: int) -> tuple[int, int, int]:
        found = torch.cuda.get_device_properties(device)
        return found.pci_domain_id, found.pci_bus_id, found.pci_device_id

    return sorted(range(count), key=address)[index]


def device_index(
    order: Sequence[int],
    plan_variables: Sequence[str],
    environment: Mapping[str, str],
    devices: int,
) -> int:
    """The runtime's index for this rank's device, whether or not the order was also exported."""
    per_node = int(environment.get("LOCAL_WORLD_SIZE", len(order)))
    if per_node != len(order):
        raise ValueError(
            f"the plan has {len(order)} ranks a node, but the job has {per_node}; "
            f"launch with torchrun --nproc-per-node {len(order)}"
        )
    local_rank = int(environment.get("LOCAL_RANK") or dist.get_rank() % per_node)
    for name in plan_variables:
        visible = [word.strip() for word in environment.get(name, "").split(",")]
        if name.endswith("VISIBLE_DEVICES") and all(str(device) in visible for device in order):
            return visible.index(str(order[local_rank]))
    if max(order) >= devices:
        raise ValueError(
            f"the plan uses devices {list(order)}, but this process sees {devices}; "
            "make them all visible, or plan again with --devices-per-node"
        )
    return order[local_rank]


def build_mesh(plan: AnyPlan, device: torch.device) -> DeviceMesh:
    """The mesh (pp, dp, tp), with the planner's groups. Starts torch.distributed if need be."""
    size = world_size_of(plan)
    running = (
        dist.get_world_size() if dist.is_initialized() else int(os.environ.get("WORLD_SIZE", 1))
    )
    if running != size:
        per_node = len(plan.device_order)
        raise ValueError(
            f"the plan is for {size} ranks, but the job has {running}; "
            f"launch with torchrun --nnodes {size // per_node} --nproc-per-node {per_node}"
        )
    if not dist.is_initialized():
        dist.init_process_group(dist.get_default_backend_for_device(device))
    groups = meshwright.groups(world_size=size, tp=plan.tp, pp=plan.pp, rank_order=plan.rank_order)
    # A rank is the sum of its offsets along the three axes. These rise, as DeviceMesh needs: it
    # sorts each group, and would otherwise permute shards silently.
    pp, dp, tp = (torch.tensor(min(groups.groups[axis])) for axis in ("pp", "dp", "tp"))
    grid = pp[:, None, None] + dp[:, None] + tp
    return DeviceMesh(device.type, grid, mesh_dim_names=("pp", "dp", "tp"))
