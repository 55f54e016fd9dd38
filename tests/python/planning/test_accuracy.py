"""Holds the planner to the published runs, and the docs and presets to what it measures."""

import json
from pathlib import Path

import pytest

import meshwright

ROOT = Path(__file__).resolve().parents[3]
TABLE = ROOT / "data" / "published-runs.jsonl"


@pytest.fixture(scope="module")
def left_out():
    return meshwright.validate([TABLE], leave_models_out=True)


def test_step_times_are_no_worse_than_documented(left_out):
    grades = {grade.name: grade for grade in left_out.summary.by_grade}
    assert grades["A"].mean_error <= 0.029
    assert grades["A"].worst_error <= 0.098
    assert grades["B"].mean_error <= 0.056


def test_memory_is_no_worse_than_documented(left_out):
    summary = left_out.summary
    assert summary.memory.mean_error <= 0.003
    assert summary.out_of_memory_and_predicted >= 109
    assert summary.ran - summary.ran_and_predicted_to_fit <= 2


def test_the_run_ranked_first_is_near_the_best_of_each_sweep(left_out):
    assert len(left_out.summary.sweeps) == 9
    assert max(sweep.loss for sweep in left_out.summary.sweeps) <= 0.007


def test_each_device_states_its_measured_error(left_out):
    for device in left_out.summary.by_device:
        preset = json.loads((ROOT / "presets" / "devices" / f"{device.name}.json").read_text())
        assert preset["accuracy"]["runs"] == device.runs
        assert preset["accuracy"]["mean_error"] == pytest.approx(device.mean_error, abs=0.002)
        assert preset["accuracy"]["worst_error"] == pytest.approx(device.worst_error, abs=0.01)


def test_the_built_in_constants_are_those_of_the_fit(left_out):
    costs = json.loads((ROOT / "presets/frameworks/megatron-0.21.json").read_text())["costs"]
    for constant in left_out.fitted:
        device, _, key = constant.name.rpartition(" ")
        if device:
            preset = json.loads((ROOT / "presets" / "devices" / f"{device}.json").read_text())
            built_in = preset["kernels"][key]
        else:
            built_in = costs[key]
        assert built_in == pytest.approx(constant.after, rel=0.03), constant.name


def test_no_prediction_reads_an_answer(tmp_path):
    answers = {"step_seconds", "peak_memory_gib", "oom", "id", "family", "sweep", "grade", "source"}
    rows = [json.loads(line) for line in TABLE.read_text().splitlines()]
    for row in rows:
        del row["model"]["name"]
    blind = tmp_path / "blind.jsonl"
    blind.write_text(
        "\n".join(json.dumps({key: row[key] for key in row.keys() - answers}) for row in rows)
    )

    def predictions(table):
        runs = meshwright.validate([table]).runs
        return [(run.step_seconds, run.peak_memory_gib, run.fits) for run in runs]

    assert predictions(blind) == predictions(TABLE)
