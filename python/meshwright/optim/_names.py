"""The names of parameters, apart from the wrappers around their modules."""

# What DDP, torch.compile, activation checkpointing and FSDP add to a name.
WRAPPERS = ("module", "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")


def unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in WRAPPERS)
