import resource
from contextlib import contextmanager

import pytest
import torch

from late_lanes import LateDevice
from meshwright.optim._state import staging


@pytest.fixture(autouse=True)
def one_thread():
    """These tensors are tiny, so a second thread would only spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=["native", "tensor"])
def backend(request):
    return request.param


@pytest.fixture(params=["host", "directory"])
def swap(request, tmp_path):
    return "host" if request.param == "host" else tmp_path / "swap"


@pytest.fixture(params=["none", "host", "directory"])
def any_swap(request, tmp_path):
    return {"none": None, "host": "host", "directory": tmp_path / "swap"}[request.param]


@pytest.fixture
def late_device(monkeypatch):
    """Makes swapped optimizers stage their state as on an accelerator whose copies are late."""
    device = LateDevice(prompt=["compute"])
    monkeypatch.setattr(staging, "lanes_of", lambda _: device.lanes)
    return device


@pytest.fixture
def full_disk():
    """Within `with full_disk():` no file of this process grows past 100 bytes."""

    @contextmanager
    def limited():
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited
