"""A rank gets the GPU that nvidia-smi numbers as the plan does, whenever CUDA starts."""

import os
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from meshwright.parallel.ranks import bind_device

FASTEST_FIRST = [3, 1, 0, 2]  # By nvidia-smi's numbers, which follow the bus.
PLAN = SimpleNamespace(
    device_order=[2, 0, 3, 1],
    environment={"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "2,0,3,1"},
)


class Cuda:
    """Fixes its numbering when it is first asked anything, as the driver does."""

    def __init__(self, monkeypatch):
        self.cards = None
        for name, function in {
            "is_available": lambda: bool(self.start()),
            "device_count": lambda: len(self.start()),
            "set_device_index": lambda index: self.start(),
            "current_accelerator": self.current_accelerator,
        }.items():
            monkeypatch.setattr(torch.accelerator, name, function)
        monkeypatch.setattr(torch.cuda, "get_device_properties", self.properties)

    def start(self):
        if self.cards is None:
            self.is_by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
            cards = sorted(FASTEST_FIRST) if self.is_by_bus else FASTEST_FIRST
            visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1,2,3")
            self.cards = [cards[int(word)] for word in visible.split(",")]
        return self.cards

    def current_accelerator(self, check_available=False):
        if check_available:
            self.start()
        return torch.device("cuda")

    def properties(self, index):
        return SimpleNamespace(pci_domain_id=0, pci_bus_id=self.start()[index], pci_device_id=0)


@pytest.mark.parametrize("has_started", [False, True])
@pytest.mark.parametrize("exported", [{}, {"CUDA_VISIBLE_DEVICES": "2,0,3,1"}], ids=str)
def test_each_rank_gets_the_plans_card(monkeypatch, has_started, exported):
    for rank, card in enumerate(PLAN.device_order):
        with mock.patch.dict(os.environ, {"LOCAL_RANK": str(rank), **exported}, clear=True):
            cuda = Cuda(monkeypatch)
            if has_started:
                cuda.start()
            index = bind_device(PLAN, None).index
        assert cuda.cards[index] == card
        assert cuda.is_by_bus != has_started
