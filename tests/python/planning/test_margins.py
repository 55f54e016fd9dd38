"""Plans keep room for the unexpected, and time is priced at the routing that real runs have."""

import json

import pytest

import meshwright

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MOE = {"device": "h100-sxm", "nodes": 4, "seq_length": 4096, "global_batch_size": 1024}
DEVICE_GIB = 79.6
STRATEGY = (
    *("tp", "cp", "pp", "vpp", "ep", "etp", "layout", "micro_batch", "sequence_parallel"),
    *("recompute", "recompute_modules", "recompute_num_layers"),
    *("cuda_graphs", "delay_wgrad_compute"),
)


def pins_of(plan):
    return {key: getattr(plan, key) for key in STRATEGY} | {
        "overlap_moe_expert_parallel_comm": plan.overlap.ep
    }


def needed_gib(plan):
    return plan.peak_memory_gib + plan.reserve_gib


@pytest.fixture(scope="module")
def tight():
    """The fastest strategy that fits at all, which skew would end."""
    plans = meshwright.plan(
        "qwen3-30b-a3b", **MOE, routing_imbalance=1, memory_headroom_gib=0
    ).plans
    return next(plan for plan in plans if plan.max_routing_imbalance < 1.3)


def test_every_plan_has_room_for_skew_and_three_percent_to_spare():
    for plan in meshwright.plan("qwen3-30b-a3b", **MOE, top=10).plans:
        assert needed_gib(plan) <= 0.97 * DEVICE_GIB
        assert plan.max_routing_imbalance >= 1.3
        skewed = meshwright.simulate("qwen3-30b-a3b", **MOE, **pins_of(plan), routing_imbalance=1.3)
        assert skewed.fits


def test_the_most_imbalance_is_where_the_fit_ends(tight):
    def fits_at(imbalance):
        pins = pins_of(tight)
        return meshwright.simulate("qwen3-30b-a3b", **MOE, **pins, routing_imbalance=imbalance).fits

    assert fits_at(tight.max_routing_imbalance)
    assert not fits_at(tight.max_routing_imbalance + 0.002)


def test_the_most_imbalance_at_the_extremes():
    assert meshwright.simulate("llama-3-8b", **MOE).max_routing_imbalance is None
    assert meshwright.simulate("qwen3-235b-a22b", **MOE, ep=8).max_routing_imbalance == 0
    assert meshwright.simulate("qwen3-30b-a3b", **MOE, pp=16).max_routing_imbalance == 128


def test_time_is_realistic_and_memory_balanced():
    def simulated(**options):
        return meshwright.simulate("qwen3-30b-a3b", **MOE, ep=8, pp=2, **options)

    usual, balanced, skewed = (simulated(routing_imbalance=x) for x in (None, 1, 1.35))
    assert balanced.step_seconds < usual.step_seconds == skewed.step_seconds
    assert usual.peak_memory_gib == pytest.approx(balanced.peak_memory_gib, rel=1e-12)
    assert skewed.peak_memory_gib > usual.peak_memory_gib + 1
    forced = simulated(force_load_balancing=True)
    assert forced.step_seconds == balanced.step_seconds
    assert "--moe-router-force-load-balancing" in forced.megatron_args
    padded = simulated(pad_experts=True)
    assert padded.step_seconds == simulated(pad_experts=True, routing_imbalance=1).step_seconds


def test_the_usual_imbalance_grows_with_the_ranks_that_could_be_the_busiest():
    def seconds(imbalance):
        job = MOE | {"nodes": 8, "ep": 64, "routing_imbalance": imbalance}
        return meshwright.simulate("qwen3-30b-a3b", **job).step_seconds

    assert seconds(1.42) < seconds(None) < seconds(1.5)


def test_a_stated_headroom_replaces_the_usual_one():
    job = {**MOE, "nodes": 1, "global_batch_size": 64, "tp": 1, "pp": 1, "recompute": "none"}
    job["seq_length"] = 2048
    needed = needed_gib(meshwright.simulate("qwen2.5-7b", **job))
    assert meshwright.plan(
        "qwen2.5-7b", **job, memory_headroom_gib=DEVICE_GIB - needed - 0.01
    ).plans
    assert not meshwright.plan(
        "qwen2.5-7b", **job, cp=1, memory_headroom_gib=DEVICE_GIB - needed + 0.01
    ).plans


def test_a_strategy_without_room_is_not_offered_and_the_answer_says_how_to_have_it(tight):
    result = meshwright.plan("qwen3-30b-a3b", **MOE, **pins_of(tight))
    assert result.plans == []
    assert "nothing fits with room to spare" in result.error.message
    assert "--routing-imbalance 1" in result.error.fix
    assert result.shortfall.over_gib > 0


def test_simulate_and_check_warn_beside_the_verdict(command, tight, tmp_path):
    script = tmp_path / "train.sh"
    script.write_text(" ".join(f"'{word}'" for word in tight.megatron_args))
    check = ("check", script, "--device", "h100-sxm", "--nodes", 4)
    plan = tmp_path / "plan.json"
    meshwright.simulate("qwen3-30b-a3b", **MOE, **pins_of(tight), output=plan)
    for arguments in (check, ("simulate", "--plan", plan)):
        done = command(*arguments)
        assert done.returncode == 0
        assert "nearly balanced" in " ".join(done.stdout.splitlines()[:4])
        assert "nearly balanced" in str(
            json.loads(command(*arguments, "--json").stdout)["warnings"]
        )
    assert "nearly balanced" not in command(*check, "--routing-imbalance", 1).stdout
