"""The keys of a device file, from the structs that hold them and the reader's table of bounds."""

import re
from collections.abc import Iterator

from scripts.reference.markdown import ROOT, described, introduction, prose, table

CLUSTER = ROOT / "src" / "meshwright" / "cluster"
SECTIONS = {
    "The top level": "Device",
    "kernels": "KernelRates",
    "interconnect": "Interconnect",
    "accuracy": "Accuracy",
}
MEMBER = re.compile(
    r"(?P<above>(?:^  ///.*\n)*)^  [\w:<>, ]+ (?P<key>\w+)(?: = (?P<default>[^;]+))?;"
    r"(?: +///<(?P<beside>.*))?$",
    re.MULTILINE,
)
FIGURE = re.compile(r'(\w+)_figure<[^>]+>\(\s*"(\w+)",\s*([\w.]+),\s*([\w.]+)(?:,\s*(\w+))?\)')


def rows(struct: str) -> Iterator[tuple[str, ...]]:
    headers = "".join((CLUSTER / name).read_text() for name in ("device.h", "interconnect.h"))
    figures = FIGURE.findall((CLUSTER / "device_figures.cpp").read_text())
    bounds = {key: f"{float(low):,.10g} to {float(high):,.10g}" for _, key, low, high, _ in figures}
    required = {"name", "node"} | {
        key
        for kind, key, low, _, evidence in figures
        if (kind == "peak" or evidence == "data_sheet") and float(low) > 0
    }
    body = headers.partition(f"struct {struct} {{")[2].partition("\n};")[0]
    for member in MEMBER.finditer(body):
        key = member["key"]
        meaning = described(key, member["beside"] or member["above"].replace("///", ""))
        default = (member["default"] or "").rpartition("::")[2]
        if key in required or (struct == "Accuracy" and key != "calibrated_to"):
            default = "required"
        yield f"`{key}`", prose(meaning), default, bounds.get(key, "")


def page() -> list[str]:
    blocks = [introduction("device-files.md")]
    for heading, struct in SECTIONS.items():
        blocks += [f"## {heading}", table(("Key", "Meaning", "Default", "Range"), rows(struct))]
    return blocks
