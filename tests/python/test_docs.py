"""Runs what the manual shows, follows its links, and holds the reference to the code."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tutorial import FENCE, ROOT, as_printed, environment, follow

README = ROOT / "README.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
# Each tutorial has a test of its own.
WITH_COMMANDS = [
    page
    for page in PAGES
    if "\n$ meshwright " in page.read_text() and page.parent.name != "tutorials"
]
WITH_SNIPPETS = [
    "docs/layouts.md",
    *(f"docs/reference/python-{half}.md" for half in ("planning", "running")),
]


def blocks(page, info):
    return [fence["body"] for fence in FENCE.finditer(page.read_text()) if fence["info"] == info]


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them. It numbers repeated headings, and no link should rely on that."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    texts = (re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings)
    return {re.sub(r"[^\w\- ]", "", text).replace(" ", "-") for text in texts}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def test_every_link_and_anchor_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in links(page):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert not broken, "\n".join(broken)


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {ROOT / path for path, _ in links(README)} == {README}


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.name)
def test_a_page_s_commands_print_what_it_shows(page, tmp_path):
    assert follow(page, tmp_path)


@pytest.mark.parametrize(
    "shown",
    ["Fits at 2 s a step.\n", "...\nFits\n", "Does not fit\n...\n", "...\nend\n...\nFits\n...\n"],
    ids=["more follows", "not the end", "other words", "out of order"],
)
def test_output_that_is_not_what_a_page_shows_is_refused(shown):
    with pytest.raises(AssertionError):
        as_printed(shown, "Fits at 2 s a step.\nend\n")


def test_figures_and_line_breaks_may_change_and_are_refreshed():
    printed = "Fits at 1.02 s\na step, 1.9M tokens/s.\nmore\nend\n"
    shown = "Fits at 980 ms a step, 999,000\ntokens/s.\n...\nend\n"
    assert as_printed(shown, printed) == printed.replace("more", "...")


def test_the_tutorial_takes_a_model_to_a_job_that_trains(tmp_path):
    sizes, planned, checked, _, trained, _ = follow("plan-a-job.md", tmp_path)
    assert "(4 nodes)" in sizes.splitlines()[0], "the page goes on with four nodes"
    step = re.compile(r"at (.*?) a step")
    assert step.search(checked)[1] == step.search(planned)[1]
    losses = [float(loss) for loss in re.findall(r"loss (\d\S*)", trained)]
    assert losses[-1] < losses[0]
    assert json.loads((tmp_path / "my-h100.json").read_text())["accuracy"]["runs"] == 1


def test_the_tutorial_takes_a_script_through_each_verdict(tmp_path):
    outputs = follow("fix-a-script.md", tmp_path)
    verdicts = [output.partition(":")[0] for output in outputs if output]
    assert verdicts == ["Refused", "Does not fit", "OK", "ready to submit\n"]


def test_the_readme_s_commands_run(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    _install, script = blocks(README, "sh")
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=tmp_path,
        env=environment(tmp_path),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert re.findall(r"^(Cheapest|Fits|OK)\b", done.stdout, re.M) == ["Cheapest", "Fits", "OK"]
    assert (tmp_path / "job" / "launch.sh").is_file()


def test_the_make_targets_that_the_manual_names_exist():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for page in PAGES:
        named = re.findall(r"(?:^|`)make ([a-z-]+)(?=`| +[#&A-Z]|\n)", page.read_text(), re.M)
        assert set(named) <= set(targets), page


@pytest.mark.parametrize("kind", ["models", "devices"])
def test_every_built_in_name_is_on_its_page(kind):
    named = set(re.findall(r"`([^`]+)`", prose(ROOT / "docs" / f"{kind}.md")))
    presets = {path.stem for path in (ROOT / "presets" / kind).glob("*.json")}
    assert presets
    assert presets <= named


def test_the_snippets_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for page in [README, *(ROOT / name for name in WITH_SNIPPETS)]:
        for snippet in blocks(page, "python"):
            exec(snippet, {})
    assert capsys.readouterr().out.count("--num-layers") == 2
    assert Path("optimizer.safetensors").is_file()


def test_the_reference_is_up_to_date_and_describes_every_key():
    done = subprocess.run(
        [sys.executable, "-m", "scripts.reference", "--check"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_the_reference_lists_the_keys_and_defaults_that_a_device_file_gets(command, tmp_path):
    page = ROOT / "docs" / "reference" / "device-files.md"
    follow(page, tmp_path)
    job = ["gpt2", "--nodes=1", "--seq-length=1k", "--global-batch-size=8", "--output=plan.json"]
    for name in ("h100-96g.json", "lab-card.json"):
        done = command("simulate", *job, "--device", name, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    device = json.loads((tmp_path / "plan.json").read_text())["cluster"]["device"]
    rows = re.findall(r"^\| `(\w+)` \|.*?\|(?: (.*?) \|.*)?$", page.read_text(), re.MULTILINE)
    defaults = dict(rows)
    for key, value in (device | device["kernels"] | device["interconnect"]).items():
        if defaults[key] not in ("", "required"):
            assert defaults[key] == str(value).lower().removesuffix(".0"), key
