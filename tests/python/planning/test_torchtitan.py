"""The recipes that are written for torchtitan, as torchtitan itself reads them."""

import functools
import warnings

import pytest

import meshwright
from torchtitan_judge import judge

JOB = {"device": "h100-sxm", "nodes": 8, "seq_length": 4096, "global_batch_size": 256}
SMALL = {
    "model_type": "llama",
    "num_hidden_layers": 4,
    "hidden_size": 256,
    "intermediate_size": 640,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "vocab_size": 1000,
    "rms_norm_eps": 1e-5,
}
SMALL_MOE = SMALL | {
    "model_type": "qwen3_moe",
    "head_dim": 64,
    "num_experts": 8,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
    "norm_topk_prob": True,
    "rms_norm_eps": 1e-6,
}
BLACKWELL = {"device": "b200-sxm"}
NO_MTP = {"mtp_num_layers": 0}

# The model, the options, and a class that the built model must then hold.
BOTH = {
    "fsdp": ("llama-3.1-8b", {"recompute": "selective"}, "Llama3Model"),
    "hsdp-tp": ("qwen3-8b", {"tp": 2, "dp_shard_size": 8, "recompute": "full"}, "Qwen3Model"),
    "replicas": ("qwen3-8b", {"dp_sharding": "none", "micro_batch_size": 2}, "Qwen3Model"),
    "cp": ("llama-3.1-8b", {"cp": 4, "dp_shard_size": 16}, "Llama3Model"),
    "1f1b": ("llama-3.1-8b", {"pp": 4, "vpp": 1}, "Llama3Model"),
    "interleaved": ("llama-3.1-8b", {"pp": 4, "vpp": 2}, "Llama3Model"),
    "zb1p": ("llama-3.1-8b", {"pp": 4, "vpp": 2, "schedule": "zb1p"}, "Llama3Model"),
    "zbv": ("llama-3.1-8b", {"pp": 4, "schedule": "zbv"}, "Llama3Model"),
    "dualpipev": ("llama-3.1-8b", {"pp": 4, "schedule": "dualpipev"}, "Llama3Model"),
    "ep": ("qwen3-30b-a3b", {"ep": 8, "tp": 2, "force_load_balancing": True}, "MoE"),
    "gpt-oss": ("gpt-oss-20b", {"ep": 8, "cp": 2}, "GptOssModel"),
    "mla": ("deepseek-v2-lite", {"ep": 8, "cp": 2, "loss_chunks": 1}, "DeepSeekV3Model"),
    "offload": ("llama-3.1-8b", {"parameter_cpu_offload": True}, "Llama3Model"),
    "lora": ("llama-3.1-8b", {"lora_rank": 16}, "Llama3Model"),
    "async-tp": ("qwen3-8b", {"tp": 8, "tp_comm_overlap": True, "compile": True}, "Qwen3Model"),
}
CASES = {
    "0.4": BOTH
    | {
        "Llama 70B on 64 H100s": (
            "llama-3.1-70b",
            {"searched": True, "seq_length": 8192, "global_batch_size": 128},
            "Llama3Model",
        ),
        "ulysses": (SMALL, {"cp": 2, "cp_comm_type": "a2a"}, "UlyssesVarlenInnerAttention"),
        "mla-ulysses": (
            "deepseek-v2-lite",
            {"cp": 2, "ep": 8, "cp_comm_type": "a2a"},
            "UlyssesMLAAttention",
        ),
        "resized-tied": (SMALL | {"tie_word_embeddings": True}, {}, "Llama3Model"),
        "resized-moe": (SMALL_MOE, {"ep": 4, "grad_reduce_in_bf16": True}, "MoE"),
        "other-rope": ("llama-3-8b", {"optimizer_state_dtype": "bf16"}, "Llama3Model"),
        "hybrid": ("qwen3.5-27b", NO_MTP | {"tp": 2, "pp": 2, "vpp": 1}, "GDN"),
        "hybrid-lora": ("qwen3.5-35b-a3b", NO_MTP | {"ep": 8, "lora_rank": 8}, "MoE"),
        "mxfp8": (SMALL, BLACKWELL | {"precision": "mxfp8"}, "Llama3Model"),
    },
    "0.3": BOTH
    | {
        "float8": ("llama-3.1-8b", {"precision": "fp8", "compile": True}, "Float8Linear"),
        "float8-moe": ("qwen3-30b-a3b", {"precision": "fp8", "ep": 8}, "Float8Linear"),
    },
}
SCHEDULES = {
    "1f1b": "Schedule1F1B",
    "interleaved": "ScheduleInterleaved1F1B",
    "zb1p": "ScheduleInterleavedZeroBubble",
    "zbv": "ScheduleZBVZeroBubble",
    "dualpipev": "ScheduleDualPipeV",
}
RECOMPUTE = {"none": "NoneType", "full": "Full", "selective": ("Default", "Selective")}


