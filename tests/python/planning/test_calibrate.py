import json

import pytest

import meshwright

JOB = {"nodes": 2, "seq_length": 4096, "global_batch_size": 64, "tp": 2, "pp": 2}
ROW = {
    "model": "llama-3.1-8b",
    "hardware": {"device": "h100-sxm"},
    "world": 16,
    "tp": 4,
    "seq": 4096,
    "micro_batch": 1,
    "global_batch": 64,
}


def simulate(device, **options):
    return meshwright.simulate("llama-3.1-8b", device=device, **{**JOB, **options})


def nccl_output(hosts, gb_per_s, title=""):
    """All-reduces at this bus bandwidth, as nccl-tests prints them."""
    ranks = 8 * hosts
    lines = [title, "# Using devices"]
    lines += [
        f"#  Rank {rank:2} Group  0 Pid 7 on node{rank // 8} device  {rank % 8} [0x1b] H100"
        for rank in range(ranks)
    ]
    lines.append("#  size  count  type  redop  root  time  algbw  busbw #wrong")
    algbw = gb_per_s * ranks / (2 * (ranks - 1))
    for size in (1 << power for power in range(28, 34)):
        time = size / algbw / 1e3
        lines.append(f"{size} {size // 4} float sum -1 {time:.1f} {algbw:.2f} {gb_per_s:.2f} 0")
    return "\n".join(lines)


def moved(result):
    return {constant.name: constant.after / constant.before for constant in result.fitted}


def test_one_step_time_carries_over_to_other_jobs(tmp_path):
    plan, device = tmp_path / "plan.json", tmp_path / "device.json"
    measured = 1.2 * simulate("h100-sxm", output=plan).step_seconds
    result = meshwright.calibrate(plan=plan, step_seconds=measured, output=device)

    assert result.errors[0].before.mean_error == pytest.approx(1 - 1 / 1.2)
    assert all(0.75 < factor < 1.25 for factor in moved(result).values())
    calibrated = simulate(device)
    assert calibrated.step_seconds == pytest.approx(measured, rel=0.005)
    assert "1 run that it was fitted to" in calibrated.assumptions[0]
    slowdown = simulate(device, tp=4).step_seconds / simulate("h100-sxm", tp=4).step_seconds
    assert 1.1 < slowdown < 1.3


def test_a_right_prediction_moves_nothing(tmp_path):
    seconds = simulate("h100-sxm", output=tmp_path / "plan.json").step_seconds
    result = meshwright.calibrate(
        plan=tmp_path / "plan.json", step_seconds=seconds, output=tmp_path / "device.json"
    )
    assert result.fitted == []


def test_a_table_of_runs_recovers_a_slow_device(tmp_path):
    slow, table = tmp_path / "slow.json", tmp_path / "runs.jsonl"
    slow.write_text('{"name": "slow", "base": "h100-sxm", "kernels": {"sustained_speed": 0.6}}')
    rows = [{**ROW, "tp": tp, "seq": seq} for tp in (1, 2, 8) for seq in (2048, 16384)]
    table.write_text("\n".join(map(json.dumps, rows)))
    for row, run in zip(rows, meshwright.validate([table], device=slow).runs, strict=True):
        row["step_seconds"] = run.step_seconds
    table.write_text("\n".join(map(json.dumps, rows)))

    result = meshwright.calibrate([table], output=tmp_path / "device.json")
    fitted = {constant.name: constant.after for constant in result.fitted}
    assert fitted["sustained_speed"] == pytest.approx(0.6, rel=0.02)
    assert result.errors[0].after.worst_error < 0.01


@pytest.mark.parametrize("title", ["", "# Collective test starting: all_reduce_perf"])
def test_nccl_tests_on_many_nodes_move_the_network_and_no_kernel(tmp_path, title):
    output = tmp_path / "output.txt"
    output.write_text(nccl_output(hosts=8, gb_per_s=150, title=title))
    result = meshwright.calibrate([output], device="h100-sxm", output=tmp_path / "device.json")
    assert result.errors[0].after.runs == 6
    assert result.errors[0].after.mean_error < 0.04
    assert moved(result)["network_efficiency"] < 0.6
    assert "gemm_efficiency" not in moved(result)


def test_a_log_gives_the_job_and_its_time(tmp_path):
    arguments = {
        "num_layers": 24, "hidden_size": 2048, "num_attention_heads": 16, "seq_length": 4096,
        "padded_vocab_size": 50304, "micro_batch_size": 2, "global_batch_size": 64, "bf16": True,
        "world_size": 8, "max_position_embeddings": 4096,
    }  # fmt: skip
    lines = ["------------------------ arguments ------------------------"]
    lines += [f"  {name} {'.' * 20} {value}" for name, value in arguments.items()]
    lines += ["-------------------- end of arguments ---------------------"]
    lines += [
        f" iteration {step}/ 9 | elapsed time per iteration (ms): {milliseconds} |"
        for step, milliseconds in enumerate([9000.0, 1000.0, 1000.0], 1)
    ]
    log, device = tmp_path / "train.log", tmp_path / "device.json"
    log.write_text("\n".join(lines))
    meshwright.calibrate([log], device="h100-sxm", output=device)
    assert meshwright.check(log, device=device, nodes=1).step_seconds == pytest.approx(1, rel=0.01)


