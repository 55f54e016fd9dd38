"""Compares the answers of two builds, for a change that should move none.

    python benchmarks/planning/same_answers.py OLD_COMMAND NEW_COMMAND [OLD_RUN_TABLE]

It asks both for every published run, the plans of every built-in model, and seeded random
strategies in both engines and in inference. Keys that only the new build has are passed over.
"""

import json
import math
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
RUNS = ROOT / "data" / "published-runs.jsonl"
MODELS = sorted(path.stem for path in (ROOT / "presets" / "models").glob("*.json"))
NODES = {
    "405b": 64,
    "175b": 32,
    "deepseek-v3": 64,
    "kimi": 128,
    "glm-4.5": 32,
    "235b": 32,
    "v2": 32,
}
OPTIONS = {
    "--device": ["h100-sxm", "a100-80g", "b200-sxm", "mi300x", "ascend-910b"],
    "--framework": ["megatron", "megatron", "mindspeed", "pytorch"],
    "--precision": ["bf16", "bf16", "fp16", "fp8", "fp8-mlp"],
    "--optimizer": ["adam", "muon"],
    "--tp": [1, 2, 4],
    "--cp": [1, 1, 2],
    "--pp": [1, 2, 4],
    "--vpp": [1, 1, 2],
    "--ep": [1, 1, 4],
    "--recompute": ["none", "selective", "full"],
    "--dispatcher": ["alltoall", "allgather", "deepep"],
    "--engine": ["fast", "fast", "links"],
}
SWITCHES = [
    "--swap-optimizer",
    "--no-fused-kernels",
    "--no-use-flash-attn",
    "--no-overlap-grad-reduce",
    "--no-distributed-optimizer",
    "--grad-reduce-in-bf16",
]


def questions() -> Iterator[str]:
    for model in MODELS:
        nodes = next((count for part, count in NODES.items() if part in model), 8)
        job = f"--device h100-sxm --nodes {nodes} --seq-length 4k --global-batch-size {32 * nodes}"
        yield f"plan {model} {job}"
        for phase in ("prefill --new-tokens 4k", "decode --cached-tokens 8k"):
            yield f"simulate {model} --device h100-sxm --nodes 2 --tp 2 --cp 2 --phase {phase}"
    for framework in ("mindspeed", "pytorch"):
        job = "--device a100-80g --nodes 2 --seq-length 8k --global-batch-size 64 --optimizer muon"
        yield f"plan qwen3-8b {job} --framework {framework}"
    draw = random.Random(0)
    for _ in range(2000):
        words = [f"{option} {draw.choice(values)}" for option, values in OPTIONS.items()]
        words += [switch for switch in SWITCHES if draw.random() < 0.15]
        job = "--nodes 2 --seq-length 2k --global-batch-size 16"
        yield f"simulate {draw.choice(MODELS)} {job} {' '.join(words)}"


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        if path.endswith(("megatron_args", "arguments")):
            old, new = sorted(old), sorted(new)
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif isinstance(old, float) and isinstance(new, float):
        if not math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12):
            yield f"{path}: {old} became {new}"
    elif old != new:
        yield f"{path}: {old!r} became {new!r}"


def answer(command: str, words: list[str]) -> Any:
    done = subprocess.run([command, *words, "--json"], capture_output=True, text=True, check=False)
    # Of several rules that a job breaks, either may be named.
    return None if done.returncode == 2 else json.loads(done.stdout)


def main() -> int:
    old, new, *old_runs = sys.argv[1:]
    pairs = [(["validate", *(old_runs or [str(RUNS)])], ["validate", str(RUNS)])]
    pairs += [(question.split(), question.split()) for question in questions()]
    answered = changed = 0
    for asked_of_old, asked_of_new in pairs:
        before = answer(old, asked_of_old)
        found = list(differences(before, answer(new, asked_of_new)))
        answered += before is not None
        changed += bool(found)
        if found:
            print(" ".join(asked_of_new), *(line[:200] for line in found[:3]), sep="\n  ")
    print(f"{len(pairs)} questions, {answered} answered and the rest refused; {changed} changed")
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
