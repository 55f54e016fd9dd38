"""Models with blocks beyond attention, an MLP and experts, through every command."""

import json
import shlex

import pytest

import meshwright
from megatron_judge import Refused, read_flags, require_accepted
from megatron_on_cpu.releases import RELEASES
from planned_jobs import assert_reads_back

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLUSTER = {"device": "h200-sxm", "nodes": 2}
JOB = CLUSTER | {"seq_length": 4096, "global_batch_size": 64}
QWEN, KIMI = "qwen3-next-80b-a3b", "kimi-linear-48b-a3b"
NANO, SUPER = "nemotron-3-nano-30b-a3b", "nemotron-3-super-120b-a12b"
GRANITE, V4 = "granite-4.0-h-tiny", "deepseek-v4-flash"
GEMMA, LFM = "gemma-4-26b-a4b", "lfm2-8b-a1b"
# One for each block, with a word of its caveat.
CAVEATS = {
    QWEN: "DeltaNet",
    KIMI: "KDA",
    SUPER: "Mamba-2",
    LFM: "convolutions",
    "glm-5.2": "Sparse attention",
    V4: "residual streams",
    GEMMA: "heads wider than 256",
}


def simulate(model, **options):
    return meshwright.simulate(model, **JOB | options).to_dict()


def activations(result):
    return result["memory_by_rank"][0]["activations_gib"]


@pytest.mark.parametrize("model", CAVEATS)
def test_the_engines_agree_and_say_what_is_not_measured(model):
    sizes = {"pp": 2, "ep": 4, "global_batch_size": 32}
    fast, links = simulate(model, **sizes), simulate(model, **sizes, engine="links")
    assert links["step_seconds"] == pytest.approx(fast["step_seconds"], rel=0.05)
    assert any(CAVEATS[model] in sentence for sentence in fast["assumptions"])
    with_muon = simulate(model, **sizes, optimizer="muon")
    assert with_muon["optimizer_seconds"] > fast["optimizer_seconds"]


def test_the_table_of_n_grams_is_held_by_one_stage_and_is_not_active():
    result = simulate("qwen3.8-flash-next", tp=8, pp=2, ep=8, layout="Et*24|t*24L")
    table = 128 * 2_500_012 * 160  # As in the published checkpoint.
    first, last = (rank["weights_gib"] * 2**30 for rank in result["memory_by_rank"])
    assert first - last == pytest.approx(2 * table / 8, rel=0.02)
    assert result["model"]["active_parameters"] < table / 5
    assert any("n-gram" in sentence for sentence in result["assumptions"])
    assert "n-gram embeddings" in " ".join(result["model_gaps"])


def test_the_report_has_the_caveat_and_the_gap(tmp_path):
    meshwright.plan(LFM, **JOB, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "rest on no measurement" in page
    assert "short convolutions (the flags have attention in their place)" in page


@pytest.mark.parametrize(
    ("model", "token_bytes"),
    [
        (QWEN, 12 * 2 * 2 * 256 * 2),  # Only the 12 softmax layers keep keys and values.
        (KIMI, 7 * (512 + 64) * 2),
        (NANO, 6 * 2 * 2 * 128 * 2),
        (LFM, 6 * 2 * 8 * 64 * 2),
        ("deepseek-v3.2", 61 * (512 + 64 + 128) * 2),  # The latent, and the indexer's key.
        (V4, (21 * (512 + 128) / 4 + 20 * 512 / 128) * 2),
        ("llama-4-scout-17b-16e", 12 * 2 * 8 * 128 * 2),  # The other layers keep one chunk.
    ],
)
def test_the_cache_grows_only_in_layers_that_see_all_tokens(model, token_bytes):
    def decode(cached):
        return meshwright.simulate(model, **CLUSTER, phase="decode", cached_tokens=cached).to_dict()

    short, long = decode(16384), decode(32768)
    assert (long["kv_cache_gib"] - short["kv_cache_gib"]) * 2**30 == pytest.approx(
        16384 * token_bytes
    )
    assert long["step_seconds"] >= short["step_seconds"]


@pytest.mark.parametrize("model", CAVEATS)
def test_context_parallelism_shortens_a_long_prefill(model):
    def prefill(**options):
        return meshwright.simulate(
            model, **CLUSTER, phase="prefill", new_tokens=65536, **options
        ).to_dict()

    one, two = prefill(), prefill(cp=2, engine="links")
    assert 0.4 < two["step_seconds"] / one["step_seconds"] < 0.8
    assert any(CAVEATS[model] in sentence for sentence in one["assumptions"])


@pytest.mark.parametrize(
    ("model", "module"), [(QWEN, "gdn"), (QWEN, "gdn_norm_out"), (KIMI, "gdn"), (V4, "mhc")]
)
def test_recomputing_a_block_trades_time_for_memory(model, module):
    kept, recomputed = simulate(model, ep=8), simulate(model, ep=8, recompute_modules=[module])
    assert recomputed["step_seconds"] > kept["step_seconds"]
    assert activations(recomputed) < activations(kept)
    require_accepted(recomputed, 16)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (QWEN, {"tp": 8, "cp": 4, "nodes": 4}, "TP x CP 32 does not divide 16"),
        (GRANITE, {"tp": 2}, "groups of Mamba"),
        (V4, {"tp": 2}, "not split by TP"),
        (V4, {"tp": 2, "phase": "decode", "cached_tokens": 64}, "not split by TP"),
        (V4, {"pp": 2, "layout": "Ett|t*41mL"}, "before layer 2"),
        ("glm-5.2", {"pp": 2, "layout": "Et*39|t*39mL"}, "before layer 39"),
        ("glm-5", {"pp": 2, "layout": "Et*78|mL"}, "MTP with dense attention"),
        ("glm-5", {"cp": 2, "cp_comm_type": "p2p"}, "gathers the keys"),
        (SUPER, {"pp": 4, "layout": "Et*44|t*44|m|L"}, "on the last stage"),
        ("qwen3-8b", {"recompute_modules": ["gdn"]}, "needs a model with linear attention"),
        (QWEN, {"recompute_modules": ["gdn"], "framework_version": "0.20"}, "cannot recompute gdn"),
        (QWEN, {"cp": 2, "framework_version": "0.17"}, "no context parallelism"),
    ],
)
def test_what_cannot_run_is_refused(model, options, message):
    job = CLUSTER if "phase" in options else JOB
    with pytest.raises(ValueError, match=message):
        meshwright.simulate(model, **job | options)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (QWEN, {"tp": 2, "cp": 2, "ep": 8}),
        (SUPER, {"tp": 2, "cp": 2, "pp": 2, "vpp": 3, "ep": 16}),
        (GRANITE, {"pp": 2, "recompute": "full", "recompute_num_layers": 3}),
        (KIMI, {"tp": 2, "pp": 4, "ep": 2, "recompute": "full"}),
        ("glm-5.2", {"tp": 2, "cp": 2, "pp": 4, "vpp": 2}),
        (
            V4,
            {
                "pp": 4,
                "vpp": 2,
                "recompute_modules": ["layernorm", "moe_act", "mla_up_proj", "mhc"],
            },
        ),
    ],
)
def test_megatron_starts_the_flags_and_check_reads_them_back(model, options, tmp_path):
    cluster = CLUSTER | {"nodes": 256 if model in (V4, "glm-5.2") else 8}
    if model in (V4, "glm-5.2"):
        options = options | {"ep": 64}
    job = JOB | cluster | {"global_batch_size": 16 * cluster["nodes"]}
    meshwright.simulate(model, **job, **options, output=tmp_path / "plan.json")
    plan = meshwright.load_plan(tmp_path / "plan.json")
    require_accepted(plan.to_dict(), 8 * cluster["nodes"], cluster["device"])
    assert_reads_back(plan, cluster, tmp_path)