def best_plan(model, options):
    path = options["write_launch"] / "plan.json"
    meshwright.plan(model, **options, top=1, output=path)
    return path


def written(folder, model, **options):
    folder.mkdir()
    if isinstance(model, dict):
        (folder / "config.json").write_text(repr(model).replace("'", '"'))
        model = folder / "config.json"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = JOB | {"framework": "torchtitan", "write_launch": folder} | options
        if options.pop("searched", False):
            return meshwright.simulate(plan=best_plan(model, options), write_launch=folder)
        return meshwright.simulate(model, **options)


def launch_of(folder, result):
    size = result.tp * result.cp * result.pp * result.dp
    return {"folder": str(folder), "arguments": result.launch.arguments, "world_size": size}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """One process judges all the cases of a release."""

    @functools.cache
    def of(release):
        root, results, launches = tmp_path_factory.mktemp("recipes"), {}, []
        for case, (model, options, _) in CASES[release].items():
            results[case] = written(root / case, model, framework_version=release, **options)
            launches.append(launch_of(root / case, results[case]))
        return dict(
            zip(results, zip(results.values(), judge(release, launches), strict=True), strict=True)
        )

    return of


def assert_is_the_plan(plan, theirs):
    assert "refused" not in theirs, theirs["refused"]
    mesh, batch = theirs["mesh"], theirs["batch"]
    assert [mesh[axis] for axis in ("tp", "cp", "pp", "ep")] == [plan.tp, plan.cp, plan.pp, plan.ep]
    assert mesh["dp_replicate"] * mesh["dp_shard"] == plan.dp
    shards = 1 if plan.dp_sharding == "none" else plan.dp_shard_size or plan.dp * plan.cp
    assert mesh["dp_shard"] * mesh["cp"] == shards
    assert theirs["reshard"] == ("always" if plan.reshard_after_forward else "never")
    assert theirs["recompute"].startswith(RECOMPUTE[plan.recompute])
    assert (batch["seq_length"], batch["global"]) == (
        plan.job.seq_length,
        plan.job.global_batch_size,
    )
    assert batch["micro"] == plan.micro_batch
    assert batch["local"] == (batch["global"] / plan.dp if plan.pp > 1 else plan.micro_batch)
    if plan.pp > 1:
        assert theirs["schedule"] == SCHEDULES[plan.schedule]
        layers = sum(name.startswith("layers") for stage in theirs["stages"] for name in stage)
        ours = meshwright.layout(plan.layout, pp=plan.pp, num_layers=layers).stages
        expected = [[f"layers.{index}" for index in stage.decoder_ids] for stage in ours]
        expected[0].insert(0, "tok_embeddings")
        expected[-1] += ["norm", "lm_head"]
        assert theirs["stages"] == expected


