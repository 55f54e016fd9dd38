import os

import pytest

from rank_pool import Ranks

# Without a GPU the kernels are interpreted. Triton reads this when it is first imported.
if not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd"))):
    os.environ.setdefault("TRITON_INTERPRET", "1")


@pytest.fixture(scope="session")
def ranks():
    """`ranks.run(2, function, *arguments)` calls `function` on two gloo ranks."""
    pools = Ranks()
    yield pools
    pools.close()
