"""The names under which a pickled optimizer refers to private classes. They never change.

A class that pickles name is listed here, and its file is then free to move.
"""

import sys

from meshwright.optim._sharding.replica_owners import Replicas
from meshwright.optim._step.unit_plan import Schedule

_MODULE_IN_PICKLES = {Schedule: "meshwright.optim.schedule", Replicas: "meshwright.optim.replicas"}


def register() -> None:
    for cls, module in _MODULE_IN_PICKLES.items():
        sys.modules[module] = sys.modules[cls.__module__]
        cls.__module__ = module
