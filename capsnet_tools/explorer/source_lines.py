"""Find the statement of capsnet.py that makes a named tensor, so that the page cannot go stale."""

import ast
import functools
import re
import textwrap
from pathlib import Path
from typing import Any

import capsnet
from capsnet_support.model.tensor_names import family_of


@functools.cache
def script() -> tuple[list[str], list[ast.FunctionDef]]:
    text = Path(capsnet.__file__).read_text("utf-8")
    return text.splitlines(), [n for n in ast.parse(text).body if isinstance(n, ast.FunctionDef)]


def spells(node: ast.AST, name: str) -> bool:
    """Whether a string is this name. A field in an f-string stands for a round's number."""
    if isinstance(node, ast.JoinedStr):
        pieces = [
            re.escape(str(piece.value)) if isinstance(piece, ast.Constant) else r"(_round_\d+|\d+)?"
            for piece in node.values
        ]
        return re.fullmatch("".join(pieces), name) is not None
    return isinstance(node, ast.Constant) and node.value == name


def makes(statement: ast.AST, name: str) -> bool:
    stems = {"stem": "deep_stem", "down": "deep_stem", "features": "pretrained_stem"}
    if module := stems.get(family_of(name).replace("dropout", "features")):
        return f"{module}.feature_maps" in ast.unparse(statement)
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    arguments = (each for call in calls for each in (*call.args, *(k.value for k in call.keywords)))
    return any(spells(each, name) for each in arguments)


def statement_of(name: str) -> ast.stmt | None:
    for function in script()[1]:
        if any(spells(default, name) for default in function.args.defaults):
            return function.body[-1]
        simple = [n for n in ast.walk(function) if isinstance(n, ast.Assign | ast.Return)]
        for statement in sorted(simple, key=lambda each: each.lineno):
            if makes(statement, name):
                return statement
    return None


def source_of_tensor(name: str) -> dict[str, Any] | None:
    """Its first line's number, and its text with the comments just above it."""
    if not (statement := statement_of(name)):
        return None
    lines, start = script()[0], statement.lineno - 1
    while lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return {
        "line": start + 1,
        "text": textwrap.dedent("\n".join(lines[start : statement.end_lineno])),
    }
