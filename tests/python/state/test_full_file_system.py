"""Saves to a file system that is really full: a small tmpfs, in a mount namespace of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from meshwright.parallel import apply_plan
from planned_models import new_model, own_batch, write_plan
from state_cases import assert_same, make_optimizer, make_params, snapshot, train
from torch_release import needs_apply_plan

PAGE = os.sysconf("SC_PAGE_SIZE")


@pytest.mark.run_all
@needs_apply_plan
def test_a_save_fails_cleanly_wherever_the_room_ends(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = f'mount -t tmpfs -o size={100 * PAGE} none "$0" && exec "$@"'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, disk]
    if not shutil.which("unshare") or subprocess.run([*inside, "true"], check=False).returncode:
        pytest.skip("this system does not let a user mount a tmpfs")
    config = Path(__file__).parents[1] / "parallel" / "checkpoint_v1" / "config.json"
    write_plan(Path(shutil.copy(config, tmp_path)), 1, optimizer="muon")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*inside, sys.executable, __file__, tmp_path], env=environment, check=True)


def save_with_ever_more_room(disk, optimizer, step, save, load):
    """Frees a page at a time. Each save that fails must leave the last one, and nothing else."""
    for wait in True, False:
        step()
        save(True)
        saved, failures = snapshot(optimizer), 0
        size = shutil.disk_usage(disk).free
        (filler := disk / "filler").write_bytes(bytes(size))
        while True:
            step()
            latest, free = snapshot(optimizer), shutil.disk_usage(disk).free
            try:
                if pending := save(wait):
                    pending.wait()
                break
            except OSError as error:
                assert "No space left on device" in str(error)  # noqa: PT017
            failures += 1
            load()
            torch.testing.assert_close(snapshot(optimizer)["state"], saved["state"], rtol=0, atol=0)
            assert shutil.disk_usage(disk).free == free
            os.truncate(filler, size - failures * PAGE)
        load()
        assert_same(snapshot(optimizer), latest)
        assert failures > 2
        filler.unlink()


def main(folder):
    disk = folder / "disk"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    for name, group in ("file", None), ("folder", dist.group.WORLD):
        alone = make_optimizer(make_params(), process_group=group)
        save_with_ever_more_room(
            disk,
            alone,
            lambda o=alone: train(o, 1),
            lambda wait, o=alone, path=disk / name: o.save_state_dict_to_file(path, wait=wait),
            lambda o=alone, path=disk / name: o.load_state_dict_from_file(path),
        )
    parallel = apply_plan(new_model(folder / "config.json"), folder / "plan.json")
    optimizer = parallel.make_optimizer()
    save_with_ever_more_room(
        disk,
        optimizer,
        lambda: (parallel.forward_backward(*own_batch(0, parallel)), optimizer.step()),
        lambda wait: parallel.save(disk / "job", optimizer, {}, wait=wait),
        lambda: parallel.load(disk / "job", optimizer),
    )
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
