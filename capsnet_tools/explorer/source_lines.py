"""Find the statement of capsnet.py that makes a named tensor, so that the page cannot go stale."""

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
