"""FSDP2, models on the meta device, LoRA and the export, against one process."""

from unittest import mock

import peft
import pytest
import torch
import torch.distributed as dist
import transformers
from torch.distributed.tensor import DTensor
from torch.utils._python_dispatch import TorchDispatchMode

from given_gradients import relative_error
from meshwright.optim._backends import newton_schulz
from meshwright.parallel import apply_plan, export
from planned_models import (
    check_gradients,
    global_batch,
    loss_in_one_process,
    new_model,
    optimizer_in_one_process,
    own_batch,
    whole,
    write_config,
    write_plan,
)
from torch_release import needs_apply_plan

pytestmark = needs_apply_plan

FSDP = {"dp_sharding": "parameters"}
UNTIED = {"tie_word_embeddings": False}
FOUR_RANKS = {
    "hsdp": ({}, {"dp_shard_size": 2, "micro_batch_size": 1}),
    "tp": ({"model_type": "qwen3"}, {"tp": 2}),
    "pp": ({}, {"pp": 2, "vpp": 1}),
    "pp-interleaved": (UNTIED, {"pp": 2, "layout": "E|t|t|L"}),
}


@pytest.mark.parametrize(
    ("changes", "options"),
    [({}, {}), (UNTIED, {"reshard_after_forward": False, "recompute": "full"})],
    ids=["tied", "gathered-recompute"],
)
def test_gradients_equal_those_of_one_process(ranks, tmp_path, changes, options):
    config = write_config(tmp_path, **changes)
    ranks.run(2, check_gradients, config, write_plan(config, 2, **FSDP, **options))


def test_bf16_stays_near_fp32(ranks, tmp_path):
    config = write_config(tmp_path, model_type="mistral", sliding_window=4)
    ranks.run(2, check_gradients, config, write_plan(config, 2, **FSDP), 0.03, autocast=True)


def on_meta(folder):
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(folder)
        return transformers.AutoModelForCausalLM.from_config(config)


@mock.patch.object(newton_schulz, "iteration_dtype", mock.Mock(return_value=torch.float32))
@mock.patch.object(export, "FILE_BYTES", 300_000)
def train_resume_and_export(folder, plan):
    """Returns the weights that one process has after the same two steps."""
    single = transformers.AutoModelForCausalLM.from_pretrained(folder / "base")
    parallel = apply_plan(on_meta(folder / "base"), plan, weights=folder / "base")
    reference = optimizer_in_one_process(single, parallel.plan, backend="tensor")
    optimizer = parallel.make_optimizer(backend="tensor")
    for step in range(2):
        reference.zero_grad()
        (expected := loss_in_one_process(single, step)).backward()
        reference.step()
        found = parallel.forward_backward(*own_batch(step, parallel))
        assert found.item() == pytest.approx(expected.item(), rel=1e-5)
        optimizer.step()
        if step == 0:
            parallel.save(folder / "run", optimizer, {"step": 1})
            parallel = apply_plan(on_meta(folder / "base"), plan, random_init=True)
            optimizer = parallel.make_optimizer(backend="tensor")
            assert parallel.load(folder / "run", optimizer) == {"step": 1}
    parallel.export(folder / "trained")
    with pytest.raises(OSError, match="already holds a model"):
        parallel.export(folder / "base")
    return single.state_dict()


def check_round_trip(ranks, size, folder, changes, options):
    config = write_config(folder, **changes)
    base = new_model(config)
    base.save_pretrained(folder / "base", max_shard_size="400KB")
    plan = write_plan(config, size, **options)
    expected = ranks.run(size, train_resume_and_export, folder, plan)[0]
    trained, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder / "trained", output_loading_info=True
    )
    assert not any(report.values())
    assert len(list((folder / "trained").glob("*.safetensors"))) > 1
    for name, before in base.state_dict().items():
        step = trained.state_dict()[name] - before
        assert relative_error(step, expected[name] - before) < 0.003, name


@pytest.mark.parametrize(
    ("changes", "options"),
    [({}, FSDP | {"optimizer": "muon"}), (UNTIED, {"tp": 2}), ({}, {"pp": 2})],
    ids=["fsdp", "tp", "pp"],
)
def test_a_model_goes_from_files_through_a_resume_to_files(ranks, tmp_path, changes, options):
    check_round_trip(ranks, 2, tmp_path, changes, options)