@pytest.mark.parametrize(
    ("release", "case"),
    [
        pytest.param(release, case, marks=[pytest.mark.run_all] * (release != "0.4"))
        for release, cases in CASES.items()
        for case in cases
    ],
)
def test_torchtitan_builds_the_planned_job(verdicts, release, case):
    plan, theirs = verdicts(release)[case]
    assert_is_the_plan(plan, theirs)
    assert CASES[release][case][2] in theirs["modules"]
    adapters = theirs["trained"] if plan.job.lora_rank else 0
    assert theirs["parameters"] - adapters == plan.model.parameters
    assert (0 < adapters < plan.model.parameters / 50) == (plan.job.lora_rank > 0)


@pytest.mark.run_all
def test_the_best_plans_of_large_models_are_accepted(tmp_path):
    models = {
        "qwen3.5-397b-a17b": {"nodes": 64, "global_batch_size": 512} | NO_MTP,
        "llama-3.1-405b": {"nodes": 64, "global_batch_size": 1024},
        "qwen3-32b": {},
        "qwen3-235b-a22b": {"nodes": 32},
        "gpt-oss-120b": {"nodes": 16},
        "deepseek-v3": {"nodes": 128, "global_batch_size": 2048} | NO_MTP,
    }
    results = [
        meshwright.plan(name, **JOB | more, framework="torchtitan", write_launch=tmp_path / name)
        for name, more in models.items()
    ]
    launches = [launch_of(tmp_path / n, r.plans[0]) for n, r in zip(models, results, strict=True)]
    for result, theirs in zip(results, judge("0.4", launches), strict=True):
        assert_is_the_plan(result.plans[0], theirs)
        # torchtitan holds the routers' balancing biases as buffers.
        biases = 58 * 256 if result.model.name == "deepseek-v3" else 0
        assert theirs["parameters"] + biases == result.model.parameters
        assert result.plans[0].model_gaps == []


def test_a_frozen_base_is_stored_in_fp32(tmp_path):
    plan = written(tmp_path / "launch", "llama-3.1-405b", lora_rank=8, nodes=1)
    assert plan.memory_by_rank[0].weights_gib * 2**30 > 4 * plan.model.parameters / 8


def test_a_model_that_torchtitan_lacks_is_said_first(tmp_path):
    result = written(tmp_path / "launch", "gemma-2-9b")
    assert "stops where you must build it" in result.model_gaps[0]
    assert "raise NotImplementedError" in result.launch.files["recipe.py"]
    gaps = written(tmp_path / "lite", "deepseek-v2-lite").model_gaps
    assert gaps == ["torchtitan's 16B scores experts by sigmoid, not by softmax."]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("llama-3.1-8b", {"precision": "fp8"}, "no float8.*--framework-version 0.3"),
        ("llama-3.1-8b", {"cp": 2, "cp_comm_type": "p2p"}, "allgather, a2a"),
        ("llama-3.1-8b", {"cp": 4, "tp": 4, "cp_comm_type": "a2a"}, "key-value heads"),
        ("qwen3-30b-a3b", {"tp": 4, "ep": 2, "etp": 1}, "EP must be at least its TP"),
        ("qwen3-8b", {"cp": 2, "dp_sharding": "none"}, "use --dp-sharding parameters"),
        ("qwen3-30b-a3b", {"lora_rank": 4}, "a rank that 8 divides"),
        ("qwen3-8b", {"seq_length": 4100}, "use --loss-chunks 4"),
        ("qwen3-8b", {"mtp_num_layers": 1}, "--mtp-num-layers 0"),
        ("qwen3.5-27b", NO_MTP | {"cp": 2}, "use --cp 1"),
        (SMALL | {"tie_word_embeddings": True}, {"pp": 2}, "tied embeddings"),
        (
            "llama-3.1-8b",
            {"pp": 4, "schedule": "zbv", "compile": True, "framework_version": "0.3"},
            "compiled",
        ),
    ],
)
def test_what_torchtitan_refuses_is_refused(tmp_path, model, options, message):
    with pytest.raises(ValueError, match=message):
        written(tmp_path / "launch", model, **options)
