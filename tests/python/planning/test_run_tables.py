"""What a row of a run table may leave out, or say in another way."""

import json

import pytest

import meshwright

SHAPE = {
    "layers": 14,
    "hidden": 2048,
    "ffn": 8192,
    "heads": 16,
    "vocab": 32000,
    "gated_mlp": True,
    "tied_embeddings": False,
}
ROW = {
    "model": SHAPE,
    "hardware": {"device": "h100-sxm"},
    "world": 8,
    "pp": 4,
    "seq": 4096,
    "micro_batch": 1,
    "global_batch": 64,
}


MOE = {"model": SHAPE | {"experts": 8, "top_k": 2, "expert_ffn": 2048}, "ep": 2}


@pytest.fixture
def predict(tmp_path):
    def run(fields):
        table = tmp_path / "runs.jsonl"
        table.write_text(json.dumps(ROW | fields))
        predicted = meshwright.validate([table]).runs[0]
        return predicted.step_seconds, predicted.peak_memory_gib

    return run


@pytest.mark.parametrize(
    ("common", "short", "full"),
    [
        ({}, {}, {"model": SHAPE | {"name": "small", "kv_heads": 16, "head_dim": 128}}),
        ({}, {}, {"fused_rmsnorm": True}),
        ({}, {}, {"trainer": "megatron-0.21"}),
        ({}, {"flash_attention": False}, {"flash_attention": False, "dropout": False}),
        ({"trainer": "early-megatron"}, {}, {"dropout": True}),
        ({"trainer": "plain-pytorch"}, {}, {"grad_dtype": "bf16", "overlap": {"dp": False}}),
        (MOE, {"moe_routing": "dropless"}, {"moe_routing": "Dropless, unpadded"}),
        (MOE, {"moe_routing": "capacity 1.0"}, {"moe_routing": "capacity 1.0, not padded"}),
        (MOE, {"moe_routing": "forced balance"}, {"moe_routing": "dropless, forced balance"}),
        ({"trainer": "plain-pytorch"}, {}, {"embedding_and_loss_count_as_layers": True}),
        ({"trainer": "early-megatron", "model": "llama-3-8b"}, {}, {"dropout": True}),
        ({"cp": 2}, {"cp_comm": "all_gather"}, {"cp_comm": "allgather"}),
        ({}, {"decoder_last_pipeline_num_layers": 2}, {"layout": "Et*4|t*4|t*4|ttL"}),
        ({"layout": "Et*4|t*4|t*4|ttmL"}, {}, {"model": SHAPE | {"mtp_layers": 1}}),
        (
            {"trainer": "plain-pytorch", "model": SHAPE | {"layers": 16}},
            {},
            {"layout": "Et*4|t*5|t*4|t*3L"},
        ),
    ],
)
def test_two_ways_to_say_a_job_predict_the_same(predict, common, short, full):
    assert predict(common | short) == predict(common | full)


def test_a_mistyped_field_is_named(predict):
    with pytest.warns(UserWarning, match="did you mean sequence_parallel"):
        predict({"sequence_paralel": True})
    with pytest.warns(UserWarning, match="did you mean p2p"):
        predict({"overlap": {"p2pp": True}})
    with pytest.warns(UserWarning, match="droples.* of moe_routing is not read"):
        predict({"moe_routing": "droples"})


@pytest.mark.parametrize(
    ("common", "one", "other"),
    [
        ({}, {}, {"trainer": "plain-pytorch"}),
        ({}, {}, {"fused_rmsnorm": False}),
        ({}, {"model": SHAPE | {"gpt_blocks": True}}, {}),  # No rotary pass.
        (MOE, {"moe_routing": "capacity 1.0"}, {"moe_routing": "capacity 1.0, padded"}),
        (MOE, {"moe_routing": "forced balance"}, {"moe_routing": "dropless"}),
    ],
)
def test_what_a_row_does_say_counts(predict, common, one, other):
    assert predict(common | one)[0] < predict(common | other)[0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"trainer": "plain-torch"}, "plain-pytorch"),
        ({"trainer": "plain-pytorch", "framework": "mindspeed"}, "leave out one"),
        ({"moe_routing": "dropless, padded"}, "say one of the two"),
    ],
)
def test_what_cannot_be_understood_is_refused(predict, fields, message):
    with pytest.raises(ValueError, match=message):
        predict(fields)
