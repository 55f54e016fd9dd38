"""Trainer, Accelerate, Lightning and torchtitan resume bit for bit, sharded and swapped."""

import gc
import os
import sys
import warnings
import weakref
from functools import partial
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.fsdp import fully_shard

from meshwright.optim import Muon
from meshwright.optim._sharding.local_tensors import is_dtensor, local_part
from muon_support import random
from rank_pool import Ranks
from torch_release import needs_torch
from torchtitan_judge import import_torchtitan


@pytest.fixture(scope="module")
def ranks():
    """Ranks of their own, since each trainer leaves global state behind."""
    pools = Ranks()
    yield pools
    pools.close()


def launched():
    """The environment that torchrun gives. A partial state_dict is an error."""
    os.environ.update(RANK=str(dist.get_rank()), WORLD_SIZE="2", OMP_NUM_THREADS="1")
    warnings.filterwarnings("error", "this state_dict lacks")


def make_model(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(8, 16), nn.Linear(16, 16), nn.Linear(16, 8), nn.Linear(8, 3))


def loss_at(model, step):
    return model(random(4, 8, seed=2 * step + dist.get_rank())).square().mean()


def held(model, *optimizers):
    """This rank's weights and state."""
    states = [[o.state.get(p, {}) for g in o.param_groups for p in g["params"]] for o in optimizers]
    return [local_part(param) for param in model.parameters()], states


def assert_resumed(resumed, unbroken, swap_folder):
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    assert any(state for states in resumed[1] for state in states)
    assert any(swap_folder.iterdir())


def make_trainer(folder, seed, muon, **arguments):
    """Without `muon`, transformers' own."""
    import transformers

    from meshwright.integrations.transformers import MuonTrainer

    launched()
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    tokens = torch.randint(32, (16, 6), generator=torch.Generator().manual_seed(0))
    torch.manual_seed(seed)
    settings = {"max_steps": 4, "save_steps": 2, "per_device_train_batch_size": 2}
    settings |= {"learning_rate": 0.01, "use_cpu": True, "ddp_backend": "gloo"}
    return (partial(MuonTrainer, muon=muon) if muon else transformers.Trainer)(
        transformers.LlamaForCausalLM(config).bfloat16(),
        transformers.TrainingArguments(folder / str(seed), **settings | arguments),
        train_dataset=[{"input_ids": row, "labels": row} for row in tokens],
    )


def rates_in_trainer(folder):
    muon = {"lr": 0.02, "weight_decay": 0.3}
    trainer = make_trainer(folder, 0, muon, learning_rate=1e-4, weight_decay=0.1)
    groups = trainer.create_optimizer().param_groups
    return {(group["use_muon"], group["lr"], group["weight_decay"]) for group in groups}


def from_adamw_in_trainer(folder):
    make_trainer(folder, 0, None, max_steps=2).train()
    dist.barrier()
    with pytest.raises(ValueError, match=r"another optimizer.*from_pretrained.*checkpoint-2"):
        make_trainer(folder, 0, {"swap": "host"}).train(resume_from_checkpoint=True)


def in_trainer(folder):
    trainer = partial(make_trainer, folder, muon={"swap": folder / "swap", "master_weights": True})
    unbroken, resumed = trainer(0), trainer(1)
    unbroken.train()
    dist.barrier()
    resumed.train(resume_from_checkpoint=str(folder / "0" / "checkpoint-2"))
    found, expected = (held(each.model, each.optimizer) for each in (resumed, unbroken))
    assert_resumed(found, expected, folder / "swap")
    assert not all(found[1][0])  # The other rank owns some.
    with pytest.raises(ValueError, match="save_on_each_node wants the whole state"):
        trainer(2, save_on_each_node=True).train()


def in_accelerate(folder, with_fsdp):
    import accelerate

    from meshwright.integrations.accelerate import consolidate_on_save

    def prepared(seed):
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
        accelerator = accelerate.Accelerator(cpu=True)
        if with_fsdp:  # Accelerate offers it on accelerators only, but it works on a CPU.
            for state in accelerate.PartialState(), accelerator.state:
                state.distributed_type = accelerate.DistributedType.FSDP
            accelerator.state.fsdp_plugin = accelerate.FullyShardedDataParallelPlugin(
                fsdp_version=2, state_dict_type=with_fsdp, cpu_ram_efficient_loading=False
            )
        consolidate_on_save(accelerator)
        model, group = make_model(seed), None if with_fsdp else dist.group.WORLD
        optimizer = Muon.for_model(model, lr=0.02, swap=folder / "swap", process_group=group)
        unsharded = weakref.ref(model[1].weight)
        model, optimizer = accelerator.prepare(model, optimizer)
        gc.collect()
        assert not optimizer.state
        assert not with_fsdp or (unsharded() is None and is_dtensor(model[1].weight))
        return accelerator, model, optimizer

    def train(accelerator, model, optimizer, steps):
        for step in steps:
            accelerator.backward(loss_at(model, step))
            optimizer.step()
            optimizer.zero_grad()
        return held(model, optimizer)

    launched()
    unbroken = prepared(0)
    train(*unbroken, [0, 1])
    unbroken[0].save_state(folder / "saved")
    expected = train(*unbroken, [2, 3])
    resumed = prepared(1)
    resumed[0].load_state(folder / "saved", map_location="cpu")
    assert_resumed(train(*resumed, [2, 3]), expected, folder / "swap")
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


