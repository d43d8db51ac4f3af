"""Class names: their order, and which spellings are one name."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from capsnet_support.arrays import Array

# 3, -1.0, 3,0 and numpy's 3.000e+00. A comma before three digits may part thousands, and is text.
NUMBER = re.compile(r"[-+]?(\d+(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)(e[-+]\d{1,3})?", re.ASCII | re.I)


def numbered_classes(count: int) -> list[str]:
    return [str(label) for label in range(count)]


def natural_order(name: str) -> list[str]:
    """Sort 2 before 10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name]


def as_names(array: Array) -> list[str]:
    names = array.ravel().tolist()
    return [n.decode(errors="replace") if isinstance(n, bytes) else str(n) for n in names]


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def name_key(name: str) -> str:
    """What two spellings of one name have in common. A single letter keeps its case."""
    text = "".join(unicodedata.normalize("NFKC", name).replace("−", "-").split())
    if NUMBER.fullmatch(text):
        exact = f"{Decimal(text.replace(',', '.')):f}"
        exact = exact.rstrip("0").removesuffix(".") if "." in exact else exact
        return "0" if exact == "-0" else exact
    return text.casefold() if len(text) > 1 else text


def tidied(name: str) -> str:
    """Without stray spaces, and a number without the decimals that a spreadsheet gave it."""
    name = " ".join(composed(name).split())
    has_spare_zeros = NUMBER.fullmatch(name) and re.search(r"[.,]0*$|[eE]", name)
    return name_key(name) if has_spare_zeros else name


def one_spelling(labels: Iterable[str]) -> dict[str, str]:
    """Map each spelling to the commonest spelling of the same name."""
    counts = Counter(labels)
    chosen: dict[str, str] = {}
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        chosen.setdefault(name_key(spelling), tidied(spelling))
    return {spelling: chosen[name_key(spelling)] for spelling in counts}


def class_numbers(labels: Iterable[str], names: list[str]) -> Array:
    """Each label's place among the names, or -1. An exact spelling comes first."""
    by_key = {name_key(name): number for number, name in reversed(list(enumerate(names)))}
    exact = {name: number for number, name in enumerate(names)}

    @functools.cache
    def number(label: str) -> int:
        return exact.get(label, by_key.get(name_key(label), -1))

    return np.array([number(label) for label in labels], np.int64)


def listed(names: Iterable[object]) -> str:
    """For a message, with the middle left out of a long list."""
    shown = [str(name) for name in names]
    if len(shown) > 30:
        shown[20:-3] = ["…"]
    return f"[{', '.join(shown)}]"
