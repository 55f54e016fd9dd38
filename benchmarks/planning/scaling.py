"""Time and memory of the command at a usual size, and at ten times that size.

    python benchmarks/planning/scaling.py [path to meshwright] [--only TEXT]

It fails if ten times the input takes over 20 times the CPU time.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
SCRIPT = (ROOT / "examples/pretrain.sh").read_text()
MOST_GROWTH = 20
# A run is repeated this many times, or until it has taken this many CPU seconds.
REPEATS = 3
ENOUGH_SECONDS = 3


class Case(NamedTuple):
    name: str
    usual: int
    arguments: Callable[[int], str]
    standard_input: Callable[[int], str] = lambda size: ""


def job(devices: int, batch: int, device: str = "h100-sxm") -> str:
    return f"--device {device} --devices {devices} --seq-length 4096 --global-batch-size {batch}"


def deepened(name: str) -> Callable[[int], str]:
    config = json.loads((ROOT / "presets/models" / f"{name}.json").read_text())
    return lambda layers: json.dumps(config | {"num_hidden_layers": layers})


def lines(pattern: str, count: int) -> str:
    return "".join(pattern.replace("#N", str(number)) + "\n" for number in range(count))


def script_with(pattern: str) -> Callable[[int], str]:
    return lambda count: lines(pattern, count) + SCRIPT


def script_with_loop(rounds: int) -> str:
    return f'for i in $(seq {rounds}); do BLEND="$BLEND 1 /data/shard-$i"; done\n' + SCRIPT


def script_with_blend(paths: int) -> str:
    return SCRIPT.rstrip() + " --data-path \\\n" + lines("  1 /data/shard-#N \\", paths) + "\n"


SETTINGS = {
    "seq_length": 4096,
    "max_position_embeddings": 4096,
    "micro_batch_size": 1,
    "global_batch_size": 256,
    "tensor_model_parallel_size": 4,
    "bf16": True,
}


def long_yaml(keys: int) -> str:
    settings = "".join(f"{key}: {value}\n" for key, value in SETTINGS.items())
    return settings + "root: /data\ncorpora:\n" + lines("  corpus_#N: ${root}/#N", keys)


def long_log(steps: int) -> str:
    dump = "".join(f"  {key} .......... {value}\n" for key, value in SETTINGS.items())
    step = " iteration #N/ 1000000 | elapsed time per iteration (ms): 4120.5 | lm loss: 2.1E+00 |"
    return f"---- arguments ----\n{dump}---- end of arguments ----\n" + lines(step, steps)


def topology_in_a_log(count: int) -> str:
    table = (ROOT / "tests/fuzz/seeds/topology/nvidia.txt").read_text()
    return lines("[rank0] loading shard #N on device 0 of the job", count) + table


def many_runs(rows: int) -> str:
    runs = (ROOT / "data/published-runs.jsonl").read_text().splitlines()
    copies = (json.loads(runs[row % len(runs)]) | {"id": f"run-{row}"} for row in range(rows))
    return "\n".join(map(json.dumps, copies))


SPLIT = "llama-3.1-70b --tp 8 --pp 4 --vpp 5"
CHECK = "check - --device h100-sxm --nodes 8"
CHECK_8B = f"{CHECK} --model llama-3.1-8b"
SIZE = "size llama-3.1-70b --device h100-sxm --seq-length 4096 --global-batch-size 8192 --days 30"
CASES = [
    Case(
        "`plan`, dense: layers",
        100,
        lambda n: f"plan - {job(8192, 8192)}",
        deepened("llama-3.1-70b"),
    ),
    Case(
        "`plan`, MoE: layers", 100, lambda n: f"plan - {job(8192, 8192)}", deepened("deepseek-v3")
    ),
    Case("`plan`, MoE: devices", 2048, lambda n: f"plan deepseek-v3 {job(n, 8 * n)}"),
    Case(
        "`plan`, MoE: GB200 racks",
        8,
        lambda n: f"plan qwen3-235b-a22b {job(72 * n, 576 * n, 'gb200')}",
    ),
    Case("`size`: billions of tokens", 1000, lambda n: f"{SIZE} --tokens {n}b"),
    Case("`simulate`: micro-batches", 256, lambda n: f"simulate {SPLIT} {job(32, n)}"),
    Case(
        "Link engine: micro-batches",
        640,
        lambda n: f"simulate {SPLIT} {job(128, 4 * n)} --engine links",
    ),
    Case("Link engine: devices", 8192, lambda n: f"simulate {SPLIT} {job(n, n)} --engine links"),
    Case(
        "Link engine: GB200 racks",
        16,
        lambda n: f"simulate {SPLIT} {job(64 * n, 64 * n, 'gb200')} --engine links",
    ),
    Case("`groups`: ranks", 16384, lambda n: f"groups --world-size {n} --tp 8 --pp 16"),
    Case(
        "`check`, script: assignments",
        10000,
        lambda n: CHECK,
        script_with('DATA_#N="$ROOT/shard-$((#N + 1))"'),
    ),
    Case(
        "`check`, script: functions and branches",
        1000,
        lambda n: CHECK,
        script_with(
            'f#N() { if [ -n "$1" ]; then A#N=$1; else echo none; fi; }; f#N "$(hostname)"'
        ),
    ),
    Case("`check`, script: rounds of a loop", 400, lambda n: CHECK, script_with_loop),
    Case("`check`, script: data paths", 10000, lambda n: CHECK, script_with_blend),
    Case("`check`, YAML: keys", 2500, lambda n: CHECK_8B, long_yaml),
    Case("`check`, log: lines", 15000, lambda n: CHECK_8B, long_log),
    Case(
        "`order`: lines before the table", 20000, lambda n: "order --topology -", topology_in_a_log
    ),
    Case("`validate`: runs", 300, lambda n: "validate -", many_runs),
]


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_once(program: str, words: str, text: str) -> tuple[float, float]:
    """CPU seconds and peak MiB. `time` gives the peak, since a child inherits Python's own."""
    with tempfile.NamedTemporaryFile("r") as peak:
        timed = ["time", "-q", "-o", peak.name, "-f", "%M", program, *words.split(), "--json"]
        before = children_seconds()
        done = subprocess.run(timed, input=text, text=True, capture_output=True, check=False)
        if done.returncode != 0 and '"verdict": "cannot_tell"' not in done.stdout:
            sys.exit(f"meshwright {words} failed: {done.stdout[:300]}")
        return children_seconds() - before, float(peak.read()) / 1024


