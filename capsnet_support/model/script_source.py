"""What the script's source tells: its tensors' names, and which functions have been edited."""

import ast
import hashlib
import importlib.util
import re
from pathlib import Path
from typing import Any

# The functions in whose place the project may use its own, as they are published. If you change
# one here and in the project, tests/test_script.py gives its new digest.
PUBLISHED = {
    "conv2d": "2eaf56f79abf",
    "dense": "573e29593413",
    "squash": "38c497b4eaff",
    "predict_capsules": "1c160a1deadf",
    "routing": "76f43e72294e",
    "route": "02fe20955f5f",
    "routing_round": "d7110aed4185",
    "load_mnist": "2092a93c5876",
    "batches": "8ab8542cefc8",
    "score": "1a3eacfb605b",
    "open_run": "7b5dc916f2e0",
    "read_record": "9c15e73fc91b",
    "save_best": "8ffbe56d0fa3",
    "restore_or_init": "8a8d09e2ad92",
    "evaluate": "ba0705de528d",
}


def digest_of(function: ast.FunctionDef) -> str:
    """Of its code alone, without its comments, its docstring or its layout."""
    body = function.body[1:] if ast.get_docstring(function) else function.body
    code = [ast.unparse(each) for each in (*function.decorator_list, function.args, *body)]
    unquoted = re.sub("['\"]", "", "\n".join(code))  # each Python quotes an f-string its own way
    return hashlib.sha256(unquoted.encode()).hexdigest()[:12]


def pattern_of(name: ast.expr) -> str | None:
    """A field of an f-string, such as a round's number, may be anything."""
    pieces = name.values if isinstance(name, ast.JoinedStr) else [name]
    texts = [piece.value if isinstance(piece, ast.Constant) else None for piece in pieces]
    if not any(isinstance(text, str) for text in texts):
        return None
    return "".join(re.escape(text) if isinstance(text, str) else r"\w*" for text in texts)


class ScriptSource:
    """It holds every string that is passed as `name=`, with the statement that passes it."""

    def __init__(self, names: dict[str, Any]) -> None:
        text = importlib.util.decode_source(Path(names["__file__"]).read_bytes())
        self.names, self.lines, self.tree = names, text.splitlines(), ast.parse(text)
        self.functions = {
            each.name: each for each in self.tree.body if isinstance(each, ast.FunctionDef)
        }
        self.digests = {name: digest_of(each) for name, each in self.functions.items()}
        given: list[tuple[ast.expr, ast.stmt]] = []
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Expr):
                keywords = (each for each in ast.walk(node) if isinstance(each, ast.keyword))
                given += [(each.value, node) for each in keywords if each.arg == "name"]
        self.statements = {
            pattern: statement
            for name, statement in reversed(given)
            if (pattern := pattern_of(name))
        }
        self.any_name = re.compile("|".join(self.statements))

    def edited(self, *functions: str) -> list[str]:
        """Those that are changed or gone in the source, or that a program has replaced."""

        def is_published(name: str) -> bool:
            function: Any = self.names.get(name)
            return (
                self.digests.get(name) == PUBLISHED[name]
                and getattr(function, "__globals__", None) is self.names
                and function.__code__.co_firstlineno == self.functions[name].lineno
            )

        return [name for name in functions if not is_published(name)]

    def __contains__(self, name: str) -> bool:
        return self.any_name.fullmatch(name) is not None

    def statement_of(self, name: str) -> ast.stmt | None:
        matching = [pattern for pattern in self.statements if re.fullmatch(pattern, name)]
        return self.statements[max(matching, key=len)] if matching else None
