"""Days and cost: --tokens, `size`, and a part of the cluster that is faster."""

import json
import re
from pathlib import Path

import pytest

import meshwright

ROOT = Path(__file__).resolve().parents[3]
MODEL = "llama-3.1-8b"
JOB = {"device": "h100-sxm", "seq_length": 8192, "global_batch_size": 128}
WORDS = [MODEL, "--device", "h100-sxm", "--seq-length", "8k", "--global-batch-size", "128"]
GIB = 2**30

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def simulate(**options):
    return meshwright.simulate(MODEL, **JOB | {"nodes": 2, "tp": 2} | options)


def test_without_failures_a_run_is_its_steps():
    result = simulate(tokens="2t", failures_per_1000_device_days=0, price_per_device_hour=2.5)
    run = result.training
    assert run.steps == 1_907_349
    assert run.days == pytest.approx(run.steps * result.step_seconds / 86400)
    assert (run.goodput, run.failures) == (1, 0)
    assert run.device_hours == pytest.approx(run.days * 24 * 16)
    assert run.cost == pytest.approx(2.5 * run.device_hours)


def test_failures_and_saves_cost_what_young_estimated():
    run = simulate(tokens="2t").training
    between = 86400 * 1000 / (0.47 * 16)
    assert run.checkpoint_interval_seconds == pytest.approx(
        (2 * run.checkpoint_seconds * between) ** 0.5, rel=0.02
    )
    interval = run.checkpoint_interval_seconds
    lost = run.checkpoint_seconds / interval + (interval / 2 + run.restart_seconds) / between
    assert 1 - run.goodput == pytest.approx(lost, rel=0.02)
    assert run.days_range[0] < run.days < run.days_range[1]
    assert run.cost is None


def test_a_checkpoint_holds_what_is_trained():
    result = simulate(tokens="1b")
    run = result.training
    assert run.checkpoint_gib == pytest.approx(14 * result.model.parameters / GIB)
    assert run.checkpoint_seconds == pytest.approx(run.checkpoint_gib * GIB / 2e9)
    assert run.restart_seconds == pytest.approx(600 + run.checkpoint_seconds)
    adapters = 32 * 16 * (4096 + 6144 + 2 * 4096 + 4096 + 28672 + 14336 + 4096)
    lora = simulate(tokens="1b", lora_rank=16, framework="transformers", tp=1, recompute="full")
    assert lora.training.checkpoint_gib == pytest.approx(14 * adapters / GIB)
    given = simulate(tokens="1b", checkpoint_seconds=3, restart_seconds=40).training
    assert (given.checkpoint_seconds, given.restart_seconds) == (3, 40)


@pytest.mark.parametrize("tokens", ["1.5t", "1.5T", "1500b", "1_500_000m", "1.5e12", 1.5e12])
def test_tokens_are_in_powers_of_ten(tokens):
    assert simulate(tokens=tokens).training.tokens == 1_500_000_000_000


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"tokens": "0"}, "positive count"),
        ({"tokens": "2,000"}, "no commas"),
        ({"tokens": "1.5"}, "like 2t"),
        ({"tokens": "t"}, "like 2t"),
        ({"tokens": "5000t"}, "--tokens must be from"),
        ({"price_per_device_hour": 2}, "add --tokens"),
        ({"tokens": "1t", "price_per_device_hour": -1}, "--price-per-device-hour must be"),
        ({"tokens": "1t", "failures_per_1000_device_days": -1}, "device-days must be"),
        (
            {"tokens": "1t", "failures_per_1000_device_days": 1000, "checkpoint_seconds": 86400}
            | {"restart_seconds": 86400},
            "never end",
        ),
    ],
)
def test_bad_budgets_are_refused(options, phrase):
    with pytest.raises(ValueError, match=phrase):
        simulate(**options)


def test_every_plan_has_its_run_and_a_file_keeps_it(tmp_path):
    saved, page = tmp_path / "plan.json", tmp_path / "plan.html"
    result = meshwright.plan(MODEL, **JOB, nodes=2, tokens="3t", output=saved, report=page)
    assert all(plan.training.tokens == 3 * 10**12 for plan in result.plans)
    assert result.fewer_nodes is None
    assert meshwright.load_plan(saved) == result.plans[0]
    assert meshwright.simulate(plan=saved, tokens="3t").training == result.plans[0].training
    assert "3.00T tokens take" in page.read_text()
    assert "training" not in simulate().to_dict()


def test_check_prices_the_script_and_the_best_plan(command):
    words = ["check", ROOT / "examples/pretrain.sh", "--device", "h100-sxm", "--tokens", "100b"]
    result = json.loads(command(*words, "--json").stdout)
    assert result["best_plan"]["training"]["days"] < result["training"]["days"]
    assert "100.0B tokens take" in command(*words).stdout


