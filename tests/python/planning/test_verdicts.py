"""When `check` says yes, no or "cannot tell", and what it advises in each trainer's dialect."""

import json

import pytest

EXIT_STATUS = {"ok": 0, "does_not_fit": 1, "refused": 1, "cannot_tell": 3}
SIZES = (
    "--num-layers 24 --hidden-size 2048 --num-attention-heads 16 --position-embedding-type rope "
    "--max-position-embeddings 4096"
)
BATCH = "--seq-length 4096 --micro-batch-size 1 --global-batch-size 32 --bf16 --use-flash-attn"
SMALL = f"{SIZES} --vocab-size 32000 {BATCH}"
EXPERTS = (
    f"{SMALL} --num-experts 8 --moe-ffn-hidden-size 512 --moe-grouped-gemm --disable-bias-linear "
    "--moe-aux-loss-coeff 0.01"
)
FULL_RECOMPUTE = "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1"


@pytest.fixture
def check(command):
    def run(script, *options, device="h100-sxm", size=("--devices", 2)):
        finished = command(
            "check", "-", "--device", device, *size, *options, "--json", input=script
        )
        result = json.loads(finished.stdout)
        assert finished.returncode == (2 if "error" in result else EXIT_STATUS[result["verdict"]])
        assert "error" in result or result["ok"] == (result["verdict"] == "ok")
        return result

    return run


def doubts(result):
    return [entry["name"] for entry in result["unmodelled"]]


def all_edits(result):
    edits = [fix["edits"] for fix in result["fixes"]] + [result["edits_for_best_plan"]]
    return [edit for edit in edits if edit]


@pytest.mark.parametrize(
    ("flags", "verdict"),
    [
        ("--swap-attention", "ok"),
        ("--swap-attention --micro-batch-size 16", "cannot_tell"),
        ("--swap-attention --hidden-size 8192", "does_not_fit"),
        ("--fp32-residual-connection", "ok"),
        ("--fp32-residual-connection --micro-batch-size 4", "cannot_tell"),
        ("--fp32-residual-connection --micro-batch-size 16", "does_not_fit"),
        ("--fp32-residual-connection --context-parallel-size 3", "refused"),
        ("--spec my.mamba stack_spec", "cannot_tell"),
        ("--tp-2d --context-parallel-size 3", "cannot_tell"),
        ("--my-expert-offload", "cannot_tell"),
        ("--my-colour blue", "ok"),
        ("$MOE_ARGS", "cannot_tell"),
    ],
)
def test_only_what_could_change_the_verdict_stops_it(check, flags, verdict):
    result = check(f"{SMALL} {flags}", device="ascend-910b")
    assert result["verdict"] == verdict
    name = flags.split()[0].replace("$MOE_ARGS", "${MOE_ARGS}")
    assert doubts(result) == [name] * (verdict == "cannot_tell")
    assert (verdict == "cannot_tell") != (name in " ".join(result["warnings"]))


def test_the_doubt_comes_first_in_the_text_and_the_page(command, tmp_path):
    page = tmp_path / "page.html"
    options = "--device", "h100-sxm", "--devices", 1, "--report", page
    finished = command("check", "-", *options, input=f"python pretrain_mamba.py {SMALL}")
    assert finished.returncode == 3
    assert finished.stdout.startswith("Cannot tell: pretrain_mamba.py could change the verdict.")
    assert "Cannot tell" in page.read_text()


@pytest.mark.parametrize(
    ("tokenizer", "vocab"),
    [
        ("Qwen/Qwen3-8B", 151936),
        ("/models/Meta-Llama-3.1-8B/tokenizer.model", 128256),
        ("/models/llama2_13b_hf", 32000),
        ("/llama-2/runs/own/tokenizer.model", 131072),
    ],
)
def test_the_vocabulary_comes_from_the_tokenizers_name_or_is_a_usual_one(check, tokenizer, vocab):
    result = check(f"{SIZES} {BATCH} --tokenizer-model {tokenizer}")
    stated = check(f"{SIZES} {BATCH} --vocab-size {vocab}")
    assert (result["verdict"], result["peak_memory_gib"]) == ("ok", stated["peak_memory_gib"])
    assert "vocab-size=N" in " ".join(result["assumptions"])


