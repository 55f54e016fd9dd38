import copy

import pytest
import torch

from meshwright.optim import AdamW, Muon
from meshwright.optim._state.spec import MASTER, STEP
from state_cases import assert_same, make_optimizer, make_params, params_of, snapshot, train
from torch_release import needs_torch_muon


def matrices():
    return [torch.nn.Parameter(param.detach().float()) for param in make_params()[:4]]


@pytest.mark.parametrize("to_torch", [False, True])
@pytest.mark.parametrize("ours", [pytest.param(Muon, marks=needs_torch_muon), AdamW])
def test_state_passes_to_and_from_torch(ours, to_torch, any_swap):
    theirs = getattr(torch.optim, ours.__name__)
    pair = [theirs(matrices(), lr=0.01), ours(matrices(), lr=0.01, swap=any_swap)]
    source, target = reversed(pair) if to_torch else pair
    source.param_groups[0].update(lr=0.02, weight_decay=0.3)
    target.load_state_dict(copy.deepcopy(train(source, 1, 2).state_dict()))
    torch.testing.assert_close(snapshot(target)["state"], snapshot(source)["state"], rtol=0, atol=0)

    for param in params_of(source) + params_of(target):
        param.data.fill_(1)
    moves = [torch.cat([(p - 1).flatten() for p in params_of(train(o, 3))]) for o in pair]
    # Two bf16 iterations differ by a few parts in a hundred; AdamW only by rounding.
    assert (moves[0] - moves[1]).norm() < (0.05 if ours is Muon else 1e-4) * moves[0].norm()


@pytest.mark.filterwarnings("ignore:Optimizer.load_state_dict currently casts")
def test_a_master_that_torch_carried_along_does_not_undo_its_steps(any_swap):
    params = [torch.nn.Parameter(param.detach().bfloat16()) for param in matrices()]
    ours = AdamW(params, lr=0.1, master_weights=True, swap=any_swap)
    theirs = torch.optim.AdamW(params)
    theirs.load_state_dict(copy.deepcopy(train(ours, 1).state_dict()))
    weights = snapshot(train(theirs, 2))["weights"]
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(snapshot(ours)["weights"], weights, rtol=0, atol=0)
    assert torch.equal(ours.state[params[0]][MASTER], weights[0].float())


def test_a_load_copies_and_an_earlier_state_dict_keeps_its_values():
    optimizer = train(make_optimizer(make_params()), 1)
    given = train(make_optimizer(make_params()), 2).state_dict()
    both = [optimizer.state_dict(), given]
    before = copy.deepcopy(both)
    optimizer.load_state_dict(given)
    train(optimizer, 3)
    for state_dict, kept in zip(both, before, strict=True):
        torch.testing.assert_close(state_dict["state"], kept["state"], rtol=0, atol=0)


def test_under_swap_a_state_dict_is_the_mirrors_and_saves_no_more_than_them(swap):
    optimizer = train(make_optimizer(make_params(), swap=swap), 1)
    packed = optimizer.state_dict()["state"]
    for number, param in enumerate(params_of(optimizer)):
        for key, tensor in packed[number].items():
            assert tensor is optimizer.state[param][key]
            assert tensor.untyped_storage().nbytes() == tensor.nbytes


def test_masters_reach_weights_that_keep_none():
    source = train(make_optimizer(make_params()), 1)
    target = make_optimizer([torch.nn.Parameter(p.float()) for p in make_params(seed=9)])
    target.load_state_dict(source.state_dict())
    assert torch.equal(params_of(target)[0], source.state[params_of(source)[0]][MASTER])


def test_a_tensor_that_is_asked_for_exists_without_a_step_and_a_plain_number_is_a_count():
    optimizer = AdamW(matrices())
    assert [optimizer.state[param][STEP] for param in params_of(optimizer)] == [0] * 4
    saved = optimizer.state_dict()
    saved["state"][0][STEP] = 7
    optimizer.load_state_dict(saved)
    assert optimizer.state[params_of(optimizer)[0]][STEP].item() == 7


def test_torchs_hooks_run():
    optimizer, calls = AdamW(matrices()), []
    optimizer.register_state_dict_pre_hook(lambda _: calls.append("before save"))
    optimizer.register_state_dict_post_hook(lambda _, saved: {"wrapped": saved})
    optimizer.register_load_state_dict_pre_hook(lambda _, saved: saved["wrapped"])
    optimizer.register_load_state_dict_post_hook(lambda _: calls.append("after load"))
    saved = optimizer.state_dict()
    optimizer.load_state_dict(saved)
    assert (list(saved), calls) == (["wrapped"], ["before save", "after load"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved.pop("state"), 'must have the keys "state" and "param_groups"'),
        (lambda saved: saved["state"][6].update(exp_avg=None), "exp_avg of parameter 6.*tensor"),
        (lambda saved: saved["state"][6].update(step=torch.ones(2)), "step of .* one number"),
        (lambda saved: saved["state"][6].pop("exp_avg_sq"), r"needs \['exp_avg_sq'\]"),
    ],
)
def test_a_malformed_state_dict_changes_nothing(any_swap, damage, message):
    saved = train(make_optimizer(make_params(seed=9), lr=5), 1).state_dict()
    damage(saved)
    optimizer = train(make_optimizer(make_params(), swap=any_swap), 2)
    before = snapshot(optimizer)
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved)
    assert_same(snapshot(optimizer), before)
