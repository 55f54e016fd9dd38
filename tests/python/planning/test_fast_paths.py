"""Number formats and Megatron's fast paths: their price, their rules, and their flags both ways."""

import json
import shlex

import pytest

from megatron_judge import Refused, require_accepted
from megatron_on_cpu.releases import RELEASES

DENSE = "llama-3.1-8b"
MOE = "qwen3-30b-a3b --ep 8"
HYBRID_EP = f"{MOE} --dispatcher hybridep"
EP_OVERLAP = "--overlap-moe-expert-parallel-comm"
GIB = 2**30
# Of Llama 3.1 8B: all parameters, and those in its layers' matrices.
PARAMETERS, QUANTIZED = 8_030_261_248, 32 * 4096 * (6144 + 4096 + 3 * 14336)

JOBS = [
    f"{DENSE} --precision fp8 --fp8-recipe delayed --fp8-param-gather --optimizer-state-dtype bf16",
    f"{DENSE} --precision nvfp4 --fp8-param-gather --tp 2 --cuda-graph-modules full_iteration",
    f"{DENSE} --precision fp8 --fp8-recipe blockwise --cp 8 --cp-comm-type a2a+p2p --cp-a2a-size 4",
    f"{HYBRID_EP} --precision mxfp8 --fp8-param-gather --cuda-graph-modules full_iteration",
    f"{HYBRID_EP} --moe-flex-dispatcher-num-sms 32 --cuda-graphs --delay-wgrad-compute",
    f"{MOE} --pad-experts --cuda-graphs",
]


@pytest.fixture
def answer(command):
    def run(job, device="b200-sxm", task="simulate"):
        sizes = ["--devices", 8, "--seq-length", 4096, "--global-batch-size", 64]
        return json.loads(command(task, *sizes, *job.split(), "--device", device, "--json").stdout)

    return run


@pytest.fixture
def check(command):
    def run(words, *options):
        cluster = ("--device", "b200-sxm", "--nodes", 1)
        done = command("check", "-", *cluster, *options, "--json", input=shlex.join(words))
        return json.loads(done.stdout)

    return run


def memory(result, part):
    return result["memory_by_rank"][0][f"{part}_gib"] * GIB


@pytest.mark.parametrize(
    ("device", "options", "bytes_a_value"),
    [
        ("h100-sxm", "fp8", 2 + 2 * 1),
        ("b200-sxm", "fp8", 2 + 1),
        ("b200-sxm", "fp8 --fp8-param-gather", 1),
        ("h100-sxm", "fp8 --fp8-recipe blockwise --fp8-param-gather", 2 * (1 + 4 / 128**2)),
        ("b200-sxm", "mxfp8", 2 + 2 * (1 + 1 / 32)),
        ("b200-sxm", "nvfp4 --fp8-param-gather", 2 * (1 / 2 + 1 / 16)),
    ],
)
def test_weights_are_held_with_their_scales_and_copies(answer, device, options, bytes_a_value):
    plain, quantized = answer(DENSE, device), answer(f"{DENSE} --precision {options}", device)
    added = memory(quantized, "weights") - memory(plain, "weights")
    assert added / QUANTIZED == pytest.approx(bytes_a_value - 2)


@pytest.mark.parametrize(("precision", "saved"), [("fp8", 1), ("mxfp8", 0), ("nvfp4", 1.4375)])
def test_quantized_parameters_travel_as_they_are_except_in_mxfp8(answer, precision, saved):
    def sent(options):
        result = answer(f"{DENSE} --precision {precision} {options}")
        return sum(row["bytes"] for row in result["traffic"])

    assert (sent("") - sent("--fp8-param-gather")) / (7 * QUANTIZED) == pytest.approx(saved)


@pytest.mark.parametrize(("options", "state"), [("", 2 + 2 * 2), ("--precision mxfp8", 4 + 2 * 2)])
def test_16_bit_moments_shrink_the_optimizer(answer, options, state):
    result = answer(f"{DENSE} --optimizer-state-dtype bf16 {options}")
    assert memory(result, "optimizer") == pytest.approx(state * PARAMETERS / 8)


def test_narrower_formats_are_faster_but_never_beat_the_peak(answer):
    formats = ("bf16", "mxfp8", "nvfp4")
    seconds = [answer(f"{DENSE} --precision {name}")["step_seconds"] for name in formats]
    assert seconds == sorted(seconds, reverse=True)
    wide = "llama-3.1-405b --seq-length 2048 --tp 8 --micro-batch-size 8 --precision fp8"
    assert answer(wide, "h20")["mfu"] < 2


