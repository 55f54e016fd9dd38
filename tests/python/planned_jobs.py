"""A cluster that suits a model, and the checks that every plan for it must pass."""

import shlex
import warnings

import meshwright

SEQUENCE = 1024  # Within every model's positions.


def plan_on_a_suitable_cluster(model, **options):
    parameters = meshwright.simulate(
        model, device="h200-sxm", nodes=1, seq_length=SEQUENCE, global_batch_size=8
    ).model.parameters
    # 18 bytes a parameter should fill at most half of the 8 x 140 GiB of a node.
    nodes = 1
    while 18 * parameters > nodes * 8 * 70 * 2**30:
        nodes *= 2
    cluster = {"device": "h200-sxm", "nodes": nodes}
    result = meshwright.plan(
        model, **cluster, seq_length=SEQUENCE, global_batch_size=64 * nodes, **options
    )
    assert result.plans, result.error
    return result, cluster


def assert_reads_back(plan, cluster, folder, **options):
    script = folder / "launch.sh"
    variables = [f"{name}={value}" for name, value in plan.to_dict()["environment"].items()]
    script.write_text(shlex.join([*variables, "torchrun", "pretrain_gpt.py", *plan.megatron_args]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        checked = meshwright.check(script, **cluster, **options).to_dict()
    assert {str(warning.message) for warning in caught} <= set(plan.launch_notes)
    assert checked["ok"], checked["problems"]
    assert set(checked["ignored_flags"]) <= {"--init-method-std"}
    expected = plan.to_dict()
    for key in (
        "device_order",
        "environment",
        "megatron_args",
        "launch",
        "launch_notes",
        "model_gaps",
        "model_sizes",
    ):
        del expected[key]
    assert {key: checked[key] for key in expected} == expected
