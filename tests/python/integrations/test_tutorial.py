"""Follows the tutorial on Muon with swap, and checks what it says of the results."""

import re

from tutorial import follow


def test_a_trainer_job_moves_to_muon_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    first, _, _, resumed, compared, loop = follow("muon-with-swap.md", tmp_path)

    early, late = re.findall(r"{'loss': '(.+?)'", first)
    assert float(late) < 0.8 * float(early)
    assert re.findall(r"{'loss': '(.+?)'", resumed) == [late]
    assert compared == "identical\n"
    before, after = map(float, re.findall(r"loss (\S+)", loop))
    assert after < 0.8 * before
    assert not list((tmp_path / "swap").iterdir())
