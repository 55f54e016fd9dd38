"""The real Megatron trains, saves and resumes with our Muon and swap, on CPU ranks."""

import io

import pytest
import torch
import triton

from megatron_judge import megatron
from megatron_on_cpu.worker import RankFailure
from muon_support import error

pytestmark = pytest.mark.skipif(
    triton.__version__.startswith("3.3."),
    reason="with PyTorch 2.7's Triton 3.3, Megatron cannot be imported without a GPU",
)

MODEL = """
    --num-layers 2 --hidden-size 64 --ffn-hidden-size 96 --num-attention-heads 8 --kv-channels 8
    --group-query-attention --num-query-groups 4 --vocab-size 256 --position-embedding-type rope
    --normalization RMSNorm --swiglu --disable-bias-linear --attention-dropout 0 --hidden-dropout 0
    --max-position-embeddings 32 --seq-length 32 --global-batch-size 8 --micro-batch-size 2 --bf16
    --train-iters 4 --lr 0.003 --lr-decay-style linear --weight-decay 0.1
    --optimizer muon --muon-fp32-matmul-prec high
"""
SHARDED = "--use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather"
EXPERTS = "--num-experts 4 --moe-ffn-hidden-size 32 --moe-token-dispatcher-type alltoall"
TP = "--tensor-model-parallel-size 2 --sequence-parallel"
PP = "--pipeline-model-parallel-size 2"
EP = f"{EXPERTS} --expert-model-parallel-size 2"
# In fp32, nearly singular matrices amplify the rounding of two iterations in different forms.
TOLERANCE = 1e-3


def run(ranks, flags, is_ours, save_after=None, model=MODEL):
    arguments = f"{model} {flags}".split()
    saved = megatron().run(ranks, "inside_megatron.muon:train", arguments, is_ours, save_after)
    return [torch.load(io.BytesIO(each)) for each in saved]


def assert_same_state(actual, expected):
    for rule in "muon", "adam":
        torch.testing.assert_close(actual[rule], expected[rule], rtol=0, atol=0)


def assert_same_update(actual, expected, step):
    assert_same_state(actual["after"][step - 1], expected["after"][step - 1])
    for rule in "muon", "adam":
        before = expected["after"][step - 1][rule]
        afters = actual["after"][step][rule], expected["after"][step][rule]
        for start, ours, theirs in zip(before, *afters, strict=True):
            moved = [each["param"] - start["param"] for each in (ours, theirs)]
            assert error(*moved) < TOLERANCE
            for key in theirs.keys() - {"param"}:
                torch.testing.assert_close(ours[key], theirs[key])


def slow(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.run_all)


@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        pytest.param(2, f"{TP} {SHARDED}", id="TP"),
        slow(2, SHARDED, id="DP"),
        slow(2, f"{EP} {SHARDED}", id="EP"),
        slow(2, f"{PP} {SHARDED}", id="PP"),
        slow(2, f"{TP} {EXPERTS} {SHARDED} --muon-nesterov", id="expert TP"),
        slow(2, f"{TP} --muon-split-qkv-per-head --muon-scale-mode shape_scaling", id="by head"),
        slow(2, f"{TP} --muon-tp-mode blockwise --muon-extra-scale-factor 0.5", id="blockwise"),
        slow(2, f"{TP} {SHARDED} --muon-tp-mode layer_sharded --muon-no-split-qkv", id="by layer"),
        slow(8, f"{TP} {PP} {SHARDED}", id="TP, PP and DP"),
        slow(8, f"{TP} {EP} {SHARDED}", id="TP, EP and DP"),
        slow(8, f"{TP} {PP} {EP} --expert-tensor-parallel-size 1 {SHARDED}", id="TP, PP and EP"),
    ],
)
def test_it_takes_over_from_megatrons_muon_and_resumes_bit_for_bit(ranks, flags, tmp_path):
    first, second = (f"{tmp_path}/{name}" for name in ("theirs", "ours"))
    swapped = f"{flags} --swap-optimizer --swap-optimizer-times 3 --swap-optimizer-dir {tmp_path}"
    theirs = run(ranks, f"{flags} --save {first} --save-interval 1", False, save_after=1)
    ours = run(ranks, f"{swapped} --load {first} --save {second} --save-interval 1", True, 2)
    resumed = run(ranks, f"{swapped} --load {second}", True)
    for judge, unbroken, again in zip(theirs, ours, resumed, strict=True):
        assert unbroken["after"][2]["classes"] == {"MegatronMuon", "MegatronAdamW"}
        assert_same_update(unbroken, judge, step=2)
        assert list(again["after"]) == [2, 3, 4]
        for steps, state in again["after"].items():
            assert_same_state(state, unbroken["after"][steps])
        assert again["losses"] == unbroken["losses"][1:]
        assert judge["bytes on the device"][0] > 0
        assert again["staged bytes"] > 0
        assert again["bytes on the device"] == [0, 0, 0]


@pytest.mark.run_all
def test_by_default_it_rounds_about_as_much_as_megatrons_muon(tmp_path):
    """Megatron's then iterates in bf16, and so does ours on a host that multiplies it."""
    exact = run(2, f"{TP} --save {tmp_path} --save-interval 1", False, save_after=1)
    model = MODEL.replace("--muon-fp32-matmul-prec high", "")

    def errors(is_ours):
        rounded = run(2, f"{TP} --load {tmp_path}", is_ours, model=model)
        return [
            error(found["param"] - start["param"], expected["param"] - start["param"])
            for own, judge in zip(rounded, exact, strict=True)
            for start, expected, found in zip(
                *(each["after"][step]["muon"] for each, step in ((judge, 1), (judge, 2), (own, 2))),
                strict=True,
            )
        ]

    assert max(errors(True)) < 1.25 * max(errors(False))


@pytest.mark.run_all
@pytest.mark.parametrize("swap", ["", "--swap-optimizer"])
def test_megatrons_muon_takes_over_from_ours(tmp_path, swap):
    ours = run(2, f"{TP} {swap} --save {tmp_path} --save-interval 1", True, save_after=2)
    theirs = run(2, f"{TP} --load {tmp_path}", False)
    for mine, judge in zip(ours, theirs, strict=True):
        assert judge["after"][3]["classes"] == {"TensorParallelMuon", "AdamW"}
        assert "MegatronMuon" in mine["after"][3]["classes"]
        assert_same_update(mine, judge, step=3)


@pytest.mark.run_all
@pytest.mark.parametrize("precision", ["--bf16", "--fp16 --loss-scale 1024", ""])
def test_plain_adam_is_swapped_too(precision, tmp_path):
    model = MODEL.replace("--bf16", precision).replace("--optimizer muon", SHARDED)
    theirs = run(2, "", False, model=model)
    ours = run(2, f"--swap-optimizer --swap-optimizer-dir {tmp_path}", True, model=model)
    for mine, judge in zip(ours, theirs, strict=True):
        assert mine["after"][1]["classes"] == {"MegatronAdamW"}
        assert mine["losses"] == pytest.approx(judge["losses"], rel=1e-3)
        torch.testing.assert_close(mine["after"][1]["adam"], judge["after"][1]["adam"])
        assert mine["staged bytes"] > 0
        assert not precision or mine["bytes on the device"] == [0] * 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--async-save", "--swap-optimizer excludes --async-save"),
        ("--swap-optimizer-times 0", "swap_times must be a whole number"),
    ],
)
def test_what_swap_cannot_serve_is_refused_by_the_parser(flags, message):
    with pytest.raises(RankFailure, match=message):
        megatron().run(1, "inside_megatron.muon:parse", f"{MODEL} --swap-optimizer {flags}".split())