def test_the_vocabulary_is_asked_for_only_where_the_verdict_hangs_on_it(check):
    script = f"{SIZES} {BATCH} {FULL_RECOMPUTE} --micro-batch-size 16"
    message = check(script)["error"]["message"]
    most = int(message.split()[-2].replace(",", ""))
    assert check(script, "--set", f"vocab-size={most}")["verdict"] == "ok"
    assert check(script, "--set", f"vocab-size={most + 1000}")["verdict"] == "does_not_fit"
    assert check(f"{script} --context-parallel-size 3")["verdict"] == "refused"
    assert check(f"{script} --hidden-size 8192")["verdict"] == "does_not_fit"


def test_a_bias_does_not_decide_which_kernels_are_fused(check):
    script = f"{SMALL} --position-embedding-type learned_absolute --no-gradient-accumulation-fusion"
    biased, plain = check(script), check(f"{script} --disable-bias-linear")
    assert plain["memory_by_rank"][0]["logits_gib"] == biased["memory_by_rank"][0]["logits_gib"]
    assert plain["job"]["fused_kernels"]


@pytest.mark.parametrize(
    ("flags", "same_as"),
    [
        ("--moe-layer-freq -1 --first-k-dense-replace -1", ""),
        ("--recompute-granularity full --recompute-method block --recompute-num-layers 0", ""),
        ("--global-batch-size 33 --decrease-batch-size-if-needed", ""),
        ("--seq-length 576 --decoder-seq-length 4096", ""),
        ("--vocab-size -1 --padded-vocab-size 32000", ""),
    ],
)
def test_other_ways_to_say_the_same_job(check, flags, same_as):
    result, plain = check(f"{EXPERTS} {flags}"), check(f"{EXPERTS} {same_as}")
    assert (result["verdict"], result["step_seconds"]) == ("ok", plain["step_seconds"])


def test_the_old_recompute_flag_is_full_recompute_unless_a_new_release_is_named(check):
    script = f"{SMALL} --checkpoint-activations"
    assert (check(script)["verdict"], check(script)["recompute"]) == ("ok", "full")
    result = check(script, "--framework-version", "0.21")
    assert result["verdict"] == "refused"
    edits = result["fixes"][0]["edits"]
    assert (" ".join(edits["set"]), edits["drop"]) == (FULL_RECOMPUTE, ["--checkpoint-activations"])


@pytest.mark.parametrize(
    ("value", "flags", "device", "verdict"),
    [
        (8, "--tensor-model-parallel-size 2", "h100-sxm", "refused"),
        (8, "--context-parallel-size 2", "a100-80g", "refused"),
        (8, "--tensor-model-parallel-size 2", "b200-sxm", "ok"),
        (8, "", "h100-sxm", "ok"),
        (1, "--tensor-model-parallel-size 2", "h100-sxm", "ok"),
        (1, "--use-megatron-fsdp --ckpt-format fsdp_dtensor", "h100-sxm", "refused"),
    ],
)
def test_the_hardware_queues_are_judged(check, value, flags, device, verdict):
    script = "export CUDA_DEVICE_MAX_CONNECTIONS={}\npython pretrain_gpt.py " + f"{SMALL} {flags}"
    result = check(script.format(value), device=device)
    assert result["verdict"] == verdict
    if verdict == "refused":
        (export,) = result["fixes"][0]["edits"]["exports"]
        assert check(script.format(export.split("=")[1]), device=device)["ok"]


