"""Labels as they were saved, to class numbers and class names."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from capsnet_support.arrays import as_labels
from capsnet_support.basics import Array, CapsNetError

Labels = dict[str, Array]  # by part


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


def same_classes(names: list[str], expected: list[str]) -> bool:
    """Classes that are only numbered fit any names."""
    unnamed = numbered_classes(len(names)) in (names, expected)
    return names == expected or (unnamed and len(names) == len(expected))


def numbers_by_name(found: Iterable[str], names: list[str]) -> Array:
    numbers = {name: number for number, name in enumerate(names)}
    try:
        return np.array([numbers[name] for name in found], np.int64)
    except KeyError as error:
        raise CapsNetError(f"the label {error} is none of the classes {names}") from error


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


def from_words(saved: Labels, given: list[str] | None) -> tuple[Labels, list[str]]:
    words = {part: as_names(labels) for part, labels in saved.items()}
    names = given or sorted({word for each in words.values() for word in each}, key=natural_order)
    if len(names) < 2 and "train" in saved:
        raise CapsNetError("y_train has one class only; training needs at least two")
    return {part: numbers_by_name(each, names) for part, each in words.items()}, names


def from_numbers(
    saved: Labels, given: list[str] | None, expected: list[str] | None, any_classes: bool
) -> tuple[Labels, list[str]]:
    labels = {part: as_labels(each, f"y_{part}") for part, each in saved.items()}
    used = np.unique(np.concatenate([*labels.values()]))
    less_one = {part: each - 1 for part, each in labels.items()}
    if given is not None:
        return less_one if (used[0], used[-1]) == (1, len(given)) else labels, given
    if expected:
        if {*map(str, used)} <= {*expected}:  # the checkpoint's classes are named by these numbers
            return {p: numbers_by_name(map(str, y), expected) for p, y in labels.items()}, expected
        if (used[0], used[-1]) == (1, len(expected)) and "0" not in expected:
            return less_one, expected
        if used[-1] < len(expected) or not any_classes:
            return labels, expected
    count = count_classes(labels.get("train", used))
    if used[0] == 1:
        return less_one, numbered_classes(count)[1:]
    return labels, numbered_classes(count)


def resolve_classes(
    saved: Labels, class_names: Array | None, expected: list[str] | None, any_classes: bool
) -> tuple[Labels, list[str]]:
    """Return each part's class numbers, and the names.

    They are a checkpoint's `expected` classes where they can be. Only with `any_classes` may they
    be others.
    """
    given = None if class_names is None else as_names(class_names)
    is_named = {part: each.dtype.kind in "SU" for part, each in saved.items()}
    if len(kinds := {named: part for part, named in is_named.items()}) > 1:
        raise CapsNetError(
            f"y_{kinds[True]} holds names and y_{kinds[False]} numbers; "
            "give class numbers in both, or names"
        )
    if all(is_named.values()):
        labels, names = from_words(saved, given)
    else:
        labels, names = from_numbers(saved, given, expected, any_classes)
    for part, each in labels.items():
        if each.max() >= len(names):
            raise CapsNetError(
                f"label {each.max()} in y_{part} is out of range for the {len(names)} classes of "
                f"{'the checkpoint' if names is expected else 'the data'}"
            )
    if not expected or names == expected:
        return labels, names
    if {*names} == {*expected} or ({*names} < {*expected} and not any_classes):
        renumbered = numbers_by_name(names, expected)
        return {part: renumbered[each] for part, each in labels.items()}, expected
    if not (any_classes or same_classes(names, expected)):
        raise CapsNetError(f"the classes {names} do not fit the checkpoint's {expected}")
    return labels, names
