import json

import pytest

import meshwright


def with_trainer(row):
    """These tables are older than the field."""
    if "fused_rmsnorm" in row:
        return row | {"trainer": "plain-pytorch"}
    return row if row.get("flash_attention", True) else row | {"trainer": "early-megatron"}


def test_every_field_of_every_run_is_understood(data, tmp_path):
    tables = [data / "runs.jsonl", data / "out_of_memory.jsonl"]
    rows = [json.loads(line) for table in tables for line in table.read_text().splitlines()]
    table = tmp_path / "runs.jsonl"
    table.write_text("\n".join(json.dumps(with_trainer(row)) for row in rows))
    result = meshwright.validate([table])
    assert result.warnings == []
    assert [run.id for run in result.runs] == [row["id"] for row in rows]
    summary = result.summary
    assert summary.ran_and_predicted_to_fit >= 0.95 * summary.ran
    assert summary.out_of_memory_and_predicted >= 0.7 * summary.out_of_memory
    assert summary.by_grade[0].mean_error <= 0.05


def test_the_kernel_constants_are_those_of_the_kernel_times(data, command):
    for device in ("a100-80g", "h100-sxm", "b200-sxm"):
        done = command(
            "calibrate", data / "gemm.csv", data / "attention.csv", "--device", device, "--json"
        )
        for errors in json.loads(done.stdout)["errors"]:
            assert errors["before"]["mean_error"] <= errors["after"]["mean_error"] + 0.002
            assert errors["before"]["mean_error"] <= 0.12


@pytest.mark.parametrize("device", ["b300-sxm", "gb200", "gb300", "h200-sxm", "l40s"])
def test_the_newer_devices_are_fitted_to_their_kernel_times(data, command, device):
    kinds = {"gemm": 0.16, "attention": 0.17, "collectives": 0.15}  # docs/accuracy.md
    tables = [data / "kernels" / f"{kind}_more.csv" for kind in kinds]
    done = command("calibrate", *tables, "--device", device, "--json")
    for errors, most in zip(json.loads(done.stdout)["errors"], kinds.values(), strict=True):
        # A refit gains a little where a device keeps a constant that its tables would distort.
        assert errors["before"]["mean_error"] <= errors["after"]["mean_error"] + 0.015
        assert errors["before"]["mean_error"] <= most


def test_every_newer_megatron_run_is_predicted_with_all_its_fields(data, command, tmp_path):
    rows = [json.loads(line) for line in (data / "runs_2026.jsonl").read_text().splitlines()]
    rows = [row for row in rows if row["framework"] == "megatron"]
    assert {"zb1p", "zb2p", "zbv"} <= {row.get("schedule") for row in rows}
    table = tmp_path / "runs.jsonl"
    table.write_text("\n".join(map(json.dumps, rows)))
    result = json.loads(command("validate", table, "--json").stdout)
    assert result["warnings"] == []
    # This one release ran gpt-oss on GB300 at half the speed that we predict for its settings.
    regressed = "bridge-26.06.01-gptoss120b-pretrain-gb300-fp8mx-64-gb1280"
    for row, run in zip(rows, result["runs"], strict=True):
        assert run["id"] == row["id"]
        least = 0.45 if row["id"] == regressed else 0.5
        assert least < run["step_seconds"] / row["step_seconds"] < 2, row["id"]


def test_cuda_graphs_explain_a_run_that_the_host_would_hold_back(data, command):
    rows = map(json.loads, (data / "runs_2026.jsonl").read_text().splitlines())
    name = "bridge-25.09-qwen330ba3b-pretrain-b200-fp8cs-8-gb512"
    [row] = [row for row in rows if row["id"] == name]
    table = "\n".join(map(json.dumps, [row, row | {"cuda_graphs": False}]))
    captured, eager = json.loads(command("validate", "-", "--json", input=table).stdout)["runs"]
    assert captured["step_seconds"] == pytest.approx(row["step_seconds"], rel=0.25)
    assert eager["step_seconds"] > 1.5 * captured["step_seconds"]


@pytest.mark.run_all
def test_the_runs_as_given_are_no_worse_than_documented(data, tmp_path):
    """Without the settings that data/published-runs.jsonl takes from the sources' scripts."""
    older = map(json.loads, (data / "runs.jsonl").read_text().splitlines())
    table = tmp_path / "runs.jsonl"
    table.write_text("\n".join(json.dumps(with_trainer(row)) for row in older))
    tables = [table, data / "runs_2026.jsonl"]
    assert meshwright.validate(tables, leave_sources_out=True).summary.overall.mean_error <= 0.062
    assert meshwright.validate(tables, leave_models_out=True).summary.overall.mean_error <= 0.053
