"""Finds definitions in the Python package without importing it."""

import ast
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from scripts.reference.markdown import ROOT

Definition = ast.ClassDef | ast.FunctionDef


def source(module: str) -> Path:
    stem = ROOT / "python" / module.replace(".", "/")
    for path in (stem / "__init__.py", stem.with_suffix(".py"), stem.with_suffix(".pyi")):
        if path.exists():
            return path
    raise SystemExit(f"{module} has no source or stub: run make modules")


@cache
def parsed(module: str) -> ast.Module:
    return ast.parse(source(module).read_text())


def public_names(module: str) -> list[str]:
    found = find(module, "__all__")
    return list(ast.literal_eval(found[1])) if found else []


def find(module: str, name: str) -> tuple[str, Definition | ast.expr] | None:
    """The class, function or constant of that name and its module, if that is one of ours."""
    for node in reversed(parsed(module).body):
        if isinstance(node, Definition) and node.name == name:
            return module, node
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            return module, node.value
        if isinstance(node, ast.ImportFrom):
            package = module if source(module).stem == "__init__" else module.rpartition(".")[0]
            home = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                if name == (alias.asname or alias.name) and home.startswith("meshwright"):
                    return find(home, alias.name)
    return None


def methods(module: str, node: ast.ClassDef) -> dict[str, ast.FunctionDef]:
    """Its own and those of our base classes, less overloads and setters."""
    found: dict[str, ast.FunctionDef] = {}
    for base in node.bases:
        match find(module, ast.unparse(base)):
            case (home, ast.ClassDef() as inherited):
                found |= methods(home, inherited)
    for member in node.body:
        if not isinstance(member, ast.FunctionDef):
            continue
        if any(word == "overload" or word.endswith(".setter") for word in decorators(member)):
            continue
        overridden = found.get(member.name)
        if member.name == "__init__" or ast.get_docstring(member) or not overridden:
            found[member.name] = member
    return found


def decorators(function: ast.FunctionDef) -> list[str]:
    return [ast.unparse(decorator) for decorator in function.decorator_list]


def records() -> dict[str, ast.ClassDef]:
    """The classes of the planner's results."""
    return {
        node.name: node
        for node in parsed("meshwright._planning").body
        if isinstance(node, ast.ClassDef) and "Record" in map(ast.unparse, node.bases)
    }
