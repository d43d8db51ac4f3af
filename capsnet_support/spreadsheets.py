"""Write users' names into a CSV, so that they stay text."""

import re

from capsnet_support.messages import printable


def as_text_cell(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula, and a terminal from obeying it."""
    text = re.sub(r"[^\t\r\n]+", lambda piece: printable(piece[0]), text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return "'" + text if is_formula and not re.fullmatch(r"[-+][0-9.,]*[0-9][.,]?", text) else text
