import itertools
from contextlib import closing

import pytest
import torch

from late_lanes import LANE_NAMES, LateDevice
from meshwright.optim._state.staging import stage

# Every choice of the lanes that run ahead while the others lag.
PACES = [names for count in range(4) for names in itertools.combinations(LANE_NAMES, count)]


def make_chunks(count=6):
    return [
        [torch.full((3, 50), i + 1.0), torch.full((i,), i + 1.0, dtype=torch.bfloat16)]
        for i in range(count)
    ]


def double(chunks, device, stop_after=None):
    with closing(stage(chunks, device.lanes, on_copied=lambda _: None)) as stages:
        for staged in itertools.islice(stages, stop_after):
            for tensor in staged.values():
                device.lanes.compute.run(lambda tensor=tensor: tensor.mul_(2))


def factors(chunks):
    """For each chunk, what its elements have been multiplied by."""
    elements = [torch.cat([mirror.float().flatten() for mirror in chunk]) for chunk in chunks]
    return [(values / (i + 1)).unique().tolist() for i, values in enumerate(elements)]


@pytest.mark.parametrize("count", [1, 2, 6])
@pytest.mark.parametrize("prompt", PACES, ids="+".join)
def test_mirrors_end_up_right_and_the_device_empty_at_any_pace(prompt, count):
    chunks, device = make_chunks(count), LateDevice(prompt)
    double(chunks, device)
    assert factors(chunks) == [[2]] * count
    assert device.allocations
    assert device.held_bytes() == 0


def test_every_wait_is_needed_and_the_stand_in_shows_it():
    whole = LateDevice()
    double(make_chunks(), whole)
    assert whole.waits > 12

    def goes_wrong(prompt, lost_wait):
        chunks = make_chunks()
        double(chunks, LateDevice(prompt, lost_wait))
        return factors(chunks) != [[2]] * 6

    for lost_wait in range(whole.waits):
        assert any(goes_wrong(prompt, lost_wait) for prompt in PACES), lost_wait


@pytest.mark.parametrize("prompt", PACES, ids="+".join)
def test_a_step_that_breaks_off_keeps_what_it_did_and_nothing_else(prompt):
    chunks, device = make_chunks(), LateDevice(prompt)
    double(chunks, device, stop_after=4)
    assert factors(chunks) == [[2]] * 4 + [[1]] * 2
    assert device.held_bytes() == 0


def test_the_next_chunk_is_on_its_way_before_the_work_on_this_one():
    chunks, device = make_chunks(12), LateDevice(LANE_NAMES)
    for index, _ in enumerate(stage(chunks, device.lanes, on_copied=lambda _: None)):
        fetched = {source for _, source in device.copies}
        has_left = [chunk[0].data_ptr() in fetched for chunk in chunks]
        assert has_left == [other <= index + 1 for other in range(12)]
        assert device.held_bytes() == 3 * (1024 + 512)
