"""Find the statement of capsnet.py that makes a named tensor, so that the page cannot go stale."""

import ast
import inspect
import textwrap
from typing import Any

import capsnet


def source_of_tensor(name: str) -> dict[str, Any]:
    """Its first line's number, and its text with the comments just above it."""
    names = capsnet.SCRIPT.names
    if statement := names.statement_of(name):
        start, end = statement.lineno - 1, statement.end_lineno
    else:  # another stem's, which the script only calls
        function, first = inspect.getsourcelines(capsnet.primary_capsules)
        start, end = first - 1, first - 1 + len(function)
    while names.lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return {"line": start + 1, "text": textwrap.dedent("\n".join(names.lines[start:end]))}


def lines_of_constants() -> dict[str, int]:
    """The line on which each of the script's top-level names is set."""
    script = ast.parse("\n".join(capsnet.SCRIPT.names.lines))
    assignments = [each for each in script.body if isinstance(each, ast.Assign)]
    return {ast.unparse(each.targets[0]): each.lineno for each in assignments}
