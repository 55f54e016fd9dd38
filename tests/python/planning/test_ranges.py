"""step_seconds_range. docs/ranges.md has the command that refreshes its widths."""

import json
import statistics
from pathlib import Path

import pytest

import meshwright

ROOT = Path(__file__).resolve().parents[3]
TABLE = ROOT / "data" / "published-runs.jsonl"
JOB = {"device": "h100-sxm", "nodes": 2, "seq_length": 8192, "global_batch_size": 64, "tp": 4}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def simulate(model="llama-3.1-8b", **options):
    return meshwright.simulate(model, **JOB | options)


def width(result):
    low, high = result.step_seconds_range
    assert low < result.step_seconds < high
    return high / low


def require_coverage(result):
    rows = [json.loads(line) for line in TABLE.read_text().splitlines()]
    runs = [
        run
        for row, run in zip(rows, result.runs, strict=True)
        if "step_seconds" in row and row["grade"] != "C" and "superseded_by" not in row
    ]
    held = statistics.mean(
        run.step_seconds_range[0] <= run.measured_step_seconds <= run.step_seconds_range[1]
        for run in runs
    )
    assert 0.85 <= held <= 0.95
    assert result.summary.ranges.held == pytest.approx(held)
    assert result.summary.ranges.median_ratio == pytest.approx(statistics.median(map(width, runs)))


def test_the_built_in_widths_are_those_of_sources_left_out(tmp_path):
    written = tmp_path / "widths.json"
    require_coverage(meshwright.validate([TABLE], leave_sources_out=True, write_ranges=written))
    fitted = json.loads(written.read_text())
    built_in = json.loads((ROOT / "presets/ranges/step-time.json").read_text())
    assert built_in.pop("measured") == fitted.pop("measured")
    for part in "spreads", "calibrated":
        assert built_in.pop(part) == pytest.approx(fitted.pop(part), rel=0.1)
    assert built_in == pytest.approx(fitted, rel=0.1)


@pytest.mark.run_all
def test_the_ranges_hold_for_models_left_out_too():
    require_coverage(meshwright.validate([TABLE], leave_models_out=True))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"device": "h20"}, "h20 was never validated"),
        ({"framework": "transformers", "tp": 1}, "the framework transformers"),
        ({"model": "lfm2-8b-a1b", "tp": 1, "framework": "torchtitan"}, "short_conv blocks"),
        ({"rank_order": "tp-cp-ep-pp-dp"}, "another order of ranks"),
        ({"swap_optimizer": True}, "swap"),
    ],
)
def test_what_was_never_measured_widens_the_range_and_is_named(options, reason):
    usual, unusual = simulate(), simulate(**options)
    assert "wider" not in usual.assumptions[0]
    assert reason in unusual.assumptions[0]
    assert width(unusual) > width(usual) + 0.01


@pytest.mark.parametrize("device", ["h100-sxm", "h20"])
def test_a_calibration_narrows_the_range_most_for_the_job_that_it_timed(tmp_path, device):
    plan, fitted = tmp_path / "plan.json", tmp_path / "device.json"
    before = simulate(device=device, output=plan)
    meshwright.calibrate(plan=plan, step_seconds=1.1 * before.step_seconds, output=fitted)
    assert width(simulate(device=fitted)) < width(before) - 0.02
    assert width(simulate(device=fitted)) < width(simulate("qwen3-8b", device=fitted))
    assert width(simulate(device=fitted, swap_optimizer=True)) > width(simulate(device=fitted))


def test_a_device_with_one_source_has_a_range_as_wide_as_its_own_errors():
    result = simulate(device="gb300")
    low, high = result.step_seconds_range
    worst = json.loads((ROOT / "presets/devices/gb300.json").read_text())["accuracy"]["worst_error"]
    assert result.step_seconds / low == pytest.approx(1 + worst)
    assert high / result.step_seconds >= 1 + worst - 1e-9
    assert "its 11 runs were off by 17% on average" in result.assumptions[0]
    assert width(simulate(device="h200-sxm")) < 1.4  # Also one source, but with small errors.


@pytest.mark.parametrize(
    ("options", "change", "said"),
    [
        ({"model": "gpt-oss-20b", "ep": 8}, {"precision": "mxfp8"}, "no multiple of 128"),
        ({"model": "qwen3-30b-a3b", "precision": "mxfp8", "ep": 4}, {"etp": 4}, "no multiple of"),
        ({"framework": "torchtitan"}, {"cp": 2}, "runs of PyTorch's CP"),
        ({"cp": 2}, {"framework": "torchtitan"}, "runs of PyTorch's CP"),
    ],
)
def test_a_cost_that_rests_on_few_runs_is_named_where_it_matters(options, change, said):
    options = {"device": "b200-sxm", "tp": 1} | options
    assert said not in " ".join(simulate(**options).assumptions)
    assert said in " ".join(simulate(**options | change).assumptions)


def test_the_link_engine_moves_the_range_with_the_step():
    healthy, slowed = simulate(), simulate(slow_device=["0:2"])
    assert slowed.step_seconds > 1.3 * healthy.step_seconds
    assert width(slowed) == pytest.approx(width(healthy))


def test_inference_has_a_wide_range():
    job = {"device": "h100-sxm", "nodes": 1, "phase": "decode", "cached_tokens": 8192}
    assert width(meshwright.simulate("llama-3.1-8b", **job)) > width(simulate())


def test_the_range_stands_beside_the_step_time(command, tmp_path):
    line = ["plan", "llama-3.1-8b", "--device", "h100-sxm", "--nodes", 1, "--seq-length", "8k"]
    line += ["--global-batch-size", 64, "--tp", 2, "--cp", 1, "--pp", 1]
    text = " ".join(command(*line, "--report", tmp_path / "plan.html").stdout.split())
    best = json.loads(command(*line, "--json").stdout)["plans"][0]
    said = "likely {:.2f} s to {:.2f} s".format(*best["step_seconds_range"])
    assert f"{best['step_seconds']:.2f} s a step ({said})" in text
    assert said in (tmp_path / "plan.html").read_text()
    assert "at worst" not in text