@pytest.mark.parametrize(
    ("flags", "sizes"),
    [
        (
            "--group-query-attention --num-query-groups 2 --context-parallel-size 8 "
            "--context-parallel-algo ulysses_cp_algo",
            {"cp": 8},
        ),
        ("--context-parallel-size 2 --mtp-num-layers 1", {"cp": 2}),
        (
            "--tensor-model-parallel-size 2 --sequence-parallel --expert-model-parallel-size 4 "
            "--moe-tp-extend-ep --moe-permutation-async-comm --moe-token-dispatcher-type "
            "alltoall_seq",
            {"tp": 2, "ep": 8, "etp": 1},
        ),
    ],
)
def test_mindspeed_takes_what_megatron_does_not(check, flags, sizes):
    result = check(f"{EXPERTS} {flags}", device="ascend-910b", size=("--nodes", 1))
    assert result["verdict"] == "ok"
    assert {name: result[name] for name in sizes} == sizes


def test_deepspeeds_experts_and_stages_are_read(check):
    fork = f"deepspeed pretrain_gpt.py {SMALL} --deepspeed --zero-stage 1"
    result = check(f"{fork} --num-experts 4 --moe-expert-parallel-size 2 --expert-interval 2")
    assert (result["verdict"], result["ep"], result["dp_sharding"]) == ("ok", 2, "optimizer")
    expert = 2 * 2048 * 8192 + 8192 + 2048
    assert result["model"]["parameters"] - result["model"]["active_parameters"] == 12 * 3 * expert
    crowded = check(f"{fork} --micro-batch-size 16")
    advised = {flag.split()[0] for edits in all_edits(crowded) for flag in edits["set"]}
    assert "--checkpoint-activations" in advised
    assert advised <= {
        "--checkpoint-activations",
        "--micro-batch-size",
        "--tensor-model-parallel-size",
    }


SWIFT = "megatron sft --model Qwen/Qwen3-4B --max_length 8192 --global_batch_size 16"


@pytest.mark.parametrize(
    "options",
    [
        "--packing true --tensor_model_parallel_size 2 --sequence_parallel true --max_length 2048",
        "--packing true --micro_batch_size 8",
        "--packing true --recompute_method uniform --recompute_num_layers 1 --max_length 2048",
    ],
)
def test_swifts_edits_are_its_own_options_and_give_each_fix(check, options):
    result = check(f"{SWIFT} {options}")
    plans = result["fixes"] or [result["best_plan"]]
    assert all_edits(result)
    for edits, plan in zip(all_edits(result), plans, strict=True):
        words = f"{SWIFT} {options}".split()
        for option in edits["drop"]:
            del words[words.index(option) : words.index(option) + 2]
        assert all("-" not in option.split()[0][2:] for option in edits["set"])
        mended = check(" ".join(words + edits["set"]))
        assert (mended["verdict"], mended["warnings"]) == ("ok", [])
        assert mended["step_seconds"] == plan["step_seconds"]


def test_an_option_that_swift_lacks_is_a_doubt(check):
    result = check(f"{SWIFT} --max_length 1024 --cuda_graph_impl local")
    assert doubts(result) == ["--cuda_graph_impl"]


def test_a_cap_on_the_length_says_no_only_if_short_samples_would_not_help(check):
    script = f"{SWIFT} --micro_batch_size 8"
    result = check(script)
    assert (result["verdict"], doubts(result)) == ("cannot_tell", ["--max_length"])
    assert check(f"{script} --max_length {result['longest_seq_length']}")["verdict"] == "ok"
    assert check(f"{script} --packing true")["verdict"] == "does_not_fit"
    assert check(script, "--model", "qwen3-32b")["verdict"] == "does_not_fit"


def test_slime_packs_tokens_and_states_its_cluster(check):
    script = (
        "python3 train.py --actor-num-nodes 1 --actor-num-gpus-per-node 4 --global-batch-size 32 "
        "--hf-checkpoint /root/Qwen3-4B --context-parallel-size 2 --use-dynamic-batch-size "
        f"--max-tokens-per-gpu 4096 {FULL_RECOMPUTE}"
    )
    result = check(script, size=())
    assert (result["verdict"], result["dp"], result["job"]["seq_length"]) == ("ok", 2, 8192)
    assert (result["distributed_optimizer"], result["job"]["precision"]) == (True, "bf16")
    assert (result["best_plan"]["cp"], result["best_plan"]["micro_batch"]) == (2, 1)