def test_a_table_of_kernels_is_read_as_a_spreadsheet_saves_it(tmp_path):
    table = tmp_path / "gemm.csv"
    seconds = 2 * 16384**3 / (0.5 * 989e12)
    row = f'"bf16";16384;16384;16384;{seconds * 1e6}\r\n'
    table.write_text("Products\r\nDtype;M;N;K;Microseconds\r\n" + 5 * row + ";;;;\r\n", "utf-16")
    result = meshwright.calibrate([table], device="h100-sxm", output=tmp_path / "device.json")
    fitted = {constant.name: constant.after for constant in result.fitted}
    assert fitted["gemm_efficiency"] == pytest.approx(0.5, rel=0.03)


def test_attention_under_a_window_is_fitted_as_a_plan_predicts_it(tmp_path):
    """The kernel's tiles overhang a short window, so it runs far below its usual rate."""

    def fitted_efficiency(window, keys):
        microseconds = 2 * 64 * 65536 * keys * 256 / (0.5 * 989e6)
        table = tmp_path / "attention.csv"
        row = f"1,65536,64,8,128,{window},{microseconds}\n"
        header = "Batch,Seq,Heads,Kv Heads,Head Dim,Window,Microseconds\n"
        table.write_text(f"{header}{5 * row}Total,,,,,,{5 * microseconds}\n")
        result = meshwright.calibrate([table], device="h100-sxm", output=tmp_path / "device.json")
        return {constant.name: constant.after for constant in result.fitted}["attention_efficiency"]

    # A query pays for 200 more keys than it sees, and under a window for about 450 more again.
    assert fitted_efficiency(1024, 1024 + 650) == pytest.approx(
        fitted_efficiency(0, 32768 + 200), rel=0.04
    )


def test_a_run_table_may_have_comments(tmp_path):
    table = tmp_path / "runs.jsonl"
    table.write_text(f"// ours\n# and theirs\n{json.dumps(ROW)}\n// the end\n")
    assert len(meshwright.validate([table]).runs) == 1


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("hello", ["not a run table"]),
        (json.dumps(ROW), ["no measured time"]),
        ("\n" + json.dumps({**ROW, "tp": 3}), ["line 2", "16"]),
        (json.dumps({**ROW, "global_batch": 6}), ["global_batch 6", "multiple of 4"]),
        (json.dumps({**ROW, "step_seconds": -1}), ["step_seconds", "-1"]),
        (nccl_output(1, 400), ["--device"]),
        (nccl_output(1, 400).replace("sum", "none"), ["--collective"]),
        ("dtype,m,n,k,microseconds\nbf16,1,2,3,4,5", ["line 2", "6 cells"]),
    ],
)
def test_what_cannot_be_used_is_refused_and_harms_no_file(command, tmp_path, text, phrases):
    given, device = tmp_path / "given.txt", tmp_path / "device.json"
    given.write_text(text)
    device.write_text("mine")
    done = command("calibrate", given, "--output", device)
    assert done.returncode == 2
    assert all(phrase in " ".join(done.stderr.split()) for phrase in phrases), done.stderr
    assert device.read_text() == "mine"


def test_quantized_products_move_only_their_own_efficiency(command, tmp_path):
    table = tmp_path / "gemm.csv"
    rows = [f"nvfp4,{side},{side},{side},{2 * side**3 / 3e9}" for side in (8192, 16384, 32768)]
    table.write_text("\n".join(["dtype,m,n,k,microseconds", *rows]))
    fitted = json.loads(command("calibrate", table, "--device", "gb200", "--json").stdout)["fitted"]
    assert [constant["name"] for constant in fitted] == ["fp4_efficiency"]
    assert fitted[0]["after"] == pytest.approx(0.31, abs=0.03)


def test_a_racks_hosts_reduce_over_their_links_and_not_the_network(command, tmp_path):
    table = tmp_path / "collectives.csv"
    table.write_text("collective,ranks,nodes,bytes,microseconds\nall_gather,16,4,8000000000,12000")
    fitted = json.loads(command("calibrate", table, "--device", "gb200", "--json").stdout)["fitted"]
    names = [constant["name"] for constant in fitted]
    assert "link_efficiency" in names
    assert "network_efficiency" not in names


def test_the_command_prints_its_warnings(command):
    row = json.dumps(ROW | {"step_seconds": simulate("h100-sxm", tp=4, pp=1).step_seconds})
    assert "warning: no device file was written" in command("calibrate", "-", input=row).stderr


def test_a_fit_that_raises_the_mean_error_says_so(tmp_path):
    table = tmp_path / "runs.jsonl"
    table.write_text(json.dumps(ROW))
    seconds = meshwright.validate([table]).runs[0].step_seconds
    rows = [ROW | {"step_seconds": seconds * slowdown} for slowdown in (1, 1, 1.03)]
    table.write_text("\n".join(map(json.dumps, rows)))

    result = meshwright.calibrate([table], output=tmp_path / "device.json")
    assert result.errors[0].after.mean_error > result.errors[0].before.mean_error
    assert any("the fit raised the mean error" in warning for warning in result.warnings)
