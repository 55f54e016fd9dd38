"""Holds the planner to the published runs, and the docs and presets to what it measures."""

import json
from pathlib import Path

import pytest

import meshwright

ROOT = Path(__file__).resolve().parents[3]
TABLE = ROOT / "data" / "published-runs.jsonl"
ROWS = [json.loads(line) for line in TABLE.read_text().splitlines()]


@pytest.fixture(scope="module")
def left_out():
    return meshwright.validate([TABLE], leave_sources_out=True)


def mean_error(result, *families):
    groups = [group for group in result.summary.by_family if group.name in families]
    assert len(groups) == len(families)
    return sum(group.mean_error * group.runs for group in groups) / sum(g.runs for g in groups)


def write_table(folder, rows):
    table = folder / "runs.jsonl"
    table.write_text("\n".join(map(json.dumps, rows)))
    return table


def test_step_times_of_a_new_source_are_no_worse_than_documented(left_out):
    assert left_out.summary.overall.runs == 596
    assert left_out.summary.overall.mean_error <= 0.058


def test_step_times_of_a_new_model_are_no_worse_than_documented():
    result = meshwright.validate([TABLE], leave_models_out=True)
    assert result.summary.overall.mean_error <= 0.048
    assert mean_error(result, "bridge") <= 0.074
    assert mean_error(result, "llm-foundry", "torchtitan", "automodel") <= 0.047
    assert mean_error(result, "dgxc", "selene", "simumax-b200") <= 0.023


def predicted_seconds(folder, part_of_id, *changes):
    row = next(row for row in ROWS if part_of_id in row["id"])
    runs = meshwright.validate([write_table(folder, [row | change for change in changes])]).runs
    return [run.step_seconds for run in runs]


def test_only_round_robin_balancing_shortens_the_way_to_the_experts(tmp_path):
    routings = (
        {"moe_routing": "forced balance"},
        {"moe_routing": "dropless", "routing_imbalance": 1},
    )
    forced, even = predicted_seconds(tmp_path, "automodel/qwen3-30b", *routings)
    assert forced < 0.9 * even
    forced, even = predicted_seconds(tmp_path, "qwen3-30b-a3b/h100-sxm-w16-ep16", *routings)
    assert forced == even


def test_only_block_scales_make_a_narrower_expert_slower(tmp_path):
    model = next(row["model"] for row in ROWS if row["family"] == "moe-modelzoo")
    for precision, is_slower in [("mxfp8", True), ("bf16", False)]:
        changes = [
            {"model": model | {"layers": 8, "expert_ffn": width}, "precision": precision}
            for width in (1536 - 32, 1536)
        ]
        ragged, whole = predicted_seconds(tmp_path, "qwen3-30b-a3b/gb200-w8-ep8", *changes)
        assert (ragged > 1.03 * whole) == is_slower


def test_memory_is_no_worse_than_documented(left_out):
    for family, most in [("simumax-b200", 0.003), ("megatron-tests", 0.015)]:
        errors = [
            abs(run.peak_memory_gib / run.measured_peak_memory_gib - 1)
            for row, run in zip(ROWS, left_out.runs, strict=True)
            if row["family"] == family
        ]
        assert sum(errors) / len(errors) <= most, family
    summary = left_out.summary
    assert summary.out_of_memory_and_predicted >= 109
    assert summary.ran_and_predicted_to_fit >= 0.98 * summary.ran


@pytest.mark.parametrize(
    ("option", "is_left_out"),
    [
        # Two families of one repository are one source, and two names of one shape one model.
        ("leave_sources_out", lambda row: row["family"] in ("dgxc", "dgxc-more")),
        ("leave_models_out", lambda row: "405b" in row["id"]),
    ],
)
def test_a_run_that_is_left_out_has_no_say_in_its_prediction(tmp_path, option, is_left_out):
    rows = [row for row in ROWS if "step_seconds" in row][::12]
    slower = [
        row | {"step_seconds": 1.1 * row["step_seconds"]} if is_left_out(row) else row
        for row in rows
    ]
    before, after = (
        meshwright.validate([write_table(tmp_path, table)], **{option: True}).runs
        for table in (rows, slower)
    )
    moved = [old.step_seconds != new.step_seconds for old, new in zip(before, after, strict=True)]
    assert moved == [not is_left_out(row) for row in rows]


def test_leaving_out_the_only_source_is_refused(tmp_path):
    with pytest.raises(ValueError, match="two or more sources"):
        meshwright.validate([write_table(tmp_path, ROWS[:3])], leave_sources_out=True)
    with pytest.raises(ValueError, match="one of them at a time"):
        meshwright.validate([TABLE], leave_sources_out=True, leave_models_out=True)


def test_the_run_ranked_first_is_near_the_best_of_each_sweep(left_out):
    assert len(left_out.summary.sweeps) == 10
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
    answers = {"software", "superseded_by"}
    answers |= {
        "step_seconds",
        "peak_memory_gib",
        "oom",
        "id",
        "family",
        "sweep",
        "grade",
        "source",
    }
    rows = [json.loads(line) for line in TABLE.read_text().splitlines()]
    for row in rows:
        if isinstance(row["model"], dict):
            del row["model"]["name"]
    blind = tmp_path / "blind.jsonl"
    blind.write_text(
        "\n".join(json.dumps({key: row[key] for key in row.keys() - answers}) for row in rows)
    )

    def predictions(table):
        runs = meshwright.validate([table]).runs
        return [(run.step_seconds, run.peak_memory_gib, run.fits) for run in runs]

    assert predictions(blind) == predictions(TABLE)
