"""With --framework-version, that release's own wheel starts what we print."""

import pytest

from megatron_judge import require_all_accepted
from megatron_on_cpu.releases import RELEASES
from random_jobs import printed_plans

# Between them, these have every flag that a built-in model prints.
MODELS = [
    "gpt2",
    "llama-3.1-8b",
    "gemma-2-9b",
    "qwen3-30b-a3b",
    "gpt-oss-20b",
    "deepseek-v2-lite",
    "glm-4.5-air",
]


@pytest.mark.run_all
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("release", RELEASES[:-1])  # The newest has test_megatron_accepts.py.
def test_a_release_starts_its_plans(command, release, model):
    version = ["--framework-version", release.rpartition(".")[0]]
    require_all_accepted(printed_plans(command, model, 18, seed=release, more=version), release)