@pytest.mark.run_all
@pytest.mark.parametrize("case", FOUR_RANKS)
def test_fsdp_beside_another_axis(ranks, tmp_path, case):
    changes, options = FOUR_RANKS[case]
    config = write_config(tmp_path, **changes)
    plan = write_plan(config, 4, **FSDP, **options)
    ranks.run(4, check_gradients, config, plan)
    ranks.run(4, check_gradients, config, plan, 0.03, autocast=True)
    check_round_trip(ranks, 4, tmp_path, changes, FSDP | options | {"optimizer": "muon"})


class Allocations(TorchDispatchMode):
    """Adds up the new tensors that operators make outside the meta device."""

    def __init__(self):
        super().__init__()
        self.bytes = 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if DTensor in types:
            return NotImplemented
        result = operator(*arguments, **options or {})
        is_new = all(output.alias_info is None for output in operator._schema.returns)
        if is_new and type(result) is torch.Tensor and not result.is_meta:
            self.bytes += result.nbytes
        return result


def bytes_allocated(folder, plan):
    model = on_meta(folder)
    with Allocations() as allocations:
        apply_plan(model, plan, weights=folder)
    return allocations.bytes


def test_a_rank_allocates_only_its_share(ranks, tmp_path):
    config = write_config(tmp_path, **UNTIED, num_hidden_layers=4)
    (model := new_model(config)).save_pretrained(tmp_path)
    total = sum(parameter.nbytes for parameter in model.parameters())
    for allocated in ranks.run(2, bytes_allocated, tmp_path, write_plan(config, 2, **FSDP)):
        assert 0.49 * total < allocated < 0.6 * total


def drawn_weights(folder, plan):
    torch.manual_seed(dist.get_rank())
    parallel = apply_plan(on_meta(folder), plan, random_init=True)
    return {name: whole(p).detach() for name, p in parallel.module.named_parameters()}


def test_random_weights_do_not_depend_on_the_plan(ranks, tmp_path):
    config = write_config(tmp_path, attention_bias=True, initializer_range=0.05)
    sharded = ranks.run(2, drawn_weights, tmp_path, write_plan(config, 2, **FSDP))[0]
    for stage in ranks.run(2, drawn_weights, tmp_path, write_plan(config, 2, pp=2)):
        for name, weight in stage.items():
            assert torch.equal(weight, sharded[name.replace("lm_head", "model.embed_tokens")]), name
    for name, weight in sharded.items():
        if weight.dim() == 2:
            assert weight.std().item() == pytest.approx(0.05, rel=0.05), name
        else:
            assert weight.unique().tolist() == [0 if name.endswith("bias") else 1], name
    keys, values = (sharded[f"model.layers.0.self_attn.{part}_proj.weight"] for part in "kv")
    assert not torch.equal(keys, values)


def with_lora(model, **options):
    torch.manual_seed(1)
    settings = {"r": 4, "target_modules": "all-linear", "task_type": "CAUSAL_LM"} | options
    return peft.get_peft_model(model, peft.LoraConfig(**settings))


def tune(folder, plan, autocast):
    """Returns the loss on a new batch, before and after."""

    def start():
        model = with_lora(on_meta(folder / "base"))
        parallel = apply_plan(model, plan, weights=folder / "base", autocast=autocast)
        return parallel, parallel.make_optimizer(lr=0.01)

    parallel, optimizer = start()
    dtypes = {(p.requires_grad, p.dtype) for p in parallel.module.parameters()}
    assert dtypes == {(True, torch.float32), (False, torch.bfloat16 if autocast else torch.float32)}
    before = parallel.evaluate(*own_batch(0, parallel)).item()
    for _ in range(3):
        parallel.forward_backward(*own_batch(0, parallel))
        parallel.clip_grad_norm_(1.0)
        optimizer.step()
    parallel.save(folder / "run", optimizer, {})
    parallel, optimizer = start()
    parallel.load(folder / "run", optimizer)
    parallel.export(folder / "adapter")
    return before, parallel.evaluate(*own_batch(0, parallel)).item()