def measure(program: str, case: Case, size: int) -> tuple[float, float]:
    words, text = case.arguments(size), case.standard_input(size)
    runs: list[tuple[float, float]] = []
    while len(runs) < REPEATS and sum(seconds for seconds, _ in runs) < ENOUGH_SECONDS:
        runs.append(run_once(program, words, text))
    seconds, mib = map(statistics.median, zip(*runs, strict=True))
    return seconds, mib


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", default=str(ROOT / "build/meshwright"))
    parser.add_argument("--only", default="", help="the cases whose name holds this text")
    options = parser.parse_args()
    print("| What grows | Size | CPU seconds | Growth | Peak MiB |\n|---|---|---|---|---|")
    too_steep = []
    for case in CASES:
        if options.only not in case.name:
            continue
        seconds, mib = measure(options.program, case, case.usual)
        more_seconds, more_mib = measure(options.program, case, 10 * case.usual)
        print(
            f"| {case.name} | {case.usual:,} to {10 * case.usual:,} "
            f"| {seconds:.3f} to {more_seconds:.3f} | {more_seconds / seconds:.1f}x "
            f"| {mib:.0f} to {more_mib:.0f} |",
            flush=True,
        )
        if more_seconds > MOST_GROWTH * seconds:
            too_steep.append(case.name)
    if too_steep:
        sys.exit(f"grew more than {MOST_GROWTH} times: {'; '.join(too_steep)}")


if __name__ == "__main__":
    main()
