"""--framework-version, and plan files that leave defaults out."""

import json
import shlex

import pytest

import meshwright

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLUSTER = {"device": "h100-sxm", "nodes": 2}
JOB = {**CLUSTER, "seq_length": 4096, "global_batch_size": 64}


@pytest.mark.parametrize("spelling", ["0.18", "0.18.2", "v0.18.2", "core_v0.18.0"])
def test_a_version_is_read_as_pip_and_git_write_it(spelling):
    result = meshwright.simulate("gpt2", **JOB, framework_version=spelling)
    assert result.framework_version.startswith("Megatron Core 0.18")


@pytest.mark.parametrize("version", ["0.2", "0.15", "0.180", "0.18.x", "latest"])
def test_an_unknown_version_is_refused_with_the_known_ones(version):
    with pytest.raises(ValueError, match=r"use 0\.16, 0\.17, 0\.18, 0\.19, 0\.20, 0\.21"):
        meshwright.simulate("gpt2", **JOB, framework_version=version)


@pytest.mark.parametrize(
    ("version", "present", "absent"),
    [
        ("0.16", {"dist_muon"}, {"--use-distributed-optimizer", "--overlap-grad-reduce"}),
        ("0.17", {"dist_muon", "--overlap-grad-reduce"}, {"--use-distributed-optimizer"}),
        ("0.18", {"muon", "--use-distributed-optimizer", "--overlap-grad-reduce"}, set()),
    ],
)
def test_sharded_muon_is_said_as_each_release_takes_it(version, present, absent, tmp_path):
    plan = meshwright.plan("qwen3-8b", **JOB, optimizer="muon", framework_version=version).plans[0]
    assert present <= set(plan.megatron_args)
    assert not absent & set(plan.megatron_args)
    script = tmp_path / "train.sh"
    script.write_text(shlex.join(plan.megatron_args))
    checked = meshwright.check(script, **CLUSTER, framework_version=version)
    assert checked.ok
    assert checked.step_seconds == plan.step_seconds
    assert meshwright.check(script, **CLUSTER, framework_version="0.16").ok == (version == "0.16")


def test_what_an_older_release_cannot_say_is_a_gap():
    def plan(version):
        return meshwright.simulate("gpt-oss-20b", **JOB, ep=8, framework_version=version)

    assert plan("0.19").model_gaps == []
    assert plan("0.18").model_gaps == ["No flag gives this model's YaRN rotary scaling."]
    assert not any("yarn" in word for word in plan("0.18").megatron_args)


@pytest.mark.parametrize("version", ["0.18", "0.19"])
def test_two_releases_refuse_the_fused_cross_entropy(version):
    for other, has_caveat in (("0.17", False), ("0.20", True)):
        plan = meshwright.simulate("gpt2", **JOB, fused_cross_entropy=True, framework_version=other)
        assert any("before 2.19" in note for note in plan.launch_notes) == has_caveat
    with pytest.raises(ValueError, match="refuses --cross-entropy-fusion-impl te"):
        meshwright.simulate("gpt2", **JOB, fused_cross_entropy=True, framework_version=version)


def test_a_launch_takes_the_defaults_of_its_release(tmp_path):
    script = tmp_path / "train.sh"
    script.write_text(
        "--seq-length 4096 --micro-batch-size 1 --expert-model-parallel-size 8 --bf16"
    )
    for version, dispatcher, is_grouped in (
        ("0.20", "allgather", False),
        ("0.21", "alltoall", True),
    ):
        result = meshwright.check(
            script, model="qwen3-30b-a3b", **CLUSTER, framework_version=version
        )
        assert result.job.dispatcher == dispatcher
        assert any("one by one" in warning for warning in result.warnings) != is_grouped


def test_muon_is_not_offered_where_an_older_release_raises():
    alone = meshwright.simulate(
        "qwen3-8b", **JOB, tp=8, pp=2, optimizer="muon", framework_version="0.17"
    )
    assert "--overlap-param-gather" not in alone.megatron_args
    with pytest.raises(ValueError, match="parallel experts have biases"):
        meshwright.simulate("gpt-oss-20b", **JOB, ep=8, optimizer="muon", framework_version="0.20")


def test_pytorch_is_one_profile_from_its_first_version_on():
    job = JOB | {"framework": "pytorch", "seq_length": 1024}
    assert meshwright.simulate("qwen3-8b", **job, framework_version="2.10.1").step_seconds > 0
    with pytest.raises(ValueError, match=r"use 2\.9"):
        meshwright.simulate("qwen3-8b", **job, framework_version="2.8")


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "plan.json"
    meshwright.simulate("qwen3-8b", **JOB, tp=2, framework_version="0.18", output=path)
    return path, json.loads(path.read_text())


def test_a_plan_file_keeps_its_version_and_may_omit_what_has_a_default(saved):
    path, file = saved
    whole = meshwright.simulate(plan=path).to_dict()
    assert whole["framework_version"].startswith("Megatron Core 0.18")
    for key in ("cp", "pp", "recompute", "rank_order", "mfu", "environment", "megatron_args"):
        del file[key]
    del file["overlap"]["ep"], file["model"]["dropout"], file["cluster"]["oversubscription"]
    kept = ("seq_length", "global_batch_size", "framework_version")
    file["job"] = {key: file["job"][key] for key in kept}
    path.write_text(json.dumps(file))
    assert meshwright.simulate(plan=path).to_dict() == whole
    assert meshwright.load_plan(path).megatron_args == whole["megatron_args"]


def test_a_misspelt_key_does_not_pass_for_an_omitted_one(saved):
    path, file = saved
    file["job"]["optimiser"] = file["job"].pop("optimizer")
    path.write_text(json.dumps(file))
    with pytest.raises(ValueError, match="did you mean optimizer"):
        meshwright.load_plan(path)
