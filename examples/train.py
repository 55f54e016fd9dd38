"""Trains a language model on the bytes of text files, as a plan says. Run it again to resume.

    meshwright plan examples/config.json --device h100-sxm --nodes 1 --devices-per-node 2 \\
        --seq-length 128 --global-batch-size 8 --framework pytorch --dp 2 \\
        --optimizer muon --swap-optimizer --hook fp16 --output plan.json
    torchrun --nproc-per-node 2 examples/train.py \\
        --plan plan.json --config examples/config.json --text docs/*.md --checkpoint run

Without an accelerator, the ranks run on the CPU.
"""

import argparse
import time
from pathlib import Path

import torch
import torch.distributed as dist
from transformers import AutoConfig, AutoModelForCausalLM

from meshwright.parallel import apply_plan


def parse_options(words=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--plan", type=Path, required=True, help="a plan made with --framework pytorch")
    add("--config", type=Path, required=True, help="the config.json that it was made for")
    add("--text", type=Path, required=True, nargs="+", help="files to learn from")
    add("--checkpoint", type=Path, required=True, help="a folder that all ranks share")
    add("--steps", type=positive, default=200, help="stop after this step (default: 200)")
    add("--save-every", type=positive, default=50, metavar="STEPS", help="(default: 50)")
    add("--keep", type=positive, default=2, metavar="SAVES", help="of this run (default: 2)")
    add("--log-every", type=positive, default=10, metavar="STEPS", help="(default: 10)")
    add("--lr", type=float, default=3e-3, help="the learning rate (default: 0.003)")
    add("--swap-folder", type=Path, help="swap the optimizer to files here, not to host memory")
    return parser.parse_args(words)


def positive(word):
    if int(word) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {word}")
    return int(word)


def batch_for(step, text, parallel):
    """Random windows that depend on the step alone, so a resume or another plan sees the same."""
    rows, length = parallel.batch_shape
    generator = torch.Generator().manual_seed(step)
    starts = torch.randint(len(text) - length, (parallel.plan.dp, rows, 1), generator=generator)
    windows = text[starts[parallel.mesh.get_local_rank("dp")] + torch.arange(length + 1)]
    return windows[:, :-1], windows[:, 1:]


def say(line):
    if dist.get_rank() == 0:
        print(line, flush=True)


def prepare(options):
    config = AutoConfig.from_pretrained(options.config.resolve(strict=True))
    if config.vocab_size < 256:
        raise ValueError(f"bytes need a vocab_size of 256 or more, not {config.vocab_size}")
    torch.manual_seed(0)
    parallel = apply_plan(AutoModelForCausalLM.from_config(config), options.plan)

    settings = {"lr": options.lr}
    if parallel.plan.job.optimizer == "muon":
        settings["adjust_lr_fn"] = "match_rms_adamw"  # One rate then suits Muon and AdamW.
    if options.swap_folder:
        settings["swap"] = options.swap_folder
    return parallel, parallel.make_optimizer(**settings)


def train(options):
    """Returns the loss of each step that it ran."""
    text = b"".join(path.read_bytes() for path in options.text)
    parallel, optimizer = prepare(options)
    plan, job = parallel.plan, parallel.plan.job
    if len(text) <= job.seq_length:
        raise ValueError(
            f"the text has {len(text)} bytes, but a sequence needs {job.seq_length + 1}"
        )
    text = torch.frombuffer(bytearray(text), dtype=torch.uint8)

    progress = parallel.load(options.checkpoint, optimizer) or {"step": 0}
    split = f"TP {plan.tp} x PP {plan.pp} x DP {plan.dp} on {parallel.device.type}"
    say(f"{split}, optimizer {job.optimizer}, hook {job.hook}")
    if progress["step"]:
        say(f"resumed after step {progress['step']}")

    losses, logged, since = {}, progress["step"], time.perf_counter()
    for step in range(progress["step"] + 1, options.steps + 1):
        losses[step] = parallel.forward_backward(*batch_for(step, text, parallel)).item()
        parallel.clip_grad_norm_(1.0)
        optimizer.step()

        if step % options.log_every == 0 or step == options.steps:
            now = time.perf_counter()
            tokens = (step - logged) * job.global_batch_size * job.seq_length
            say(f"step {step:5}  loss {losses[step]:.4f}  {tokens / (now - since):9,.0f} tokens/s")
            logged, since = step, now
        if step % options.save_every == 0 or step == options.steps:
            # In the background. If it fails, the next save or close() raises.
            parallel.save(
                options.checkpoint, optimizer, {"step": step}, keep=options.keep, wait=False
            )
    optimizer.close()  # Waits for the last save.
    if losses:
        say(f"saved to {options.checkpoint}")
    return losses


if __name__ == "__main__":
    train(parse_options())
    dist.destroy_process_group()
