"""Holds the library's includes to the layers of docs/architecture.md."""

import re
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[2] / "src" / "meshwright"

# From the top down.
PLANNING = [
    "commands",
    "report",
    "tasks",
    "repair",
    "calibrate",
    "frameworks",
    "shell",
    "search",
    "predict",
    "placement",
    "workload",
    "engine",
    "parallel",
    "model",
    "cluster",
]
RUNNING = ["optim", "compress", "storage", "kernels"]
FORWARDING = "formats"  # Headers that an earlier release installed there.
COSTS = {"optim/cost.h", "compress/cost.h"}


def may_include(folder, header):
    target = header.split("/")[0]
    if target in (folder, "base"):
        return True
    if folder in PLANNING and header in COSTS:
        return True
    return any(
        folder in half and target in half[half.index(folder) :] for half in (PLANNING, RUNNING)
    )


def sources():
    paths = [path for path in LIBRARY.rglob("*") if path.suffix in (".h", ".cpp")]
    return [path for path in paths if folder_of(path) != FORWARDING]


def folder_of(path):
    return path.relative_to(LIBRARY).parts[0]


def test_every_folder_is_a_layer():
    folders = {path.name for path in LIBRARY.iterdir() if path.is_dir()}
    assert folders == {*PLANNING, *RUNNING, "base", FORWARDING}


def test_includes_point_downwards():
    upwards = [
        (str(path.relative_to(LIBRARY)), header)
        for path in sources()
        for header in re.findall(r'#include "meshwright/(.+)"', path.read_text())
        if not may_include(folder_of(path), header)
    ]
    assert upwards == []


def test_the_shared_costs_depend_on_base_alone():
    for header in COSTS:
        included = re.findall(r'#include "meshwright/(\w+)/', (LIBRARY / header).read_text())
        assert set(included) <= {"base"}


def test_only_kernels_name_an_instruction_set():
    for path in sources():
        if folder_of(path) != "kernels":
            assert not re.search(r"intrin\.h|arm_neon\.h|\b_mm\d*_", path.read_text()), path


def test_the_forwarding_headers_hold_no_code():
    for path in (LIBRARY / FORWARDING).rglob("*.*"):
        assert all(line.startswith(("#", "//")) for line in path.read_text().split("\n") if line)


def asks_for_a_framework(text):
    names = "megatron|mindspeed|pytorch"
    # A member's initial value is the one mention that asks nothing.
    text = re.sub(rf"Framework \w+ = Framework::({names});", "", text)
    return re.findall(
        rf'Framework::(?:{names})\b|using enum Framework|"(?:{names})"|is_megatron', text
    )


def test_only_frameworks_asks_which_framework_it_is():
    assert asks_for_a_framework("if (job.framework != Framework::pytorch) return;")
    assert asks_for_a_framework('if (profile.name == "megatron") return;')
    root = LIBRARY.parents[1]
    outside = [path for path in sources() if folder_of(path) != "frameworks"]
    outside += [*(root / "cli").rglob("*.cpp"), *(root / "python/bindings").rglob("*.cpp")]
    asking = {path.name for path in outside if asks_for_a_framework(path.read_text())}
    assert asking == {"job.h"}  # It gives the enumeration its names.
    quirky = {folder_of(path) for path in sources() if "has_quirk(" in path.read_text()}
    assert quirky == {"frameworks"}
