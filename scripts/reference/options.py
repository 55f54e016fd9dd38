"""The options of each command, from its --help."""

import re
import subprocess
from pathlib import Path

from scripts.reference.markdown import described, introduction, listed, prose, table

HELP_COLUMN = 32
NO_OPTIONS = ("Usage", "For every command", "Example")


def read_help(*words: str | Path) -> tuple[str, dict[str, str]]:
    """The opening paragraph, and the indented text under each heading."""
    text = subprocess.run([*words, "--help"], capture_output=True, text=True, check=True).stdout
    opening, *parts = text.split("\n\n")
    sections = (part.partition("\n") for part in parts)
    return opening, {heading: body for heading, _, body in sections if body.startswith("  ")}


def entries(section: str) -> list[tuple[str, str]]:
    """Each option with its help. A label too long for its column has a line of its own."""
    found = []
    for entry in re.split(r"\n(?=  \S)", section):
        label = entry.partition("\n")[0]
        if label[HELP_COLUMN - 1 : HELP_COLUMN] == " " and not label[HELP_COLUMN:].isupper():
            label = label[:HELP_COLUMN]
        meaning = " ".join(described(label, entry[len(label) :]).split())
        meaning = re.sub(r"\[(.+ \| .+?)\]", r"Values: \1.", meaning)
        found.append((label.strip(), prose(meaning)))
    return found


def page(command: Path) -> list[str]:
    blocks = [introduction("options.md")]
    first_with: dict[tuple[str, str], str] = {}
    for name in re.findall(r"^  (\w+)", read_help(command)[1]["Commands"], re.MULTILINE):
        opening, sections = read_help(command, name)
        usage, example = sections["Usage"].strip(), sections["Example"].strip()
        blocks += [f"## {name}", prose(opening), f"```text\n{usage}\n\n{example}\n```"]
        for heading, section in sections.items():
            if heading in NO_OPTIONS:
                continue
            by_command: dict[str, list[tuple[str, str]]] = {}
            for entry in entries(section):
                by_command.setdefault(first_with.setdefault(entry, name), []).append(entry)
            blocks.append(f"**{heading}**")
            if own := by_command.pop(name, None):
                rows = [(f"`{label}`", meaning) for label, meaning in own]
                blocks.append(table(("Option", "Meaning"), rows))
            for other, shared in by_command.items():
                labels = listed(label.split()[0] for label, _ in shared)
                blocks.append(f"As for [{other}](#{other}): {labels}.")
    return blocks
