"""The keys of each command's JSON, from the stub of the classes that hold them in Python."""

import ast
import re

from scripts.reference.markdown import described, introduction, listed, prose, table
from scripts.reference.sources import records

JSON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
# Several results hold a strategy and a prediction as a plan does. Those keys are listed once.
FEWEST_SHARED_KEYS = 10


def json_type(annotation: str) -> str:
    text = re.sub(r"\b[A-Z]\w+", r"<\g<0>>", annotation.replace(" | None", " or null"))
    text = text.replace("dict[str, ", "map to ").replace("list[", "list of ").replace("]", "")
    text = re.sub(r"\w+", lambda word: JSON_TYPES.get(word[0], word[0]), text)
    return re.sub(r"<(\w+)>", lambda name: f"[{name[1]}](#{name[1].lower()})", text)


def keys(record: ast.ClassDef) -> dict[tuple[str, str], str]:
    """The type of each key and its meaning."""
    found = {}
    for key in record.body:
        if isinstance(key, ast.FunctionDef) and key.returns:
            meaning = prose(described(f"{record.name}.{key.name}", ast.get_docstring(key)))
            found[key.name, meaning] = json_type(ast.unparse(key.returns))
    return found


def page() -> list[str]:
    blocks = [introduction("json.md")]
    classes = records()
    of_a_plan = keys(classes["Plan"])
    for name in sorted(classes, key=lambda name: (not name.endswith("Result"), name)):
        own = keys(classes[name])
        shared = [key for key in own if key in of_a_plan]
        if name == "Plan" or len(shared) < FEWEST_SHARED_KEYS:
            shared = []
        rows = [(f"`{key[0]}`", kind, key[1]) for key, kind in own.items() if key not in shared]
        blocks += [f"## {name}", prose(described(name, ast.get_docstring(classes[name])))]
        blocks.append(table(("Key", "Type", "Meaning"), rows))
        if shared:
            names = listed(key for key, _ in shared)
            blocks.append(f"It also has these keys of a [Plan](#plan): {names}.")
    return blocks
