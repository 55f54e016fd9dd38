"""No output of a command or of its function costs the user a file."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import meshwright

ROOT = Path(__file__).resolve().parents[3]
CLUSTER = {"device": "h100-sxm", "nodes": 1}
JOB = {**CLUSTER, "seq_length": 128, "global_batch_size": 8}
CLUSTER_WORDS = "--device h100-sxm --nodes 1"
JOB_WORDS = f"{CLUSTER_WORDS} --seq-length 128 --global-batch-size 8"
SIMULATE = f"simulate model {JOB_WORDS}"


@pytest.fixture
def shell(command, tmp_path, monkeypatch):
    """Runs `meshwright LINE` in a folder of inputs, some of which have several names."""
    program = Path(command("--version").args[0]).resolve()
    shutil.copy(ROOT / "tests/launches/arrays.sh", tmp_path / "train.sh")
    shutil.copy(ROOT / "tests/data/devices/version-1.json", tmp_path / "device.json")
    monkeypatch.chdir(tmp_path)
    os.mkdir("model")
    shutil.copy(ROOT / "examples/config.json", "model")
    meshwright.simulate("model", **JOB, output="plan.json")
    Path("links.json").write_text('{"links": [[0, 2], [2, 0]]}')
    Path("job.log").write_text("earlier\n")
    os.link("train.sh", "hard")
    for link, target in {"soft": "train.sh", "dangling": "new", "here": "."}.items():
        os.symlink(target, link)

    def run(line):
        whole = f"{shlex.quote(str(program))} {line}"
        return subprocess.run(["sh", "-c", whole], capture_output=True, text=True, check=False)

    return run


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *(
            (f"check train.sh {CLUSTER_WORDS} --report {name}", "overwrite an input, train.sh")
            for name in ("train.sh", "model/../train.sh", "hard", "soft", "here/train.sh")
        ),
        (f"check - {CLUSTER_WORDS} --report train.sh < train.sh", "an input, standard input"),
        (f"check train.sh {CLUSTER_WORDS} --report /dev/stdout >> train.sh", "an input"),
        (f"plan model {JOB_WORDS} --output model/config.json", "an input, model/config.json"),
        (f"{SIMULATE} --device device.json --output new --trace device.json", "an input"),
        ("simulate --plan plan.json --output plan.json", "an input, plan.json"),
        ("calibrate --plan plan.json --step-seconds 1 --output plan.json", "an input, plan.json"),
        ("order --topology links.json --tp 2 --report links.json", "an input, links.json"),
        (f"{SIMULATE} --output new --report here/new", "--output new and --report here/new are"),
        (f"{SIMULATE} --report dangling --trace new", "are the same file"),
        (f"{SIMULATE} --output hard --report soft", "are the same file"),
        (f"{SIMULATE} --output /dev/stdout --report /dev/fd/1", "are the same file"),
        (f"{SIMULATE} --output job.log >> job.log", "the file that stdout goes to"),
    ],
)
def test_an_output_that_is_an_input_or_another_output_is_refused(shell, line, message):
    before, finished = files(), shell(line)
    assert finished.returncode == 2
    assert message in " ".join(finished.stderr.split())
    assert files() == before


def test_the_functions_refuse_the_same(shell):
    before = files()
    with pytest.raises(ValueError, match="overwrite an input"):
        meshwright.check("train.sh", **CLUSTER, report=Path("soft"))
    with pytest.raises(ValueError, match="the same file"):
        meshwright.plan("model", **JOB, output="new", report="dangling")
    assert files() == before
    meshwright.simulate(plan="plan.json")
    meshwright.simulate("model", **JOB, output="plan.json")  # An input of another call.


def test_a_read_only_file_is_refused_before_anything_is_written(shell):
    os.chmod("job.log", 0o444)
    before = files()
    assert "job.log: it is read-only" in shell(f"{SIMULATE} --output new --trace job.log").stderr
    with pytest.raises(OSError, match="read-only"):
        meshwright.simulate("model", **JOB, report="job.log")
    assert files() == before


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755], ids=oct)
def test_a_file_keeps_its_mode_and_its_links(shell, mode):
    os.chmod("train.sh", mode)
    assert shell(f"{SIMULATE} --output soft --report dangling").returncode == 0
    assert os.stat("train.sh").st_mode & 0o777 == mode
    assert Path("train.sh").read_text() == Path("plan.json").read_text()
    assert "<html" in Path("new").read_text()
    assert os.path.islink("dangling")


@pytest.mark.parametrize(
    ("ending", "kept"),
    [
        ("/dev/stdout >> job.log", "earlier\n"),
        ("/dev/stdout > job.log", ""),
        ("/dev/stdout | cat > job.log", ""),
        ("/dev/fd/3 >> job.log 3>&1", "earlier\n"),
    ],
)
def test_a_stream_is_written_in_place(shell, ending, kept):
    shell(f"{SIMULATE} --json --output {ending}")
    log, start = Path("job.log").read_text(), kept + Path("plan.json").read_text()
    assert log.startswith(start)
    assert json.loads(log.removeprefix(start)) == json.loads(shell(f"{SIMULATE} --json").stdout)


def test_a_device_takes_several_outputs(shell):
    assert shell(f"{SIMULATE} --output /dev/null --report /dev/null > /dev/null").returncode == 0
