import json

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
