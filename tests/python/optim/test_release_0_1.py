"""A program of release 0.1 resumes, unchanged, from the checkpoints that it wrote then."""

import zipfile
from pathlib import Path

import pytest
import torch

from release_0_1_program import FORMS, Run
from torch_release import needs_torch

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


@pytest.fixture(scope="module")
def saves(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saves")
    with zipfile.ZipFile(Path(__file__).with_name("for_model_0_1.zip")) as archive:
        archive.extractall(folder)
    return folder


def weights_after(run, *steps):
    return [param.detach() for param in run.train(*steps).parameters()]


@pytest.mark.parametrize("form", FORMS)
@needs_torch("2.16", "it wrote these saves, and an older DCP cannot read their index")
def test_its_distributed_checkpoints_and_scheduler_resume(saves, form, tmp_path):
    path = saves / ("by position" if form == "stateful" else form)
    for number in range(2):  # What it saves afterwards has that routing too.
        with pytest.warns(UserWarning, match="routing of release 0.1"):
            run = Run().load(form, path)
        run.save(form, path := tmp_path / str(number))
        # The host that wrote them may have iterated in another type. Another routing is 0.005 off.
        expected = torch.load(saves / "after.pt")
        torch.testing.assert_close(weights_after(run, 3, 4), expected, rtol=0, atol=1e-3)
        assert run.scheduler.get_last_lr() == pytest.approx(
            [0.02 * 0.9**4, 0.02 * 0.8**4, 0.003 * 0.7**4]
        )


@pytest.mark.parametrize("form", FORMS)
def test_a_new_run_of_it_resumes_bit_for_bit(form, tmp_path):
    unbroken = Run().train(1, 2)
    unbroken.save(form, tmp_path)
    resumed = Run().load(form, tmp_path)
    assert "transposed" in resumed.muon.describe()
    found, expected = weights_after(resumed, 3, 4), weights_after(unbroken, 3, 4)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
