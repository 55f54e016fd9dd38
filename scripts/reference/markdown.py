"""What the pages share."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Code in running text: a span that is marked already, an option, a snake_case name or a layout.
CODE = re.compile(
    r"`[^`]*`|(?<![\w-])--\w[\w-]*\w|\bEt\*\S*L"
    r'|(?<![\w."])[A-Za-z][\w.]*_\w+(?:\(\)|=\w+)?'
)


def introduction(name: str) -> str:
    """The part of a page that is written by hand."""
    return (Path(__file__).parent / "introductions" / name).read_text()


def prose(text: str) -> str:
    text = " ".join(text.split())
    text = re.sub(r"(?<=Values: )[^.]+", lambda names: listed(re.split(", | [|] ", names[0])), text)
    return CODE.sub(lambda code: f"`{code[0].strip('`')}`", text)


def described(name: str, text: str | None) -> str:
    if not text or not text.strip():
        raise SystemExit(f"{name} has no description: write one beside it in the code")
    return text


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )
