"""Tell from a name, of an array, a file or a folder, what it holds and for which split."""

import re

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}
KIND_WORDS = {
    **dict.fromkeys(("x", "image", "images", "img", "imgs", "features", "inputs", "pixels"), "x"),
    **dict.fromkeys(("y", "label", "labels", "target", "targets"), "y"),
}
FILLERS = ("set", "data", "dataset", "orig")
SPLITS = ("train", "val", "test")
KEYS_BY_IMAGE = [f"{kind}_{split}" for kind in ("files", "groups") for split in SPLITS]
EXTRA_KEYS = ("class_names", "first_label", "pixel_range", "cropped", *KEYS_BY_IMAGE)
CLASS_NAME_KEYS = ("classnames", "classes", "labelnames", "targetnames", "listclasses", "names")


def words_of(name: str) -> list[str]:
    """`X_valid`, `trainX` and `t10k-images` each have two."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    splits = "|".join(sorted(SPLIT_WORDS, key=len, reverse=True))
    words: list[str] = []
    for word in re.findall(r"t10k|[a-z]+|\d+", spaced):
        joined = re.fullmatch(f"([xy]?)({splits})([xy]?|set|data)", word)
        words += filter(None, joined.groups()) if joined else [word]
    return words


def only_meaning(name: str, meanings: dict[str, str]) -> str | None:
    found = {meanings[word] for word in words_of(name) if word in meanings}
    return found.pop() if len(found) == 1 else None


def split_of(name: str) -> str | None:
    """One of train, val and test."""
    return only_meaning(name, SPLIT_WORDS)


def kind_of(name: str) -> str | None:
    """x for images and y for labels."""
    return only_meaning(name, KIND_WORDS)


def usual_key(key: str) -> str | None:
    """An array's key as this project spells it, such as x_val, or None if it is none of ours."""
    if key in EXTRA_KEYS:
        return key
    words = words_of(key)
    if "".join(words) in CLASS_NAME_KEYS:
        return "class_names"
    if not words or any(word not in (*SPLIT_WORDS, *KIND_WORDS, *FILLERS) for word in words):
        return None
    kind = kind_of(key) or ("x" if {"data", "dataset"} & {*words} else None)
    return f"{kind}_{split_of(key) or 'train'}" if kind else None
