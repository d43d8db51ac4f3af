"""The names by which folders, tables and their cells give splits."""

from pathlib import Path

from capsnet_support.data.names import FILLERS, KIND_WORDS, SPLIT_WORDS, only_meaning, words_of

# `eval` is the test split, as Hugging Face reads it, unless there is a test split too.
SPLIT_NAMES = SPLIT_WORDS | {"eval": "eval", "evaluation": "eval"}


def split_named_in(name: str) -> str | None:
    """The split that a name mentions, as train_images and seg_test do."""
    return only_meaning(name, SPLIT_WORDS) or only_meaning(name, SPLIT_NAMES)


def is_split_name(text: str) -> bool:
    """Whether it says nothing else, as Train and "test set" do."""
    others = [word for word in words_of(text) if word not in FILLERS]
    return len(others) == 1 and others[0] in SPLIT_NAMES and text.isascii()


def with_eval_settled(splits: list[str]) -> list[str]:
    meaning = "val" if "test" in splits else "test"
    return [meaning if split == "eval" else split for split in splits]


def class_in_two_splits(folders: list[Path]) -> list[Path]:
    """Two folders whose names differ only by a split, such as CatImages and CatTest, if any do."""
    first_of: dict[str, Path] = {}
    for folder in folders:
        plain_words = (*SPLIT_NAMES, *KIND_WORDS, *FILLERS)
        rest = " ".join(word for word in words_of(folder.name) if word not in plain_words)
        first = first_of.setdefault(rest, folder)
        if rest and split_named_in(first.name) != split_named_in(folder.name):
            return [first, folder]
    return []