@pytest.mark.parametrize(
    ("model", "options", "spoiler", "message"),
    [
        (NANO, {"tp": 2}, "--mamba-num-groups 1", "ngroups must be evenly divisible"),
        (QWEN, {"tp": 2}, "--linear-num-key-heads 1", "must be a multiple"),
        ("glm-5.2", {"pp": 2}, "--pipeline-model-parallel-layout Et*39|t*39mL", "index-share"),
    ],
)
def test_the_judge_meets_the_rules_of_these_blocks(model, options, spoiler, message):
    plan = simulate(model, **options)
    plan["megatron_args"] += spoiler.split()
    with pytest.raises(Refused, match=message):
        require_accepted(plan, 16)


@pytest.mark.run_all
@pytest.mark.parametrize("model", [QWEN, NANO, KIMI, "glm-5.2", V4, "smollm3-3b"])
@pytest.mark.parametrize("release", RELEASES[1:-1])
def test_an_older_release_starts_its_own_flags(model, release):
    plan = simulate(model, pp=2, framework_version=release.rpartition(".")[0])
    require_accepted(plan, 16, release=release)


@pytest.mark.parametrize(
    ("model", "version", "gap"),
    [
        (KIMI, "0.20", "KDA layers"),
        (V4, "0.19", "compressed attention"),
        ("glm-5.2", "0.18", "indexers that layers share"),
        ("deepseek-v3.2", "0.17", "the flags have dense attention"),
    ],
)
def test_a_release_without_a_block_still_predicts_and_says_so(model, version, gap):
    assert gap not in " ".join(simulate(model)["model_gaps"])
    assert gap in " ".join(simulate(model, framework_version=version)["model_gaps"])


def test_sparse_attention_without_kernels_computes_every_score():
    job = {"model": "deepseek-v3.2", "seq_length": 32768}
    dense = simulate(**job, framework_version="0.18")
    assert any("computes every score" in warning for warning in dense["warnings"])
    assert activations(dense) > 5 * activations(simulate(**job))


@pytest.mark.parametrize("model", [V4, "mimo-v2-flash"])
def test_unusual_heads_that_have_a_kernel_are_not_priced_as_unfused(model):
    assert simulate(model)["job"]["flash_attention"]


def test_a_hybrid_layout_is_balanced_and_given_as_a_pattern():
    result = meshwright.layout(model=SUPER, pp=4, vpp=2).to_dict()
    stages, mtp = result["hybrid_layer_pattern"].split("/")
    assert [len(stage) for stage in stages.split("|")] == [
        len(stage["decoder_ids"]) for stage in result["stages"]
    ]
    assert (stages.count("M"), stages.count("E"), stages.count("*"), mtp) == (40, 40, 8, "*E")
    flags = read_flags(simulate(SUPER, pp=4, layout=result["layout"])["megatron_args"])
    assert flags["hybrid_layer_pattern"] == result["hybrid_layer_pattern"]
    assert "pipeline_model_parallel_layout" not in flags


def test_the_first_release_cuts_a_hybrid_into_equal_stages():
    for plan in meshwright.plan(NANO, **JOB, pp=2, framework_version="0.16").plans:
        assert plan.layout == "Et*26|t*26L"


def test_a_fix_restates_the_pattern(command, tmp_path):
    plan = simulate("nemotron-h-56b", tp=2)
    (tmp_path / "run.sh").write_text(shlex.join(["pretrain_hybrid.py", *plan["megatron_args"]]))
    done = command("check", tmp_path / "run.sh", "--device", "h200-sxm", "--nodes", 2, "--json")
    assert json.loads(done.stdout)["fixes"]
    assert "pipeline-model-parallel-layout" not in done.stdout