def test_size_chooses_the_cheapest_that_meets_the_deadline():
    result = meshwright.size(MODEL, **JOB, tokens="300b", days=10, price_per_device_hour=2)
    days = [option.training.days for option in result.options]
    assert len(days) >= 5
    assert days == sorted(days, reverse=True)
    assert days[0] > 10
    assert all(option.fits and option.devices == 8 * option.nodes for option in result.options)
    in_time = [option for option in result.options if option.training.days <= 10]
    assert result.chosen == min(in_time, key=lambda option: option.training.cost)
    for option in result.options[::2]:
        best = meshwright.plan(MODEL, **JOB, nodes=option.nodes, top=1).plans[0]
        assert option.step_seconds == pytest.approx(best.step_seconds, rel=0.02)


def test_size_says_when_no_size_will_do(command):
    late = command("size", *WORDS, "--tokens", "15t", "--days", "5", "--max-nodes", "4", "--json")
    result = json.loads(late.stdout)
    assert (late.returncode, result["chosen"]) == (1, None)
    assert result["options"][-1]["nodes"] == 4
    assert "raise --max-nodes" in result["error"]["fix"]
    none = command("size", "llama-3.1-405b", *WORDS[1:], "--tokens", "1t", "--max-nodes", "2")
    assert none.returncode == 1
    assert "cannot be run" in none.stdout


def test_size_tries_awkward_counts_below_its_limit():
    """Four nodes miss this deadline, and five meet it with five pipeline stages."""
    on_four, on_five = (
        meshwright.plan(MODEL, **JOB, nodes=nodes, tokens="1t", top=1).plans[0].training.days
        for nodes in (4, 5)
    )
    days = (on_four + on_five) / 2
    for most in (5, 7):
        chosen = meshwright.size(MODEL, **JOB, tokens="1t", days=days, max_nodes=most).chosen
        assert chosen.nodes > 4
        assert chosen.training.days <= days


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("--tp 3", "TP must divide the attention heads"),
        ("--tp 16 --ep 2", "experts"),
        ("--nodes 4", "--max-nodes"),
        ("--devices 32", "--max-nodes"),
        (
            "--failures-per-1000-device-days 1000 --restart-seconds 86400 "
            "--checkpoint-seconds 86400",
            "never end",
        ),
    ],
)
def test_size_names_what_is_wrong_with_its_input(command, words, phrase):
    done = command("size", *WORDS, "--tokens", "1t", *words.split())
    assert done.returncode == 2
    assert phrase in done.stderr


def test_a_short_run_is_told_in_minutes_and_may_need_less_than_a_node(command):
    done = command("size", *WORDS, "--tokens", "100m", "--days", "1", "--max-nodes", "1")
    text = " ".join(done.stdout.split())
    assert re.match(r"Cheapest within 1 day: .* tokens take \d+ min \(likely \d+ min to", text)
    assert "Only whole nodes are tried" in text


@pytest.mark.parametrize("days", [None, 40, 1])
def test_the_report_of_size_has_a_row_and_a_dot_for_each_size(tmp_path, days):
    page = tmp_path / "size.html"
    result = meshwright.size(
        MODEL, **JOB, tokens="1t", days=days, max_nodes=4, price_per_device_hour=2, report=page
    )
    card = page.read_text().split("Days against cost", 1)[1]
    assert len(re.findall(r'<g class="point" aria-current', card)) == len(result.options)
    for option in result.options:
        marked = "true" if option == result.chosen else "false"
        row = f'<tr aria-current="{marked}"><td>\\*?</td><td>{option.nodes}</td>'
        assert re.search(f"{row}.*?<td>{option.training.cost:,.0f}</td>", card)
    assert ("--tensor-model-parallel-size" in card) == (result.chosen is not None)


def test_plan_finds_the_fastest_part_of_the_cluster(command):
    """The batch has no factor of 5, but 20 nodes still beat 16, with five pipeline stages."""
    job = JOB | {"global_batch_size": 1024, "tokens": "1t", "top": 1}
    result = meshwright.plan(MODEL, **job, nodes=23)
    plans = {nodes: meshwright.plan(MODEL, **job, nodes=nodes).plans[0] for nodes in range(16, 23)}
    fastest = min(plans, key=lambda nodes: plans[nodes].step_seconds)
    assert result.fewer_nodes.nodes == fastest == 20
    assert result.fewer_nodes.step_seconds < result.plans[0].step_seconds
    assert result.fewer_nodes.training == plans[fastest].training
    text = command("plan", *WORDS[:-1], "1024", "--nodes", "23").stdout
    assert "(--nodes 20)" in " ".join(text.split())


def test_a_cluster_that_suits_no_split_is_offered_its_fastest_part():
    result = meshwright.plan(MODEL, **JOB, nodes=37)
    assert result.plans == []
    assert result.fewer_nodes.nodes == 32
    assert result.error.fix.startswith("use --nodes 32")