@pytest.mark.parametrize("dashes", ["-", "-- "])
def test_a_flag_with_the_wrong_dashes_is_still_read(check, dashes):
    result = check(f"python pretrain_gpt.py {SMALL} {dashes}tensor-model-parallel-size 2")
    assert (result["verdict"], result["tp"]) == ("refused", 2)


def test_what_a_second_shell_keeps_is_no_value(check):
    assert check(f'ssh node "python pretrain_gpt.py {SMALL} 2>&1 | tee log"')["verdict"] == "ok"


def test_a_choice_that_megatron_lacks_is_named(check):
    result = check(f"python pretrain_gpt.py {SMALL} --attention-backend flash2")
    assert any("flash2" in warning for warning in result["warnings"])


@pytest.mark.parametrize(("before", "warns"), [("", True), ("export ", False), ("set -a\n", False)])
def test_a_variable_that_is_not_exported_gets_a_warning(check, before, warns):
    result = check(f"{before}CUDA_DEVICE_MAX_CONNECTIONS=1\npython pretrain_gpt.py {SMALL}")
    assert any("not exported" in warning for warning in result["warnings"]) == warns


def test_the_vision_encoder_of_the_vlm_trainer_is_a_doubt(check):
    result = check(f"python pretrain_vlm.py {SMALL} --micro-batch-size 4")
    assert doubts(result) == ["the vision encoder"]


def test_mindspeeds_gelu_tanh_is_gated(check):
    gelu, swiglu = (
        check(f"{SMALL} --ffn-hidden-size 4096 {flag}", device="ascend-910b")["model"]["parameters"]
        for flag in ("--gelu-tanh", "--swiglu")
    )
    assert gelu == swiglu


def test_slimes_own_sparse_attention_is_not_held_to_megatrons_kernels(check):
    script = (
        "python train.py --actor-num-nodes 32 --actor-num-gpus-per-node 8 --allgather-cp "
        "--spec slime_plugins.models.glm5.glm5 get_glm5_spec --global-batch-size 64 "
        "--tensor-model-parallel-size 4 --pipeline-model-parallel-size 2 --sequence-parallel "
        f"--context-parallel-size 2 --expert-model-parallel-size 128 {FULL_RECOMPUTE} "
        "--expert-tensor-parallel-size 1"
    )
    assert check(script, "--model", "glm-5", device="h200-sxm", size=())["verdict"] == "ok"


def test_the_cluster_is_the_launchers_unless_it_is_given(check):
    script = f"torchrun --nnodes 2 --nproc-per-node 4 pretrain_gpt.py {SMALL}"
    assert (check(script, size=())["dp"], check(script)["dp"]) == (8, 2)
    assert "--nodes" in check(SMALL, size=())["error"]["message"]


def test_a_file_of_flags_is_not_refused_for_what_its_command_may_add(check):
    flags = f"{EXPERTS} --tensor-model-parallel-size 2"
    assert check(f'OPTIONS="{flags}"')["verdict"] == "cannot_tell"
    assert check(f'OPTIONS="{flags} --context-parallel-size 3"')["verdict"] == "refused"
    assert check(f"python pretrain_gpt.py {flags}")["verdict"] == "refused"


def test_a_bridge_recipe_is_taken_to_choose_the_cp_that_its_model_needs(check):
    script = (
        "python run_recipe.py model.context_parallel_size=2 model.expert_model_parallel_size=8 "
        "model.seq_length=4096 train.micro_batch_size=1 train.global_batch_size=16"
    )
    options = {"size": ("--nodes", 2)}
    assert check(script, "--model", "gpt-oss-20b", **options)["cp_comm_type"] == "a2a"
    ring = check(f"{script} model.cp_comm_type=p2p", "--model", "gpt-oss-20b", **options)
    assert any("attention sinks need" in problem["message"] for problem in ring["problems"])