@pytest.mark.parametrize(
    ("sharding", "autocast"), [("parameters", True), ("optimizer", False), ("none", True)]
)
def test_lora_trains_and_peft_opens_the_adapter(ranks, tmp_path, sharding, autocast):
    config = write_config(tmp_path)
    (base := new_model(config)).save_pretrained(tmp_path / "base")
    plan = write_plan(config, 2, dp_sharding=sharding, lora_rank=4, recompute="full")
    before, after = ranks.run(2, tune, tmp_path, plan, autocast)[0]
    tolerance = 2**-8 if autocast else 1e-5
    assert before == pytest.approx(loss_in_one_process(base, 0).item(), rel=tolerance)
    assert after < 0.95 * before
    tuned = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "adapter")
    assert after == pytest.approx(loss_in_one_process(tuned, 0).item(), rel=tolerance)
    saved = sum(file.stat().st_size for file in tmp_path.glob("run/*/weights/*"))
    assert saved < (tmp_path / "base" / "model.safetensors").stat().st_size / 10


def check_lora_gradients(config, plan):
    single, model = (with_lora(new_model(config), init_lora_weights=False) for _ in range(2))
    parallel = apply_plan(model, plan)
    tokens, labels = global_batch(0)
    torch.nn.functional.cross_entropy(single(tokens).logits.mT, labels).backward()
    parallel.forward_backward(*own_batch(0, parallel))
    for name, parameter in parallel.module.named_parameters():
        expected = single.get_base_model().get_parameter(name).grad
        assert (parameter.grad is None) == (expected is None) == (".lora_" not in name)
        assert expected is None or relative_error(whole(parameter.grad), expected) < 1e-5, name


@pytest.mark.parametrize("sharding", ["none", "parameters"])
def test_lora_has_the_gradients_of_one_process(ranks, tmp_path, sharding):
    config = write_config(tmp_path)
    plan = write_plan(config, 2, dp_sharding=sharding, lora_rank=4)
    ranks.run(2, check_lora_gradients, config, plan)


@pytest.mark.parametrize(
    ("options", "adapter", "message"),
    [
        ({}, {}, "peft model, but the plan trains every weight"),
        ({"lora_rank": 4}, None, "for one LoRA adapter, but the model has none"),
        ({"lora_rank": 8}, {}, "plan again with --lora-rank 4"),
        ({"lora_rank": 4, "lora_targets": ["attention"]}, {}, "trains model.layers.0.mlp"),
        ({"lora_rank": 4}, {"modules_to_save": ["norm"]}, "which the plan has frozen"),
    ],
)
def test_other_adapters_than_the_plans_are_refused(tmp_path, options, adapter, message):
    config = write_config(tmp_path)
    model = new_model(config) if adapter is None else with_lora(new_model(config), **adapter)
    with pytest.raises(ValueError, match=message):
        apply_plan(model, write_plan(config, 2, **options))


def test_weights_that_do_not_suit_the_model_are_refused(tmp_path):
    config = write_config(tmp_path)
    plan = write_plan(config, 2)
    with pytest.raises(ValueError, match=r"weights=FOLDER.*random_init=True"):
        apply_plan(on_meta(tmp_path), plan)
    with pytest.raises(FileNotFoundError, match=r"not a folder with model\.safetensors"):
        apply_plan(on_meta(tmp_path), plan, weights=tmp_path)
    other = tmp_path / "other"
    for changes, message in [
        ({"num_hidden_layers": 1}, "has no weight model.layers.1"),
        ({"intermediate_size": 64}, r"has the shape \[64, 128\]"),
    ]:
        new_model(write_config(other, **changes)).save_pretrained(other)
        with pytest.raises(ValueError, match=message):
            apply_plan(on_meta(tmp_path), plan, weights=other)
    (other / "model.safetensors").write_bytes((other / "model.safetensors").read_bytes()[:5000])
    with pytest.raises(ValueError, match="is damaged"):
        apply_plan(on_meta(tmp_path), plan, weights=other)


@pytest.mark.parametrize(
    "text", ["", '{"weight_map": {"a": "b', "{}", "[]", '{"weight_map": {"a": null}}']
)
def test_a_damaged_index_of_weights_is_named(tmp_path, text):
    plan = write_plan(write_config(tmp_path), 2)
    (tmp_path / "model.safetensors.index.json").write_text(text)
    with pytest.raises(ValueError, match=r"index\.json must be JSON whose .*download it again"):
        apply_plan(on_meta(tmp_path), plan, weights=tmp_path)
