"""Counts what a step would ask of a GPU. Tensors lie on the meta device, so nothing is computed."""

import contextlib
import math
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

GPT2_MATRICES = [(2304, 768), (768, 768), (3072, 768), (768, 3072)] * 12
GPT2_REST = [(50257, 768), (1024, 768), *[(768,)] * 74, *[(2304,), (3072,)] * 12]
_ALLOCATIONS = ("empty", "new_empty", "empty_like", "lift_fresh")


def meta_parameters(shapes, dtype=torch.bfloat16):
    params = [torch.nn.Parameter(torch.empty(s, dtype=dtype, device="meta")) for s in shapes]
    for param in params:
        param.grad = torch.empty_like(param)
    return params


class AtenWork(TorchDispatchMode):
    """Every ATen call, those that launch something, and the bytes of their operands."""

    def __init__(self):
        super().__init__()
        self.calls, self.launches, self.bytes = [], [], 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        name = operation.overloadpacket.__name__
        if operation.namespace == "aten":
            self.calls.append(name)
        read, written = (
            [t for t in tree_leaves(each) if isinstance(t, torch.Tensor) and t.is_meta]
            for each in (args, result)
        )
        if operation.is_view or name in _ALLOCATIONS or not read + written:
            return result
        self.launches.append(name)
        if name.startswith("_foreach") and name.endswith("_"):
            written = args[0]
        if "copy_" in name or name.startswith("new_"):  # Its first argument is not read.
            read = read[len(written) :]
        if "bmm" not in name:
            self.bytes += sum(tensor.nbytes for tensor in [*read, *written])
        return result


@contextlib.contextmanager
def recorded_launches():
    """The name of each Triton kernel that is launched. None runs."""
    from triton.runtime.jit import KernelInterface

    names = []

    def launcher(kernel, grid):
        assert math.prod(grid) > 0
        return lambda *_, **__: names.append(kernel.fn.__name__)

    with mock.patch.object(KernelInterface, "__getitem__", launcher):
        yield names


@contextlib.contextmanager
def interpreted_bytes():
    """By kernel, the bytes that the interpreter loads and stores. Scalars are left out."""
    from triton.runtime import interpreter

    moved, current = {}, []
    builder, run = interpreter.InterpreterBuilder, interpreter.InterpretedFunction.run

    def naming(kernel, *arguments, **options):
        current[:] = [kernel.fn.__name__]
        return run(kernel, *arguments, **options)

    def counting(access, mask_place):
        def counted(self, *arguments):
            pointers, mask = arguments[0], arguments[mask_place]
            if pointers.data.size > 1:
                size = pointers.get_element_ty().primitive_bitwidth // 8
                moved[current[0]] = moved.get(current[0], 0) + size * int((mask.data != 0).sum())
            return access(self, *arguments)

        return counted

    with (
        mock.patch.object(interpreter.InterpretedFunction, "run", naming),
        mock.patch.object(builder, "create_masked_load", counting(builder.create_masked_load, 1)),
        mock.patch.object(builder, "create_masked_store", counting(builder.create_masked_store, 2)),
    ):
        yield moved
