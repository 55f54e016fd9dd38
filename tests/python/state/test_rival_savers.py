"""Two savers on one path. The C++ tests go through every order of their steps; this races them."""

import pytest
import torch.distributed as dist

from state_cases import assert_file_holds, make_optimizer, make_params, snapshot, train


def race(path, as_folder, rounds):
    """Each rank is a job of its own, as pipeline stages without process_group=WORLD are."""
    alone = [dist.new_group([rank]) for rank in range(2)][dist.get_rank()]
    optimizer = make_optimizer(make_params(), process_group=alone if as_folder else None)
    for number in range(rounds):
        train(optimizer, 2 * number + dist.get_rank())
        saved, outcomes = snapshot(optimizer), [None, None]
        dist.barrier()
        try:
            optimizer.save_state_dict_to_file(path)
        except OSError as error:
            assert "other job" in str(error)  # noqa: PT017
            saved = None
        dist.all_gather_object(outcomes, saved)
        assert any(holds(path, saved) for saved in outcomes if saved)


def holds(path, saved):
    try:
        assert_file_holds(path, saved)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("as_folder", [False, True])
def test_one_of_two_savers_wins(ranks, as_folder, tmp_path):
    ranks.run(2, race, tmp_path / "saved", as_folder, 25)
