"""Read the listed pictures of a folder, all in one form."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from capsnet_support.data.formats import check_data_size
from capsnet_support.errors import CapsNetError
from capsnet_support.extras import with_progress
from capsnet_support.messages import note, printable
from capsnet_support.model.sizes import MIN_IMAGE_SIDE
from capsnet_support.pictures.decode import deep_values, page_sizes, read_pages
from capsnet_support.pictures.deep_greys import range_holding
from capsnet_support.pictures.fit_to_network import Form
from capsnet_tools.importers.listing import list_pictures
from capsnet_tools.importers.options import ReadOptions
from capsnet_tools.importers.split import Labelled

DEFAULT_SIDE = 32


@dataclass
class Survey:
    """What must be known of all the pictures before the first is converted."""

    sizes: dict[Path, list[tuple[int, int]]] = field(default_factory=dict)  # of each file's pages
    deep_values: list[float] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def surveyed(paths: list[Path]) -> Survey:
    survey = Survey()
    for path in with_progress(paths, "headers"):
        try:
            sizes = page_sizes(path)
            survey.deep_values += deep_values(path)
            survey.sizes[path] = sizes
        except CapsNetError as error:
            survey.faults.append(str(error))
    return survey


def own_sides(survey: Survey) -> tuple[int, int]:
    """The pictures' own size if they share a small one, and otherwise the default."""
    sizes = {size for pages in survey.sizes.values() for size in pages}
    if len(sizes) == 1:
        width, height = sizes.pop()
        if MIN_IMAGE_SIDE <= min(width, height) <= max(width, height) <= DEFAULT_SIDE:
            return height, width
    return DEFAULT_SIDE, DEFAULT_SIDE


def read_pictures(source: Path, options: ReadOptions) -> Labelled:
    listing = list_pictures(source, options.label_column, options.class_level)
    survey = surveyed(list(listing.classes))
    form = options.like or Form((*(options.sides or own_sides(survey)), 3))
    if survey.deep_values and not (form.pixel_range or form.as_mnist):
        form = replace(form, pixel_range=range_holding(survey.deep_values))
    count = sum(map(len, survey.sizes.values()))
    check_data_size(source, count * math.prod(form.shape))
    data = Labelled(np.empty((count, *form.shape), np.uint8), [], [], None, form.pixel_range)
    faults = listing.missing + survey.faults
    for path in with_progress(survey.sizes, "pictures"):
        try:
            for picture in read_pages(path, form.pixel_range):
                if (pixels := form.of(picture.image)) is None:
                    faults.append(f"{path} shows no digit")
                    continue
                data.pixels[len(data.classes)] = pixels
                data.classes.append(listing.classes[path])
                data.splits.append(listing.splits.get(path, "train"))
        except CapsNetError as error:
            faults.append(str(error))
    if faults and not (options.skip_unreadable and data.classes):
        raise CapsNetError(
            f"{len(faults)} of the pictures cannot be used, and --skip-unreadable leaves them out: "
            + "; ".join(faults)
        )
    for fault in faults:
        note(printable(f"Skipped: {fault}"))
    data.pixels = data.pixels[: len(data.classes)]
    return data
