"""Name a set that is made for another task than classifying."""

import re
from pathlib import Path

from capsnet_support.messages import CapsNetError
from capsnet_tools.importers.pattern_advice import class_in_names
from capsnet_tools.importers.patterns import Matches
from capsnet_tools.importers.picture_files import is_picture

YOLO_LINE = re.compile(rb"\s*\d+( +[\d.e-]+){4}")  # a class, and a box or an outline
ADVICE = "capsnet gives a whole picture one class, so sort the pictures into a folder for each"


def refuse_detection(files: list[Path], matches: Matches) -> None:
    stems = {path.stem for path in files if is_picture(path.name)}
    for path in files:
        if path.stem in stems and path.suffix.lower() in (".txt", ".xml"):
            with path.open("rb") as file:
                opening = file.read(4096)
            kind = "YOLO" if YOLO_LINE.match(opening) else "Pascal VOC" * (b"<bndbox>" in opening)
        else:
            kind = "COCO" * path.name.lower().endswith(".coco.json")
        if kind:
            raise CapsNetError(
                f"{matches.root} is a set for object detection, in {kind}'s form; {ADVICE}"
                + class_in_names([*matches.by_picture], matches)
            )


def refuse_segmentation(classes: dict[Path, str], matches: Matches) -> None:
    names = {name.lower().removesuffix("s"): name for name in {*classes.values()}}
    images = names.get("image") or names.get("img")
    if images and names.keys() & {"mask", "label", "annotation"}:
        pictures = [path for path, name in classes.items() if name == images]
        raise CapsNetError(
            f"{matches.root} is a set for segmentation, of images and masks; {ADVICE}"
            + class_in_names(pictures, matches, within=f"{images}/")
        )