def test_each_part_that_a_graph_captures_spares_the_host(answer):
    job = f"{HYBRID_EP} --precision fp8"
    scopes = ["attn", "attn moe_router", "attn moe_router moe_preprocess", "full_iteration"]
    seconds = [answer(job)["step_seconds"]]
    seconds += [answer(f"{job} --cuda-graph-modules {scope}")["step_seconds"] for scope in scopes]
    assert seconds == sorted(set(seconds), reverse=True)


def test_the_search_takes_graphs_only_where_the_host_is_the_limit(answer):
    def best(job, device="b200-sxm"):
        return answer(f"{job} --tp 1 --cp 1 --pp 1 --micro-batch-size 1", device, "plan")["plans"][
            0
        ]

    assert best(MOE)["cuda_graph_modules"] == ["attn", "moe_router", "moe_preprocess"]
    assert not best(f"{MOE} --no-cuda-graphs")["cuda_graphs"]
    assert not best(DENSE, "a100-80g")["cuda_graphs"]


def test_graphs_capture_a_hybrids_mamba_layers_and_name_no_mlp_that_it_lacks(answer):
    words = answer("nemotron-3-nano-30b-a3b --ep 8 --cuda-graphs")["megatron_args"]
    assert "--cuda-graph-modules attn mamba moe_router moe_preprocess" in " ".join(words)


def test_delayed_weight_gradients_hide_more_of_the_exchange(answer):
    job = f"{MOE} --devices 32 --ep 32 --global-batch-size 1024 --micro-batch-size 2 {EP_OVERLAP}"
    plain, delayed = answer(job), answer(f"{job} --delay-wgrad-compute")
    assert delayed["step_seconds"] < plain["step_seconds"]


def test_two_levels_of_cp_beat_one_ring_across_hosts(answer):
    job = f"{DENSE} --devices 32 --cp 32 --seq-length 65536"
    ring, levels = answer(job), answer(f"{job} --cp-comm-type a2a+p2p")
    assert "--hierarchical-context-parallel-sizes 8 4" in " ".join(levels["megatron_args"])
    assert levels["step_seconds"] < ring["step_seconds"]
    pins = "--tp 1 --pp 1 --micro-batch-size 1"
    assert answer(f"{job} {pins}", task="plan")["plans"][0]["cp_comm_type"] == "a2a+p2p"


@pytest.mark.parametrize(
    ("device", "job", "phrase"),
    [
        ("h100-sxm", f"{DENSE} --precision mxfp8", "no mxfp8 GEMMs"),
        ("l40s", f"{DENSE} --precision fp8 --fp8-recipe blockwise", "no blockwise fp8 GEMMs"),
        ("b200-sxm", f"{DENSE} --fp8-param-gather", "needs quantized weights"),
        ("b200-sxm", f"{DENSE} --precision mxfp8 --seq-length 4112", "multiple of 32"),
        ("b200-sxm", "qwen3-30b-a3b --precision mxfp8 --devices 16 --etp 16", "32 must divide"),
        ("b200-sxm", f"{DENSE} --optimizer muon --optimizer-state-dtype bf16", "only Adam"),
        (
            "h100-sxm",
            f"{DENSE} --precision fp8 --fp8-param-gather --optimizer muon --framework-version 0.17",
            "cannot gather quantized weights under Muon",
        ),
        ("b200-sxm", f"{DENSE} --cuda-graphs --recompute full", "exclude full recompute"),
        ("b200-sxm", f"{MOE} --cuda-graph-modules moe", "needs padded experts"),
        ("b200-sxm", f"{MOE} --cuda-graph-modules full_iteration", "fixed shapes"),
        (
            "b200-sxm",
            f"{HYBRID_EP} --cuda-graph-modules full_iteration --framework-version 0.17",
            "from Megatron Core 0.18",
        ),
        (
            "b200-sxm",
            "gpt2 --seq-length 1024 --cuda-graph-modules full_iteration --recompute selective",
            "dropout",
        ),
        ("b200-sxm", f"{MOE} --delay-wgrad-compute --no-{EP_OVERLAP[2:]}", EP_OVERLAP),
        ("b200-sxm", f"{DENSE} --cp 8 --cp-comm-type a2a+p2p --cp-a2a-size 3", "divides CP"),
        (
            "b200-sxm",
            f"{HYBRID_EP} --ep 4 --etp 2 --cuda-graph-modules full_iteration",
            "no expert TP",
        ),
        ("a100-80g", HYBRID_EP, "Hopper or later"),
        ("rtx-4090", f"{MOE} --dispatcher deepep", "needs NVLink"),
        ("gb200", f"{MOE} --dispatcher deepep", "only within one host"),
        ("gb200", f"{MOE} --devices 144 --ep 16 --global-batch-size 144", "equally many ranks"),
    ],
)
def test_what_cannot_run_is_refused_with_its_rule(answer, device, job, phrase):
    assert phrase in json.dumps(answer(job, device)["error"])


