"""The public classes and functions of the Python package, from their signatures and docstrings."""

import ast
import re
import textwrap
from collections.abc import Iterator

from scripts.reference.markdown import ROOT, described, introduction, listed, prose, table
from scripts.reference.sources import (
    Definition,
    decorators,
    find,
    methods,
    parsed,
    public_names,
    records,
)

PLANNER = "meshwright._planning"
WIDTH = 100


def parameters(module: str, function: ast.FunctionDef) -> list[str]:
    """As they are written, less `self` and `cls`, with the values of named constants."""

    def value_of(name: re.Match[str]) -> str:
        constant = find(module, name[0])
        return ast.unparse(constant[1]) if constant else name[0]

    found = [""]
    for part in re.sub(r"(?<==)[A-Z_\d]+\b", value_of, ast.unparse(function.args)).split(", "):
        last = found[-1]
        if sum(map(last.count, "([{")) > sum(map(last.count, ")]}")):
            found[-1] += ", " + part
        else:
            found.append(part)
    spaced = (re.sub(r"(: [^=]+)=", r"\1 = ", one, count=1) for one in found)
    return [one for one in spaced if one not in ("", "self", "cls")]


def signature(name: str, arguments: list[str], returns: ast.expr | None) -> str:
    result = f" -> {ast.unparse(returns)}" if returns else ""
    text = f"{name}({', '.join(arguments)}){result}"
    if len(text) > WIDTH:
        text = f"{name}(\n" + "".join(f"    {one},\n" for one in arguments) + f"){result}"
    return f"```py\n{text}\n```"


def docstring(name: str, node: Definition | ast.Module) -> Iterator[str]:
    """Its paragraphs. An indented list of `name: meaning` is a table; other indents are code."""
    for paragraph in described(name, ast.get_docstring(node)).split("\n\n"):
        opening, *indented = re.split(r"(?:^|\n)(?=    )", paragraph, maxsplit=1)
        if opening:
            yield prose(opening)
        for block in map(textwrap.dedent, indented):
            entries = [re.match(r"(\*{0,2}\w[\w, ]*):\s(.*)", one, re.S) for one in split(block)]
            rows = [(f"`{entry[1]}`", prose(entry[2])) for entry in entries if entry]
            is_list = len(rows) == len(entries)
            yield table(("Name", "Meaning"), rows) if is_list else f"```py\n{block}\n```"


def split(block: str) -> list[str]:
    return re.split(r"\n(?=\S)", block)


def definition(module: str, node: Definition) -> Iterator[str]:
    yield f"### {node.name}"
    if isinstance(node, ast.FunctionDef):
        yield signature(node.name, parameters(module, node), node.returns)
        yield from docstring(node.name, node)
        return
    members = methods(module, node)
    if "__init__" in members:
        yield signature(node.name, parameters(module, members["__init__"]), None)
    yield from docstring(node.name, node)
    if "enum.Enum" in map(ast.unparse, node.bases):
        values = [ast.unparse(one.targets[0]) for one in node.body if isinstance(one, ast.Assign)]
        yield f"Members: {listed(values)}."
    for name, method in members.items():
        if name.startswith("_") or not method.returns:
            continue
        title = f"{node.name}.{name}"
        if "property" in decorators(method):
            yield f"```py\n{title}: {ast.unparse(method.returns)}\n```"
        else:
            yield signature(title, parameters(module, method), method.returns)
        # A method with no docstring implements an interface of PyTorch, Megatron or a trainer.
        if ast.get_docstring(method):
            yield from docstring(title, method)


def command_function(function: ast.FunctionDef, result: str) -> Iterator[str]:
    """Its keywords are a command's options, which have a page of their own."""
    name = function.name
    every = parameters(PLANNER, function)
    keywords = every[every.index("*") + 1 :] if "*" in every else []
    optional = [one for one in keywords if one.endswith(" = None")]
    yield f"### {name}"
    yield signature(name, [one for one in every if one not in optional] + ["..."], function.returns)
    yield next(docstring(name, function))
    yield (
        f"It returns a [{result}](json.md#{result.lower()}), and takes these"
        f" [options](options.md#{name}) too: {listed(one.split(':')[0] for one in optional)}."
    )


def planning_page() -> list[str]:
    blocks = [introduction("python-planning.md")]
    public = public_names("meshwright")
    nodes = [node for node in parsed(PLANNER).body if isinstance(node, Definition)]
    for node in sorted(nodes, key=lambda node: isinstance(node, ast.ClassDef)):
        if node.name not in public or node.name in records():
            continue
        result = f"{node.name.title()}Result"
        if isinstance(node, ast.FunctionDef) and result in public:
            blocks += command_function(node, result)
        else:
            blocks += definition(PLANNER, node)
    return blocks


def running_page() -> list[str]:
    blocks = [introduction("python-running.md")]
    trainers = sorted((ROOT / "python" / "meshwright" / "integrations").glob("[a-z]*.py"))
    for name in ["optim", "hooks", "parallel", *(f"integrations.{one.stem}" for one in trainers)]:
        module = f"meshwright.{name}"
        blocks += [f"## {module}", *docstring(module, parsed(module))]
        for public in public_names(module):
            found = find(module, public)
            if not found or not isinstance(found[1], Definition):
                raise SystemExit(f"{module}.{public} is neither a class nor a function of ours")
            blocks += definition(found[0], found[1])
    return blocks
