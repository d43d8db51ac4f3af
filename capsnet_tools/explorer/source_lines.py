"""Find the statement of capsnet.py that makes a named tensor, so that the page cannot go stale."""

import ast
import re
import textwrap
from typing import Any

import capsnet


def source_of_tensor(name: str) -> dict[str, Any]:
    """Its first line's number, and its text with the comments just above it."""
    source = capsnet.SCRIPT.source
    # Another stem's tensors have no line, so they get the function that shows the whole graph.
    matching = [pattern for pattern in source.statements if re.fullmatch(pattern, name)]
    whole_graph = source.functions["build_network"]
    statement = source.statements[max(matching, key=len)] if matching else whole_graph
    start, end = statement.lineno - 1, statement.end_lineno
    while re.match(r"\s*# (?!----)", source.lines[start - 1]):
        start -= 1
    return {"line": start + 1, "text": textwrap.dedent("\n".join(source.lines[start:end]))}


def lines_of_constants() -> dict[str, int]:
    """The line on which each of the script's top-level names is set."""
    assignments = [each for each in capsnet.SCRIPT.source.tree.body if isinstance(each, ast.Assign)]
    return {ast.unparse(each.targets[0]): each.lineno for each in assignments}
