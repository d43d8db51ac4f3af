"""Labels as they were saved, to class numbers and names: the data's own, or those of a run."""

import contextlib
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from capsnet_support.arrays import Array, Arrays
from capsnet_support.data.names import SPLITS
from capsnet_support.messages import CapsNetError
from capsnet_support.run import Run

# 3, -1.0, 3,0 and numpy's 3.000e+00. A comma before three digits may part thousands, and is text.
NUMBER = re.compile(r"[-+]?(\d+(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)(e[-+]\d{1,3})?", re.ASCII | re.I)
Labels = dict[str, Array]  # by split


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


class Classes(NamedTuple):
    labels: Labels  # class numbers from 0
    names: list[str]
    first_label: int  # the number by which the data calls the first class


class OtherClassesError(CapsNetError):
    def __init__(self, found: Iterable[object], run: Run) -> None:
        first, count = run.first_label or 0, len(run.class_names)
        numbers = f"{first} to {first + count - 1}"
        super().__init__(
            f"the labels {listed(found)} do not match the checkpoint's classes "
            f"{listed(run.class_names)}; use those names, or the numbers {numbers}"
        )


def as_labels(labels: Array, name: str) -> Array:
    if labels.dtype.kind not in "buif":
        raise CapsNetError(f"{name} must hold class numbers, not {labels.dtype}")
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) > 1).any():
        raise CapsNetError(f"{name} marks several labels for an image, and the network takes one")
    if labels.ndim != 1:
        raise CapsNetError(f"{name}, of shape {labels.shape}, is not a list, a column or one-hot")
    values = labels.astype(np.float64)
    is_class = (values >= 0) & (values < 2**31) & (values == np.rint(values))
    if not is_class.all():
        bad = values[~is_class][0]
        raise CapsNetError(f"label {bad:g} in {name} is out of range; use whole numbers from 0")
    return labels.astype(np.int64)


def count_classes(labels: Array) -> int:
    count, used = int(labels.max()) + 1, len(np.unique(labels))
    if used < 2:
        raise CapsNetError("y_train has one class only; training needs at least two")
    if count > 2 * used:  # a stray 255 must not make 256 classes
        raise CapsNetError(
            f"label {count - 1} in y_train is out of range for its {used} classes; "
            "number them from 0, or give class_names"
        )
    return count


def are_words(saved: Labels) -> bool:
    is_named = {split: each.dtype.kind in "SU" for split, each in saved.items()}
    if len(kinds := {named: split for split, named in is_named.items()}) > 1:
        raise CapsNetError(
            f"y_{kinds[True]} holds names and y_{kinds[False]} numbers; use one kind"
        )
    return all(is_named.values())


def from_words(saved: Labels, given: list[str] | None) -> Classes:
    words = {split: as_names(labels) for split, labels in saved.items()}
    every_word = [word for each in words.values() for word in each]
    names = given or sorted({*one_spelling(every_word).values()}, key=natural_order)
    if len(names) < 2 and "train" in saved:
        raise CapsNetError("y_train has one class only; training needs at least two")
    if (unknown := class_numbers(every_word, names) < 0).any():
        word = every_word[unknown.argmax()]
        raise CapsNetError(f"the label {word!r} is none of the classes {listed(names)}")
    return Classes({split: class_numbers(each, names) for split, each in words.items()}, names, 0)


def numbers_in(saved: Labels) -> tuple[Labels, Array]:
    """Return the labels as whole numbers, and the distinct ones among them."""
    labels = {split: as_labels(each, f"y_{split}") for split, each in saved.items()}
    return labels, np.unique(np.concatenate([*labels.values()]))


def from_numbers(saved: Labels, given: list[str] | None, usual_first: int = 0) -> Classes:
    """They count from 0 or from 1. `usual_first` decides where both would fit the names."""
    labels, used = numbers_in(saved)
    if given is None:
        first = int(used[0] == 1)
        names = numbered_classes(count_classes(labels.get("train", used)))[first:]
    else:
        first = 0 if used[0] == 0 else 1 if used[-1] == len(given) else usual_first
        names = given
    for split, each in labels.items():
        if each.max() - first >= len(names):
            raise CapsNetError(f"label {each.max()} in y_{split} is out of range for its classes")
    return Classes({split: each - first for split, each in labels.items()}, names, first)


def own_classes(saved: Labels, given: list[str] | None, usual_first: int = 0) -> Classes:
    """The classes that the data itself has."""
    return from_words(saved, given) if are_words(saved) else from_numbers(saved, given, usual_first)


def bare_numbers_of_run(saved: Labels, run: Run, as_in_fit: bool) -> Classes:
    """Numbers without names count as the run's training labels did, or else are its names."""
    labels, used = numbers_in(saved)
    count = len(run.class_names)
    by_name = class_numbers(map(str, used), run.class_names)
    is_named = (by_name >= 0).all()
    first = run.first_label
    if first is None:  # the run does not say
        from_one = used[0] > 0 and used[-1] == count and "0" not in run.class_names
        first = int(from_one or bool(is_named and (by_name == used - 1).all()))
    is_counted = first <= used[0] and used[-1] < first + count
    if not (is_counted or is_named):
        raise OtherClassesError(used, run)
    if is_counted and is_named and (by_name != used - first).any() and not as_in_fit:
        raise CapsNetError(
            f"the labels {listed(used)} could be the checkpoint's class names "
            f"{listed(run.class_names)} or their places; save them as strings, or add class_names"
        )
    numbers = used - first if is_counted else by_name
    found = {split: numbers[np.searchsorted(used, each)] for split, each in labels.items()}
    return Classes(found, run.class_names, first)


def classes_of_run(
    saved: Labels, given: list[str] | None, run: Run, stated_first: int | None, as_in_fit: bool
) -> Classes:
    """The labels as numbers of a run's classes. Labels that are none of those are refused."""
    if given is None and not are_words(saved):
        return bare_numbers_of_run(saved, run, as_in_fit)
    if given is None:  # the words as they are spelled, since a stored run may tell cat from Cat
        given = sorted({*as_names(np.concatenate([*saved.values()]))}, key=natural_order)
    usual_first = (run.first_label or 0) if given == run.class_names else 0
    own = own_classes(saved, given, usual_first if stated_first is None else stated_first)
    numbers = class_numbers(own.names, run.class_names)
    if (numbers < 0).any():
        raise OtherClassesError(own.names, run)
    labels = {split: numbers[each] for split, each in own.labels.items()}
    return Classes(labels, run.class_names, own.first_label)


def checked_classes(arrays: Arrays, run: Run | None, any_classes: bool = False) -> Classes:
    """A run's classes, if there is a run. Only with `any_classes` may they be others."""
    saved = {split: arrays[f"y_{split}"] for split in SPLITS if f"y_{split}" in arrays}
    given = as_names(arrays["class_names"]) if "class_names" in arrays else None
    stated_first = int(arrays["first_label"].any()) if "first_label" in arrays else None
    if run:
        with contextlib.suppress(OtherClassesError) if any_classes else contextlib.nullcontext():
            return classes_of_run(saved, given, run, stated_first, as_in_fit=any_classes)
    return own_classes(saved, given, stated_first or 0)
