"""Published configs: their exact parameter counts, and a plan for each that Megatron accepts."""

import json

import pytest

from megatron_judge import require_accepted

# The H100 nodes that suit each model.
NODES = {
    "gpt2": 1,
    "llama-3.1-8b": 1,
    "qwen2.5-7b": 2,
    "gemma-2-9b": 2,
    "mixtral-8x7b": 4,
    "qwen3-vl-30b-a3b": 2,
    "gpt-oss-120b": 8,
    "qwen3-235b-a22b": 16,
    "deepseek-v3": 64,
    "kimi-k2": 64,
}


def test_every_config_has_a_cluster(data):
    assert {path.stem for path in (data / "configs").glob("*.json")} == set(NODES)


@pytest.mark.parametrize("name", NODES)
def test_a_config_is_counted_exactly_and_planned(data, command, name):
    done = command(
        *("plan", data / "configs" / f"{name}.json", "--device", "h100-sxm", "--json"),
        *("--nodes", NODES[name], "--seq-length", 4096, "--global-batch-size", 64 * NODES[name]),
    )
    assert done.returncode == 0, done.stdout
    result = json.loads(done.stdout)
    assert result["model"]["parameters"] == json.loads((data / "parameters.json").read_text())[name]
    assert all(plan["fits"] for plan in result["plans"])
    require_accepted(result["plans"][0], 8 * NODES[name])
