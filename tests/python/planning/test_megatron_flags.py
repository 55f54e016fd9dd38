"""megatron-core judges what we print, and `check` reads it back."""

import re
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import meshwright
from megatron_judge import megatron, read_flags, require_accepted
from meshwright import PipelineParallelLayerLayout
from planned_jobs import assert_reads_back, plan_on_a_suitable_cluster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PRESETS = Path(__file__).parents[3] / "presets" / "models"
# The others are slow to plan, or have their turn in test_blocks.py.
BY_DEFAULT = re.compile(
    r"gpt.*|llama-[23].*|mixtral.*|qwen2.*|qwen3-(8b|3.*|235.*)|gemma-2.*|glm-4.5-air"
    r"|deepseek-v(2-lite|3)|smollm3-3b|lfm2.*"
)
MODELS = [
    pytest.param(name, marks=[] if BY_DEFAULT.fullmatch(name) else [pytest.mark.run_all])
    for name in sorted(path.stem for path in PRESETS.glob("*.json"))
]
CLUSTER = {"device": "h200-sxm", "nodes": 2}
SMALL_JOB = {**CLUSTER, "seq_length": 4096, "global_batch_size": 64}


@pytest.mark.parametrize("model", MODELS)
def test_the_best_plan_of_a_built_in_model_is_accepted_and_read_back(model, tmp_path):
    result, cluster = plan_on_a_suitable_cluster(model)
    require_accepted(result.plans[0].to_dict(), 8 * cluster["nodes"], cluster["device"])
    if model == "qwen3.8-flash-next":  # No flag gives its largest blocks, so a smaller model runs.
        assert result.plans[0].model_gaps
    else:
        assert_reads_back(result.plans[0], cluster, tmp_path)


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ("qwen3-8b", {"optimizer": "muon"}, {"optimizer": "muon", "muon_tp_mode": "duplicated"}),
        ("qwen3-8b", {"precision": "fp8", "tp": 2}, {"fp8_format": "hybrid", "bf16": True}),
        (
            "qwen3-8b",
            {"precision": "fp16", "fused_kernels": False},
            {"fp16": True, "no_rope_fusion": True},
        ),
        ("qwen3-8b", {"use_flash_attn": False, "tp": 8}, {"attention_backend": "unfused"}),
        ("qwen3-8b", {"cp": 2, "cp_comm_type": "a2a"}, {"cp_comm_type": "a2a"}),
        (
            "qwen3-8b",
            {"pp": 4, "vpp": 3, "overlap_p2p_communication": False},
            {"no_overlap_p2p_communication": True},
        ),
        (
            "qwen3-8b",
            {"tp": 2, "pp": 2, "etp": 2, "use_tp_pp_dp_mapping": True},
            {"use_tp_pp_dp_mapping": True},
        ),
        (
            "qwen3-8b",
            {"recompute": "full"},
            {"recompute_method": "uniform", "recompute_num_layers": 1},
        ),
        (
            "qwen3-8b",
            {"recompute": "full", "recompute_num_layers": 3},
            {"recompute_method": "block", "recompute_num_layers": 3},
        ),
        (
            "qwen3-8b",
            {"framework": "mindspeed", "optimizer": "muon", "swap_optimizer": True, "cp": 2},
            {
                "swap_optimizer": True,
                "muon_tp_mode": "blockwise",
                "context_parallel_algo": "megatron_cp_algo",
            },
        ),
        (
            "deepseek-v2-lite",
            {
                "ep": 8,
                "dispatcher": "deepep",
                "recompute": "selective",
                "recompute_modules": ["moe_act", "mla_up_proj"],
            },
            {
                "moe_token_dispatcher_type": "flex",
                "recompute_modules": ["moe_act", "mla_up_proj"],
                "moe_layer_freq": "([0]*1+[1]*26)",
            },
        ),
        (
            "deepseek-v2-lite",
            {"ep": 4, "pp": 2, "mtp_num_layers": 1, "pad_experts": True},
            {"mtp_num_layers": 1, "moe_expert_capacity_factor": 1},
        ),
        ("gpt-oss-20b", {"ep": 8}, {"window_size": "127,0", "softmax_type": "learnable"}),
    ],
)
def test_each_option_has_its_flags_and_reads_back(model, options, expected, tmp_path):
    path = tmp_path / "plan.json"
    meshwright.simulate(model, **SMALL_JOB, **options, output=path)
    plan = meshwright.load_plan(path)
    flags = read_flags(plan.megatron_args)
    assert {name: flags.get(name) for name in expected} == expected
    if options.get("framework") != "mindspeed":
        require_accepted(plan.to_dict(), 16, CLUSTER["device"])
    assert_reads_back(plan, CLUSTER, tmp_path)


@pytest.mark.parametrize("order", ["tp-cp-ep-dp-pp", "dp-ep-cp-tp-pp", "pp-cp-dp-tp-ep"])
def test_the_groups_agree_with_megatrons_generator(order):
    ours = meshwright.groups(world_size=48, tp=2, cp=3, pp=2, ep=6, etp=1, rank_order=order).groups
    dense = {"tp": 2, "ep": 1, "dp": 4, "pp": 2, "cp": 3}
    expert = {"tp": 1, "ep": 6, "dp": 4, "pp": 2, "cp": 1}

    def theirs(sizes, axes):
        return megatron().call("inside_megatron.probes:rank_groups", sizes, order, axes)

    for name in ("tp", "cp", "dp", "pp", "dp_cp", "tp_pp", "tp_dp_cp"):
        assert ours[name] == theirs(dense, name.replace("_", "-"))
    assert ours["edp"] == theirs(expert, "dp")
    assert ours["etp_ep_pp"] == theirs(expert, "tp-ep-pp")


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*"EtmL|(),*x02", ")*2", "*3", "\u0663"]), max_size=12).map("".join)
)
@example("E(t)*2*3|L")
@example("E((t|)*2)*0L")
def test_the_parser_agrees_with_megatrons_own(text):
    if re.search(r"\d{3}", text.replace(",", "")):
        return
    try:
        stages = PipelineParallelLayerLayout.parse_str_to_list(text)
        ours = [[layer.name for layer in stage] for stage in stages]
    except ValueError:
        ours = None
    assert ours == megatron().call("inside_megatron.probes:layout_stages", text)
