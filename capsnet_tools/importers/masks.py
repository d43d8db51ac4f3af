"""Find segmentation masks, which lie among the pictures of many sets.

A mask has its picture's class and number, something more in its path, and far fewer shades.
"""

import itertools
import re
from collections import defaultdict
from pathlib import Path

from capsnet_support.messages import CapsNetError
from capsnet_support.pictures.decode import read_pages
from capsnet_tools.importers.patterns import Matches

MARKER = re.compile(r"[-_. /]?[^\W\d_]+")  # such as .png, _mask or /gt
MARKERS_TRIED, PAIRS_TRIED, FEWEST_PAIRS = 10, 10, 3
MASK_BITS, DRAWING_BITS = 3, 2  # of entropy, at most; a photo has about 7
SIDE = 256


def pairs_by_marker(matches: Matches, classes: dict[Path, str]) -> dict[str, list[list[Path]]]:
    """Pairs of pictures with one number, by what the first has in its path and the second lacks."""
    namesakes = defaultdict(list)
    for path in matches.by_picture:
        number = re.findall(r"\d+", path.stem) or MARKER.findall(path.stem)[:1]
        namesakes[classes.get(path), *number].append(path)
    pairs = defaultdict(list)
    for neighbours in itertools.chain(*map(itertools.pairwise, namesakes.values())):
        for marked, other in itertools.permutations(neighbours):
            for marker in MARKER.findall(matches.name(marked)):
                if marker not in matches.name(other):
                    pairs[marker].append([marked, other])
    return pairs


def is_mask_of(marked: Path, other: Path) -> bool:
    def entropy(path: Path) -> float:
        return next(read_pages(path, side=SIDE)).image.convert("L").entropy()

    try:
        bits = entropy(marked)
        return bits < MASK_BITS and entropy(other) > max(2 * bits, DRAWING_BITS)
    except CapsNetError:  # it is reported when the pictures are read
        return False


def refuse_masks(matches: Matches, classes: dict[Path, str]) -> None:
    by_marker = pairs_by_marker(matches, classes)
    for marker in sorted(by_marker, key=lambda each: -len(by_marker[each]))[:MARKERS_TRIED]:
        pairs = by_marker[marker][:: len(by_marker[marker]) // PAIRS_TRIED + 1]
        masks = [pair for pair in pairs if is_mask_of(*pair)]
        if len(masks) >= max(FEWEST_PAIRS, 0.8 * len(pairs)):
            mask, picture = map(matches.name, masks[0])
            raise CapsNetError(
                f"the pictures with {marker} in their paths are masks, as {mask} is of {picture}; "
                f"{matches.flag_with(f'^(?!.*{re.escape(marker)})')} leaves them out"
            )
