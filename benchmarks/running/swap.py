"""Measures swap=DIRECTORY beside no swap, checkpoints beside torch.save, and background saves.

    python benchmarks/running/swap.py --directory /scratch

The weights are bf16 in the shapes of GPT-2's layers, with fp32 masters and momentum. The
directory needs room for four times the state, and so does the memory.
"""

import argparse
import math
import os
import re
import statistics
import tempfile
import time
from pathlib import Path

import torch

from meshwright.optim import AdamW, Muon

LAYER = [(3, 1), (1, 1), (4, 1), (1, 4)]  # In multiples of the hidden size.
OPTIMIZERS = {"muon": (Muon, 8), "adamw": (AdamW, 12)}  # With their bytes of state a weight.
GIB = 1 << 30


def make_optimizer(kind, gradients, **options):
    params = [torch.nn.Parameter(gradient.flip(0)) for gradient in gradients]
    for param, gradient in zip(params, gradients, strict=True):
        param.grad = gradient
    return kind(params, master_weights=True, **options)


def assert_equal(left, right):
    for one, other in zip(*(o.param_groups[0]["params"] for o in (left, right)), strict=True):
        assert torch.equal(one, other)
        assert all(torch.equal(t, right.state[other][key]) for key, t in left.state[one].items())


def process_bytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def peak_bytes(action):
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    action()
    return process_bytes("VmHWM")


def race(actions, repeats, state_bytes):
    """Prints each action's median time, and its ratio to the first one's."""
    seconds = {name: [] for name in actions}
    for _ in range(repeats):
        for name, action in actions.items():
            start = time.perf_counter()
            action()
            seconds[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        ratio = median / next(iter(medians.values()))
        spread = f"{min(seconds[name]):.2f}-{max(seconds[name]):.2f}"
        rate = state_bytes / GIB / median
        print(f"  {name:<36}{median:6.2f} s ({spread}) {ratio:6.2f}x {rate:6.2f} GiB/s", flush=True)


def torch_save(optimizer, path):
    """As durable as ours: a new file, synced, renamed, and its folder synced."""
    draft = path.with_suffix(".part")
    with draft.open("wb") as file:
        torch.save(optimizer.state_dict(), file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def held_up(optimizer, path, pause):
    """What a background save costs a training loop: in the call, and in all until it has ended."""

    def iteration():
        start = time.perf_counter()
        time.sleep(pause)
        optimizer.step()
        return time.perf_counter() - start

    before = iteration()
    start = time.perf_counter()
    pending = optimizer.save_state_dict_to_file(path, wait=False)
    in_call, beside = time.perf_counter() - start, []
    while not pending.done():
        beside.append(iteration())
    pending.wait()
    usual = (before + iteration()) / 2
    return in_call, in_call + sum(beside) - usual * len(beside)


def race_background(name, optimizer, path, arguments):
    print(f"Training held up by a save, with {arguments.pause} s between steps (median, range):")
    rounds = []
    for _ in range(arguments.repeats):
        start = time.perf_counter()
        optimizer.save_state_dict_to_file(path)
        rounds.append((time.perf_counter() - start, *held_up(optimizer, path, arguments.pause)))
    blocking = statistics.median(times[0] for times in rounds)
    labels = "blocking", f"{name}, in the call", f"{name}, in all"
    for label, times in zip(labels, zip(*rounds, strict=True), strict=True):
        median, spread = statistics.median(times), f"{min(times):.2f}-{max(times):.2f}"
        print(f"  {label:<36}{median:6.2f} s ({spread}) {median / blocking:6.2f}x", flush=True)


def make_gradients(arguments):
    shapes = [(rows * arguments.hidden, columns * arguments.hidden) for rows, columns in LAYER]
    weights = arguments.gib * GIB / OPTIMIZERS[arguments.optimizer][1]
    layers = math.ceil(weights / sum(map(math.prod, shapes)))
    torch.manual_seed(0)
    layer = [torch.randn(shape).bfloat16() for shape in shapes]
    return [gradient.roll(i, 1) for i in range(layers) for gradient in layer]


def measure_memory(swapped, path, state_bytes):
    print("Peak memory above that before the state existed, scratch included:")
    before = process_bytes("VmRSS")
    for name, action in {
        "step": swapped.step,
        "save": lambda: swapped.save_state_dict_to_file(path),
        "background save": lambda: swapped.save_state_dict_to_file(path, wait=False).wait(),
        "load": lambda: swapped.load_state_dict_from_file(path),
    }.items():
        peak = peak_bytes(action) - before
        print(f"  {name:<36}{peak >> 20:6} MiB, {peak / state_bytes:.0%} of the state", flush=True)


def run(folder, arguments):
    gradients = make_gradients(arguments)
    kind, bytes_a_weight = OPTIMIZERS[arguments.optimizer]
    state_bytes = bytes_a_weight * sum(gradient.numel() for gradient in gradients)
    print(f"{state_bytes / GIB:.2f} GiB of state, {torch.get_num_threads()} threads")
    plain = make_optimizer(kind, gradients, backend=arguments.backend)
    swapped = make_optimizer(kind, gradients, backend=arguments.backend, swap=folder / "swap")
    ours, theirs = folder / "optimizer.safetensors", folder / "optimizer.pt"
    plain.step()
    measure_memory(swapped, ours, state_bytes)
    assert_equal(plain, swapped)

    steps = {"step": plain.step, "step, swapped": swapped.step}
    saves = {
        "torch.save": lambda: torch_save(plain, theirs),
        "save_state_dict_to_file": lambda: plain.save_state_dict_to_file(ours),
        "save_state_dict_to_file, swapped": lambda: swapped.save_state_dict_to_file(ours),
    }
    loads = {
        "torch.load alone": lambda: torch.load(theirs),
        "torch.load and load_state_dict": lambda: plain.load_state_dict(torch.load(theirs)),
        "load_state_dict_from_file": lambda: plain.load_state_dict_from_file(ours),
        "load_state_dict_from_file, swapped": lambda: swapped.load_state_dict_from_file(ours),
    }
    races = {None: [steps, saves, loads], "step": [steps], "checkpoint": [saves, loads]}
    if arguments.only in races:
        print("Median time (range), its ratio to the first, and state a second:")
        for actions in races[arguments.only]:
            race(actions, arguments.repeats, state_bytes)
    for name, optimizer in ("background", plain), ("background-swapped", swapped):
        if arguments.only in (None, name):
            race_background(name, optimizer, ours, arguments)
    swapped.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--directory", help="on the disk to measure (default: the temporary one)")
    parser.add_argument("--gib", type=float, default=2, help="of state (default: 2)")
    parser.add_argument("--hidden", type=int, default=768, help="less makes a step quicker")
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="muon")
    parser.add_argument(
        "--only",
        choices=["step", "checkpoint", "background", "background-swapped"],
        help="time only this",
    )
    parser.add_argument(
        "--pause",
        type=float,
        default=1,
        help="seconds between the steps beside a background save, in which the host waits as it "
        "would for an accelerator's forward and backward pass (default: 1)",
    )
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    with tempfile.TemporaryDirectory(dir=arguments.directory) as folder:
        run(Path(folder), arguments)


if __name__ == "__main__":
    main()
