"""What holds for every command: help, JSON, errors, exit status and the terminal."""

import json
import os
import pty
import re
import shlex
import subprocess
from pathlib import Path

import pytest

import meshwright

JOB = ["--device", "h100-sxm", "--nodes", "1", "--seq-length", "4096", "--global-batch-size", "32"]
LAYOUT = ["layout", "Et|tL", "--pp", "2", "--num-layers", "2"]


@pytest.fixture(scope="module")
def program(command):
    return Path(command("--version").args[0]).resolve()


def test_version(command):
    project = (Path(__file__).resolve().parents[3] / "pyproject.toml").read_text()
    assert f'\nversion = "{meshwright.__version__}"\n' in project
    assert command("--version").stdout == f"meshwright {meshwright.__version__}\n"


@pytest.mark.parametrize(
    "name",
    [
        None,
        "plan",
        "size",
        "simulate",
        "check",
        "layout",
        "groups",
        "order",
        "validate",
        "calibrate",
    ],
)
def test_help_ends_in_an_example_that_works_anywhere(command, program, name, tmp_path):
    shown = command(*([name] if name else []), "--help")
    assert shown.returncode == 0
    path = {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    example = shown.stdout.splitlines()[-1]
    assert "meshwright " in example
    finished = subprocess.run(
        example, shell=True, env=path, cwd=tmp_path, capture_output=True, check=False
    )
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ([], "no command"),
        (["plna"], "did you mean plan?"),
        (["plan", "gpt2"], "needs --device, --nodes, --seq-length, --global-batch-size"),
        (["plan", "gpt2", *JOB, "--seq-lenght", "1"], "did you mean --seq-length?"),
        (["plan", "gpt2", *JOB, "--tp"], '"--tp" needs a value'),
        (["plan", "gpt2", *JOB, "--tp", "--pp", "2"], '"--tp" needs a value'),
        (["plan", "gpt2", *JOB, "-tp", "2"], "did you mean --tp?"),
        (["plan", "gpt2", *JOB, "--tp=", "--pp", "2"], '"--tp=" needs a value'),
        (["plan", "-x", *JOB], 'does not expect the word "-x"'),
        (["plan", "gpt2", *JOB, "--no-tp"], 'has no option "--no-tp"'),
        (["plan", "gpt2", *JOB, "--gpus", "256"], "did you mean --devices?"),
        (["plan", "gpt2", *JOB, "--tp", "two"], '--tp must be a whole number, but is "two"'),
        (["plan", "gpt2", *JOB, "--nodes", "-1"], "--nodes must be from 1"),
        (["plan", "gpt2", *JOB, "--nodes", "1e12"], "beyond every limit"),
        (["plan", "gpt2", *JOB, "--precision", "bf61"], "did you mean bf16?"),
        (["plan", "gpt2", "gpt2", *JOB], 'does not expect the word "gpt2"'),
        (["plan", "lama-3.1-8b", *JOB], "did you mean llama-3.1-8b?"),
        (["simulate", "--plan", "plan.json", "--tp", "2"], "--tp cannot be given with --plan"),
        (["groups", "--world-size", "12", "--tp", "8"], "not a multiple"),
        (["layout", "Et|tL", "--pp", "0", "--num-layers", "2"], "--pp must be from 1"),
        (["layout", "Et|tL", "--pp", "2"], "give --num-layers N"),
    ],
)
def test_unusable_input_gets_one_error_and_status_2(command, words, phrase):
    finished = command(*words)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert phrase in finished.stderr
    assert finished.stderr.count("error:") == 1

    finished = command(*words, "--json")
    assert finished.returncode == 2
    (error,) = json.loads(finished.stdout).values()
    assert list(error) == ["message", "fix"]
    assert phrase in f"{error['message']} {error['fix']}"


def test_spellings_of_the_same_options_agree(command):
    plain = command("simulate", "llama-3.1-8b", *JOB, "--tp", 2, "--no-sequence-parallel", "--json")
    other = command(
        *("--json", "simulate", "--device=h100-sxm", "--nodes", 1, "--seq_length", "4k", "--tp", 4),
        *("--global_batch_size", "3_2", "--tensor_model_parallel_size=2"),
        *("--sequence_parallel", "False", "llama-3.1-8b"),
    )
    assert json.loads(plain.stdout)["sequence_parallel"] is False
    assert other.stdout == plain.stdout