def under(version, job):
    """The job, less what that release of Megatron Core lacks."""
    if version < "0.18" and job.startswith(HYBRID_EP):
        job = job.replace("full_iteration", "attn")
    if version < "0.17":
        job = job.replace("nvfp4 --fp8-param-gather", "nvfp4")
    return f"{job} --framework-version {version}"


@pytest.mark.parametrize("version", ["0.17", "0.21"])
@pytest.mark.parametrize("job", JOBS)
def test_check_reads_the_flags_back(answer, check, job, version):
    plan = answer(under(version, job))
    result = check(plan["megatron_args"], "--framework-version", version)
    assert (result["problems"], result["warnings"]) == ([], [])
    assert result["step_seconds"] == plan["step_seconds"]
    assert result["peak_memory_gib"] == plan["peak_memory_gib"]


@pytest.mark.parametrize("job", JOBS)
def test_megatron_accepts_the_flags(answer, job):
    require_accepted(answer(job), 8, "b200-sxm")


@pytest.mark.run_all
@pytest.mark.parametrize("release", RELEASES[:-1])
def test_older_releases_accept_theirs(answer, release):
    for job in JOBS:
        require_accepted(answer(under(release[:4], job)), 8, "b200-sxm", release)


@pytest.mark.parametrize(
    ("job", "flags", "theirs", "ours"),
    [
        (f"{DENSE} --precision mxfp8", "--fp4-format e2m1", "simultaneously", "conflicts"),
        (
            f"{DENSE} --cp 8",
            "--cp-comm-type a2a+p2p --hierarchical-context-parallel-sizes 2 2",
            "AssertionError",
            "product is CP",
        ),
        (
            MOE,
            "--cuda-graph-impl transformer_engine --cuda-graph-modules moe_preprocess",
            "only supported with moe_router",
            "needs moe_router",
        ),
        (HYBRID_EP, "--moe-expert-rank-capacity-factor 1.5", "op_fuser", "op-fuser"),
    ],
)
def test_check_refuses_what_megatron_does(answer, check, job, flags, theirs, ours):
    plan = answer(job)
    plan["megatron_args"] += flags.split()
    with pytest.raises(Refused, match=theirs):
        require_accepted(plan, 8, "b200-sxm")
    assert ours in json.dumps(check(plan["megatron_args"])["problems"])


def test_megatrons_own_graphs_take_the_router_and_the_preparation_as_one(answer, check):
    local = ["--cuda-graph-impl", "local", "--cuda-graph-modules", "moe_preprocess"]
    both = answer(f"{MOE} --cuda-graph-modules moe_router moe_preprocess")
    assert check([*answer(MOE)["megatron_args"], *local])["step_seconds"] == both["step_seconds"]


def test_megatron_accepts_the_best_plan_for_deepseek_on_four_racks(answer):
    job = "deepseek-v3 --devices 256 --precision mxfp8 --global-batch-size 4096"
    best = answer(job, "gb300", "plan")["plans"][0]
    assert "--fp8-recipe mxfp8" in " ".join(best["megatron_args"])
    require_accepted(best, 256, "gb300")


def test_a_plan_says_what_a_whole_step_graph_would_gain(answer):
    def first_plan(options=""):
        job = f"gpt-oss-20b --ep 8 --tp 1 --cp 1 --pp 1 --dispatcher hybridep --top 1 {options}"
        plan = answer(f"{job} --micro-batch-size 4", task="plan")["plans"][0]
        notes = [note for note in plan["launch_notes"] if "full_iteration this plan" in note]
        return plan["step_seconds"], notes

    usual, [note] = first_plan()
    captured, notes = first_plan("--cuda-graph-modules full_iteration")
    promised = float(note.split("would take ")[1].split()[0])
    assert captured <= 1.01 * promised < 0.97 * usual
    assert "check for NaN and can drop tokens" in note
    assert notes == first_plan("--no-cuda-graphs")[1] == []
