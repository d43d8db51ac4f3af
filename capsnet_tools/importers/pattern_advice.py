"""The patterns that a refusal offers. The user decides, so each comes with the classes it gives."""

import re
from collections import Counter
from pathlib import Path

from capsnet_support.data.labels import listed, natural_order
from capsnet_tools.importers.patterns import Matches

FEWEST = 3  # pictures or groups of a class: one for each split
FOLDER, FILE = "[^/]+", "[^/]+$"
WORD, GAP = "[^-_. /]+", "[-_. ]+"  # a file's name is words between gaps
NUMBERED_NAME = r"(?P<label>[^/]+?)[-_. (]*\d+\)?\.\w+$"  # great_dane_7.jpg, rain (7).png
SPLIT_WORD = r"(?P<split>(?i:train(?:ing)?|test(?:ing)?|val(?:id|idation)?))"
SPLIT_FOLDER = f"(?P<split>{FOLDER})/"
SPLIT_IN_FOLDERS_NAME = [
    f"(?P<label>{FOLDER}?)[-_ ]*(?:(?i:images)|{SPLIT_WORD})?/{FILE}",
    f"{SPLIT_WORD}?[-_ ]*(?P<label>{FOLDER})/{FILE}",
]


def found_by(pattern: str, names: list[str]) -> list[dict[str, str]]:
    return [match.groupdict() for match in map(re.compile(pattern).search, names) if match]


def offer(pattern: str, matches: Matches) -> str:
    found = found_by(pattern, [*map(matches.name, matches.by_picture)])
    classes = sorted({each["label"] for each in found}, key=natural_order)
    return f"{matches.flag_with(pattern)} gives the classes {listed(classes)}"


def is_class_word(words: list[str]) -> bool:
    """Serial numbers repeat too, once for each class, but there are more of them."""
    counts = Counter(words)
    is_serial = all(map(str.isdecimal, counts)) and len(counts) ** 2 > len(words)
    return 1 < len(counts) <= len(words) / FEWEST and not is_serial


def is_group_word(words: list[str], labels: list[str]) -> bool:
    """A name that repeats, such as a speaker's, and of which every class has enough."""
    pairs = {*zip(labels, words, strict=True)}
    are_enough = min(Counter(label for label, _ in pairs).values()) >= FEWEST
    return are_enough and len({*words}) <= len(words) / 2 and not all(map(str.isdecimal, words))


def matching_all(pieces: list[str]) -> str:
    if re.fullmatch(GAP, pieces[0]):
        return pieces[0].replace(".", r"\.") if len({*pieces}) == 1 else GAP
    kinds = (r"\d+", "[A-Za-z]+")
    return next((each for each in kinds if re.fullmatch(each, "".join(pieces))), WORD)


def pattern_by_words(stems: list[str]) -> str | None:
    """For names of equally many words: the first that can be a class, and one for the groups."""
    rows = [re.split(f"({GAP})", stem) for stem in stems]
    if len({*map(len, rows)}) > 1:
        return None
    columns = [list(column) for column in zip(*rows, strict=True) if any(column)]
    pieces = [matching_all(column) for column in columns]
    for place, words in enumerate(columns):
        unnumbered = [word.rstrip("0123456789") for word in words]
        if all(unnumbered) and unnumbered != words and is_class_word(unnumbered):  # apple1
            labels, pieces[place] = unnumbered, rf"(?P<label>{WORD}?)\d*"
        elif is_class_word(words) and pieces[place] != GAP:
            labels, pieces[place] = words, f"(?P<label>{pieces[place]})"
        else:
            continue
        for other in [n for n, own in enumerate(columns) if is_group_word(own, labels)][:1]:
            pieces[other] = f"(?P<group>{pieces[other]})"
        return "".join(pieces) + r"\.\w+$"
    return None


def class_in_names(pictures: list[Path], matches: Matches, within: str = "") -> str:
    """Empty, unless the pictures' names hold classes. `within` is a pattern for their folder."""
    names = [*map(matches.name, pictures)]
    for pattern in filter(None, [pattern_by_words([p.stem for p in pictures]), NUMBERED_NAME]):
        found = found_by(within + pattern, names)
        if len(found) > len(names) / 2 and is_class_word([each["label"] for each in found]):
            return f"; if the names hold the classes, {offer(within + pattern, matches)}"
    return ""


def split_in_folders_name(matches: Matches) -> str:
    """As in CatImages and CatTest, or in train_cat and test_cat."""
    names = [*map(matches.name, matches.by_picture)]

    def classes(pattern: str) -> int:
        return len({each["label"] for each in found_by(pattern, names)})

    return offer(min(SPLIT_IN_FOLDERS_NAME, key=classes), matches)


def folder_at(depth: int) -> str:
    """The class is the folder at that depth within the source, counted from 1."""
    return "^" + f"{FOLDER}/" * (depth - 1) + f"(?P<label>{FOLDER})/"


def namesakes_as_one(folders: list[Path], matches: Matches) -> str:
    """If folders such as day1/cat and day2/cat are one class, their parents may be groups."""
    pattern = folder_at(matches.depth(folders[0]))
    namesakes = Counter(name for _, name in {folder.parts[-2:] for folder in folders})
    if min(namesakes.values()) >= FEWEST:
        pattern = pattern.replace(f"{FOLDER}/(?P<label>", f"(?P<group>{FOLDER})/(?P<label>")
    return f"if folders of one name are one class, {offer(pattern, matches)}"
