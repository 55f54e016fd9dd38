"""The device through which a process group carries a tensor."""

import torch
import torch.distributed as dist


def carrier(group: dist.ProcessGroup, device: torch.device) -> torch.device:
    """`device` itself, unless the group has no back end for it, as NCCL has none for the host.

    Parameters lie on the host in such a job when FSDP offloads them.
    """
    served = [entry.partition(":")[0] for entry in dist.get_backend_config(group).split(",")]
    if device.type in served:
        return device
    if "cpu" in served:
        return torch.device("cpu")
    return torch.device(served[0], torch.accelerator.current_device_index())
