"""Follows a page of the manual as its reader would, in an empty folder.

A fence with `title="NAME"` is saved as that file. In a `console` fence, each `$ command` runs in
bash, and the lines below it are what it prints. There `...` stands for any text, line breaks do not
count, any figure matches any other, and so do a table's numbered rows. A page thus survives a refit
of the planner's constants. A command must succeed, unless `$ echo $?` follows it with its status.

Run as a program, this writes what the commands print today into the pages that it is given.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^```(?P<info>[^\n]*)\n(?P<body>.*?)^```$", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.MULTILINE)
GAP = re.compile(r"(^ *\.\.\.\n)", re.MULTILINE)
# With the unit that changes with its size. A bar of a chart is a figure too.
FIGURE = r"(?:[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?(?:[MBT]\b|\s+(?:ms|s|min|h)\b)?|#+|-{3,})"

# The rows of a table that begin with a number, such as ranked plans.
ROWS = r"(?m:^ +\*? +\d[\d,]*  .*(?:\n +\*? +\d[\d,]*  .*)*)"


def environment(folder):
    program = Path(os.environ.get("MESHWRIGHT_COMMAND", ROOT / "build" / "meshwright")).resolve()
    tools = folder / ".bin"
    tools.mkdir(exist_ok=True)
    # A torch that is reused from outside the environment has no torchrun in it.
    (tools / "torchrun").write_text('#!/bin/sh\nexec python -m torch.distributed.run "$@"\n')
    (tools / "torchrun").chmod(0o755)
    path = [tools, program.parent, Path(sys.executable).parent, os.environ["PATH"]]
    modules = [ROOT / "python", *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {
        "PATH": os.pathsep.join(map(str, path)),
        "PYTHONPATH": os.pathsep.join(map(str, modules)),
        "REPO": str(ROOT),
        "HF_HUB_OFFLINE": "1",
    }


def pattern(shown):
    def of_text(text):
        words = [r"\s+".join(map(re.escape, part.split())) for part in re.split(FIGURE, text)]
        return rf"\s*{FIGURE}\s*".join(words)

    whole = rf"\s*?{ROWS}\s*".join(map(of_text, re.split(ROWS, shown)))
    return re.sub(r"^\\s\*\??|\\s\*$", "", whole)


def as_printed(shown, printed):
    """`shown` with each passage replaced by the whole lines of `printed` that match it."""
    parts = GAP.split(shown)
    position = 0
    for index in range(0, len(parts), 2):
        passage = parts[index]
        if not passage.strip() and len(parts) > 1:
            continue
        start = r"\A\s*" if index == 0 else ""
        end = r"(?=\s*\Z)" if index == len(parts) - 1 else ""
        found = re.compile(start + pattern(passage) + end).search(printed, position)
        assert found, f"The page shows\n{passage}\nbut the command printed\n{printed}"
        first = printed.rfind("\n", 0, found.start()) + 1
        position = found.end()
        lines = printed[first:position] + printed[position:].partition("\n")[0]
        parts[index] = lines + "\n" if passage.strip() else passage
    return "".join(parts)


class Reader:
    def __init__(self, folder):
        self.folder = folder
        self.environment = environment(folder)
        self.outputs = []

    def run(self, step):
        if step["command"] == "echo $?":
            assert step["shown"].strip() == str(self.status), self.outputs[-1]
            return step[0]
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", step["command"]],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.status = done.returncode
        self.outputs.append(done.stdout)
        if not step.string.startswith("$ echo $?\n", step.end()):
            assert self.status == 0, f"{step['command']}\n{done.stdout}"
        return f"$ {step['command']}\n{as_printed(step['shown'], done.stdout)}"

    def read(self, fence):
        if name := re.search(r'title="(.+?)"', fence["info"]):
            (self.folder / name[1]).write_text(fence["body"])
        if fence["info"] != "console":
            return fence[0]
        return f"```console\n{COMMAND.sub(self.run, fence['body'])}```"


def follow(page, folder):
    """What each command printed. `page` is a path, or the name of a tutorial."""
    reader = Reader(folder)
    FENCE.sub(reader.read, (ROOT / "docs" / "tutorials" / page).read_text())
    return reader.outputs


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            page.write_text(FENCE.sub(Reader(Path(scratch)).read, page.read_text()))