@pytest.mark.parametrize(
    "words",
    [
        "gpt2 --cp-sweep 1 2",
        "gpt2 --cp-sweep=1 2",
        "gpt2 --cp-sweep [1,2]",
        "--cp-sweep 1 --model gpt2 --cp-sweep 2",
        "--cp-sweep 1,2 -- gpt2",
    ],
)
def test_each_way_to_write_a_list(command, words):
    result = json.loads(command("simulate", *words.split(), *JOB, "--json").stdout)
    assert [row["cp"] for row in result["cp_sweep"]] == [1, 2]


def test_a_syntax_error_is_marked_under_its_character(command):
    finished = command("layout", "Et*3|(tx|)*2L", "--pp", 4, "--num-layers", 5)
    assert finished.returncode == 1
    text, mark = finished.stderr.splitlines()[-2:]
    assert text[mark.index("^")] == "x"


def on_a_terminal(program, *words, **environment):
    ours, theirs = pty.openpty()
    subprocess.run([program, *words], stdout=theirs, stderr=theirs, env=environment, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        return terminal.read(4096).decode()


def test_colour_follows_the_terminal_and_no_color(command, program):
    assert "\x1b[" in on_a_terminal(program, *LAYOUT)
    assert "\x1b[" not in on_a_terminal(program, *LAYOUT, NO_COLOR="1")
    assert "\x1b[" not in command(*LAYOUT).stdout


def test_the_text_of_a_plan_leads_with_the_verdict_and_ends_in_flags_to_paste(command):
    words = ["plan", "llama-3.1-8b", *JOB, "--pp", 2]
    finished = command(*words)
    assert finished.stderr == ""
    assert finished.stdout.startswith("Fits: llama-3.1-8b on 8 x h100-sxm")
    assert re.findall(
        r"^(Where \w+|Assumptions|Flags for Megatron)", finished.stdout, re.MULTILINE
    ) == [
        "Where a",
        "Where memory",
        "Assumptions",
        "Flags for Megatron",
    ]
    block = finished.stdout.split("Flags for ")[1].split("\n", 1)[1]
    pasted = subprocess.run(
        ["sh", "-c", f"printf '%s\\n' {block}"], capture_output=True, text=True, check=True
    )
    best = json.loads(command(*words, "--json").stdout)["plans"][0]
    assert pasted.stdout.splitlines() == best["megatron_args"]


def test_no_plan_is_status_1_with_the_result_still_printed(command, tmp_path):
    finished = command("plan", "llama-3.1-405b", *JOB, "--json", "--output", tmp_path / "plan.json")
    result = json.loads(finished.stdout)
    assert (finished.returncode, result["plans"]) == (1, [])
    assert result["shortfall"]["over_gib"] > 0
    assert "was not written" in finished.stderr
    assert not (tmp_path / "plan.json").exists()


def test_a_strategy_in_json_is_enough_to_reproduce_the_job(command):
    best = json.loads(command("plan", "llama-3.1-8b", *JOB, "--pp", 4, "--json").stdout)["plans"][0]
    keys = "tp cp pp vpp ep etp dp micro_batch layout recompute recompute_num_layers cp_comm_type"
    words = [
        f"--{key}={best[key]}" for key in f"{keys} sequence_parallel distributed_optimizer".split()
    ]
    switches = shlex.split(
        "--tp-comm-overlap={tp} --overlap-grad-reduce={grad_reduce} "
        "--overlap-param-gather={param_gather} --overlap-p2p-communication={p2p}".format(
            **best["overlap"]
        )
    )
    again = json.loads(
        command("simulate", "llama-3.1-8b", *JOB, *words, *switches, "--json").stdout
    )
    assert {key: again[key] for key in best} == best


@pytest.mark.parametrize("model", ["glm-4.5-air", "deepseek-v3", "qwen3-235b-a22b"])
def test_a_balanced_layout_is_short_and_valid_at_any_depth(command, model):
    balanced = json.loads(
        command("layout", "--model", model, "--pp", 8, "--vpp", 2, "--json").stdout
    )
    assert "*" in balanced["layout"]
    judged = json.loads(
        command("layout", balanced["layout"], "--model", model, "--pp", 8, "--json").stdout
    )
    assert (judged["valid"], judged["vpp"], judged["stages"]) == (True, 2, balanced["stages"])