def test_a_log_that_ran_out_of_memory_is_never_ok(check):
    names = "num_layers hidden_size num_attention_heads vocab_size seq_length bf16 micro_batch_size"
    log = "".join(f"{name} ...... {{}}\n" for name in names.split()) + (
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.00 GiB. GPU 0 has a total "
        "capacity of 79.11 GiB of which 0.50 GiB is free. Of the allocated memory 9.00 GiB is "
        "allocated by PyTorch\n"
    )
    sizes = 24, 2048, 16, 32000, 4096, True
    result = check(log.format(*sizes, 1))
    assert (result["verdict"], result["measured_out_of_memory"]["line"]) == ("cannot_tell", 8)
    assert "another process" in result["unmodelled"][0]["reason"]
    assert check(log.format(*sizes, 32))["verdict"] == "does_not_fit"
    assert check(log.format(*sizes, 32), "--set", "micro-batch-size=1")["verdict"] == "ok"


@pytest.mark.parametrize(("batch", "verb"), [(16, "save at least"), (4, "add less than")])
def test_a_doubt_about_memory_asks_for_the_margin(check, batch, verb):
    flag = "--swap-attention" if batch == 16 else "--fp32-residual-connection"
    result = check(f"{SMALL} {flag} --micro-batch-size {batch}", device="ascend-910b")
    needed = result["peak_memory_gib"] + result["reserve_gib"]
    margin = abs(result["cluster"]["device_memory_gib"] - needed)
    assert result["unmodelled"][0]["question"].startswith(f"Does {flag} {verb} {margin:.1f} GiB")


@pytest.mark.parametrize(
    ("flags", "question"),
    [
        ("--my-expert-offload", "Does --my-expert-offload leave the model"),
        ("$MOE_ARGS", "What does ${MOE_ARGS} hold?"),
    ],
)
def test_every_doubt_asks_something(command, flags, question):
    done = command("check", "-", "--device", "h100", "--nodes", 1, input=f"{SMALL} {flags}")
    assert done.returncode == 3
    assert f"Question: {question}" in done.stdout


def test_harmless_flags_are_not_called_unmodelled(command):
    done = command("check", "-", "--device", "h100", "--nodes", 1, input=f"{SMALL} --lr 1e-4")
    assert done.returncode == 0
    assert "--lr" not in done.stdout + done.stderr


def test_wrong_cp_levels_are_one_problem(check):
    levels = "--context-parallel-size 2 --hierarchical-context-parallel-sizes 2 4"
    for kind in ("a2a+p2p", "p2p"):
        problems = check(f"{SMALL} {levels} --cp-comm-type {kind}")["problems"]
        assert sum("--hierarchical" in problem["message"] for problem in problems) == 1


@pytest.mark.parametrize("devices", [2, 12])
def test_a_trainers_defaults_see_the_devices_that_were_given(check, devices):
    """ms-swift accumulates gradients until a step has at least 16 samples."""
    result = check("swift sft --model Qwen/Qwen3-8B --max_length 512", size=("--devices", devices))
    assert result["job"]["global_batch_size"] == {2: 16, 12: 24}[devices]


def test_hybrid_sharding_is_over_the_clusters_own_hosts(check):
    script = (
        "torchrun train.py --model_name_or_path Qwen/Qwen3-8B --max_length 512 --bf16 "
        "--per_device_train_batch_size 1 --fsdp 'hybrid_shard auto_wrap'"
    )
    assert check(script, device="gb200", size=("--nodes", 4))["dp_shard_size"] == 4


@pytest.mark.parametrize("ratio", ['"n/a"', "NaN", "1.5"])
def test_an_offload_ratio_that_is_no_share_is_refused(check, ratio):
    config = (
        '{"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": 3, '
        f'"offload_optimizer": {{"device": "cpu", "ratio": {ratio}}}}}}}'
    )
    result = check(config, "--model", "qwen3-8b", "--set", "max_length=512")
    assert "offload_optimizer.ratio" in result["error"]["message"]


def test_toml_is_named_as_the_cause(command, tmp_path):
    (tmp_path / "job.toml").write_text("[training]\nseq_len = 8192\n")
    done = command("check", tmp_path / "job.toml", "--device", "h100", "--nodes", 1)
    assert done.returncode == 2
    assert "is TOML" in done.stderr
