"""The names that the script gives to its tensors, read from its source."""

import ast
import importlib.util
import re
from pathlib import Path


def pattern_of(name: ast.expr) -> str | None:
    """A field of an f-string, such as a round's number, may be anything."""
    pieces = name.values if isinstance(name, ast.JoinedStr) else [name]
    texts = [piece.value if isinstance(piece, ast.Constant) else None for piece in pieces]
    if not any(isinstance(text, str) for text in texts):
        return None
    return "".join(re.escape(text) if isinstance(text, str) else r"\w*" for text in texts)


class ScriptNames:
    """Every string that is passed as `name=`, with the statement that passes it."""

    def __init__(self, path: str) -> None:
        source = importlib.util.decode_source(Path(path).read_bytes())
        self.lines = source.splitlines()
        given: list[tuple[ast.expr, ast.stmt]] = []
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef) and node.args.defaults:
                if node.args.args[-1].arg == "name":  # as total_loss, which names its result
                    given.append((node.args.defaults[-1], node.body[-1]))
            elif isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Expr):
                keywords = (each for each in ast.walk(node) if isinstance(each, ast.keyword))
                given += [(each.value, node) for each in keywords if each.arg == "name"]
        self.statements = {
            pattern: statement
            for name, statement in reversed(given)
            if (pattern := pattern_of(name))
        }
        self.any_name = re.compile("|".join(self.statements))

    def __contains__(self, name: str) -> bool:
        return self.any_name.fullmatch(name) is not None

    def statement_of(self, name: str) -> ast.stmt | None:
        matching = [pattern for pattern in self.statements if re.fullmatch(pattern, name)]
        return self.statements[max(matching, key=len)] if matching else None