def in_lightning(folder):
    import lightning
    from lightning.pytorch.plugins.environments import TorchElasticEnvironment

    class Module(lightning.LightningModule):
        def __init__(self, seed):
            super().__init__()
            self.model = make_model(seed)

        def training_step(self, batch, index):
            return loss_at(self.model, self.global_step)

        def configure_optimizers(self):
            options = {"swap": folder / "swap", "process_group": dist.group.WORLD}
            return Muon.for_model(self.model, lr=0.02, **options)

    def fit(seed, steps, checkpoint=None):
        quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=2,
            strategy="ddp",
            plugins=TorchElasticEnvironment(),
            max_steps=steps,
            enable_model_summary=False,
            **quiet,
        )
        trainer.fit(Module(seed), [0, 1], ckpt_path=checkpoint)
        return trainer

    launched()
    fit(0, 2).save_checkpoint(folder / "saved.ckpt")
    trainers = fit(1, 4, folder / "saved.ckpt"), fit(0, 4)
    assert_resumed(*(held(t.lightning_module, *t.optimizers) for t in trainers), folder / "swap")


def through_a_proxy(folder, in_fabric):
    import lightning
    from lightning.pytorch.core.optimizer import LightningOptimizer

    launched()
    model = make_model(0)
    optimizer = Muon.for_model(model, swap=folder / "swap", process_group=dist.group.WORLD)
    if in_fabric:
        proxy = lightning.Fabric(accelerator="cpu").setup_optimizers(optimizer)
    else:
        proxy = LightningOptimizer(optimizer)
    loss_at(model, 0).backward()
    optimizer.step()
    proxy.skipped_steps = 3
    proxy.save_state_dict_to_file(folder / "saved")
    optimizer.skipped_steps = 0
    proxy.load_state_dict_from_file(folder / "saved")
    assert (proxy.skipped_steps, optimizer.skipped_steps) == (3, 3)

    proxy.consolidate_state_dict()
    assert dist.get_rank() > 0 or all(optimizer.state_dict()["state"].values())
    optimizer.step()
    with pytest.warns(UserWarning, match="this state_dict lacks"):
        (optimizer if in_fabric else proxy).state_dict()  # Fabric's would consolidate.
    proxy.close()
    with pytest.raises(RuntimeError, match="closed"):
        optimizer.step()


def in_torchtitan(folder):
    with mock.patch.object(sys, "meta_path", [*sys.meta_path]):
        import_torchtitan("0.4")
        from torchtitan.components.optim import OptimizersContainer

    from meshwright.integrations.torchtitan import AdamW, Muon

    def build(seed):
        model, swap = fully_shard(make_model(seed)), str(folder / "swap")
        configs = [
            Muon.Config(pattern=r"1\.weight", lr=0.02, heads=2, normuon=True, swap=swap),
            Muon.Config(pattern=r"[02]\.weight", lr=0.02, swap=swap),
            AdamW.Config(pattern="", swap=swap),
        ]
        return model, OptimizersContainer.Config(optimizers=configs).build(model_parts=[model])

    def train(model, container, steps):
        for step in steps:
            loss_at(model, step).backward()
            model[3].bias.grad = None if step < 2 else model[3].bias.grad
            container.step()
            container.zero_grad()
        return held(model, *container)

    unbroken, resumed = build(0), build(1)
    train(*unbroken, [0, 1])
    saved = {"model": unbroken[0].state_dict(), "optimizer": unbroken[1]}
    dcp.save(saved, checkpoint_id=folder / "saved")
    loaded = {"model": resumed[0].state_dict(), "optimizer": resumed[1]}
    dcp.load(loaded, checkpoint_id=folder / "saved")
    found = train(*resumed, [2, 3])
    assert_resumed(found, train(*build(0), range(4)), folder / "swap")  # Saving takes no step.


def test_trainer(ranks, tmp_path):
    ranks.run(2, in_trainer, tmp_path)


def test_muons_own_rate_is_not_adamws(ranks, tmp_path):
    rates = ranks.run(2, rates_in_trainer, tmp_path)[0]
    assert rates == {(True, 0.02, 0.3), (False, 1e-4, 0.1), (False, 1e-4, 0)}


def test_a_checkpoint_of_trainers_adamw_is_refused_with_the_way_on(ranks, tmp_path):
    ranks.run(2, from_adamw_in_trainer, tmp_path)


@pytest.mark.parametrize("with_fsdp", [None, "SHARDED_STATE_DICT", "FULL_STATE_DICT"])
def test_accelerate(ranks, tmp_path, with_fsdp):
    ranks.run(2, in_accelerate, tmp_path, with_fsdp)


def test_lightning(ranks, tmp_path):
    ranks.run(2, in_lightning, tmp_path)


@pytest.mark.parametrize("in_fabric", [False, True])
def test_lightnings_proxies_act_on_the_optimizer_inside(ranks, tmp_path, in_fabric):
    ranks.run(2, through_a_proxy, tmp_path, in_fabric)


@needs_torch("2.11", "torchtitan 0.4 does")
def test_torchtitan(ranks, tmp_path):
    ranks.run(2, in_torchtitan, tmp_path)
