"""Trains the plans of `meshwright plan --output` in the real Megatron, on CPU ranks."""

import argparse
import contextlib
import json
import shlex
import sys
from pathlib import Path

from megatron_on_cpu.flags import added_flags, dropped_flags
from megatron_on_cpu.releases import NEWEST
from megatron_on_cpu.worker import RankFailure, Worker


def train(worker: Worker, path: Path, text: bytes, steps: int) -> None:
    plan = json.loads(path.read_text())
    printed, environment = plan["megatron_args"], plan["environment"]
    ranks = plan["tp"] * plan["cp"] * plan["pp"] * plan["dp"]
    print(f"\n{path} in megatron-core {NEWEST}, on {ranks} CPU ranks")
    print(f"  Planned: {shlex.join(printed)}")
    print(f"  Left out, as they need Transformer Engine: {' '.join(dropped_flags(printed)) or '-'}")
    print(f"  Added for the CPU: {shlex.join(added_flags(printed))}", flush=True)
    arguments = [*printed, "--train-iters", str(steps), "--lr", "3e-3"]
    losses = worker.run(ranks, "megatron_on_cpu.pretrain:train", arguments, environment, text)[-1]
    for step, loss in enumerate(losses, start=1):
        print(f"  step {step:3}  loss {loss:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m megatron_on_cpu", description=__doc__)
    parser.add_argument("plans", nargs="+", type=Path, help="plan files")
    parser.add_argument("--text", type=Path, required=True, help="its bytes are the tokens")
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()
    try:
        with contextlib.closing(Worker()) as worker:
            for path in options.plans:
                train(worker, path, options.text.read_bytes(), options.steps)
    except (OSError, RankFailure) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
