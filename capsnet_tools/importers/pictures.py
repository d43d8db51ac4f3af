"""Read the listed pictures of a folder, all in one form."""

import contextlib
import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from capsnet_support.arrays import MIN_IMAGE_SIDE
from capsnet_support.data.dataset import image_hashes
from capsnet_support.data.formats import DATA_LIMIT_GB, check_data_size
from capsnet_support.extras import with_progress
from capsnet_support.messages import CapsNetError, note
from capsnet_support.model.backbone import PATCH, SIDE
from capsnet_support.pictures.decode import range_holding, read_pages
from capsnet_support.pictures.fit_to_network import Form, opaque
from capsnet_support.pictures.kinds import SMALLEST_PHOTO, are_photos
from capsnet_tools.importers.labelled import Labelled
from capsnet_tools.importers.listing import list_pictures
from capsnet_tools.importers.look_alikes import THUMBNAIL_SHAPE, thumbnail
from capsnet_tools.importers.options import ReadOptions
from capsnet_tools.importers.picture_headers import deep_colour_peak, deep_values, page_sizes
from capsnet_tools.importers.tags import BY_PAGES, Tag, roboflow_tags

DEFAULT_SIDE = 32
SAMPLED_PICTURES = 100


@dataclass
class Survey:
    """What must be known of all the pictures before the first is converted."""

    sizes: dict[Path, list[tuple[int, int]]] = field(default_factory=dict)  # of each file's pages
    deep_values: list[float] = field(default_factory=list)
    deep_colour_peaks: dict[Path, int] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)


def surveyed(paths: list[Path]) -> Survey:
    survey = Survey()
    for path in with_progress(paths, "headers"):
        try:
            sizes = page_sizes(path)
            survey.deep_values += deep_values(path)
            if (peak := deep_colour_peak(path)) is not None:
                survey.deep_colour_peaks[path] = peak
            survey.sizes[path] = sizes
        except CapsNetError as error:
            survey.faults.append(str(error))
    return survey


def show_photos(survey: Survey, pixel_range: list[float] | None) -> bool:
    """Judged on a sample, as train judges the prepared images."""
    paths, form = list(survey.sizes), Form((SMALLEST_PHOTO, SMALLEST_PHOTO, 3))
    sample = []
    for path in paths[:: len(paths) // SAMPLED_PICTURES + 1]:
        with contextlib.suppress(CapsNetError):  # it is reported when the pictures are read
            sample.append(form.of(next(read_pages(path, pixel_range, SIDE)).image))
    return bool(sample) and are_photos(np.array(sample))


def default_form(survey: Survey, pixel_range: list[float] | None) -> Form:
    """Photos get the backbone's size. Others get 32×32, or a smaller size that they share."""
    sizes = [size for pages in survey.sizes.values() for size in pages]
    usual_side = int(np.median([min(size) for size in sizes] or [0]))
    if usual_side >= SMALLEST_PHOTO and show_photos(survey, pixel_range):
        affordable = math.isqrt(int(DATA_LIMIT_GB * 1e9 / 3 / len(sizes)))
        side = min(SIDE, usual_side, max(SMALLEST_PHOTO, affordable // PATCH * PATCH))
        return Form((side, side, 3), "crop")
    if len({*sizes}) == 1 and MIN_IMAGE_SIDE <= min(sizes[0]) <= max(sizes[0]) <= DEFAULT_SIDE:
        width, height = sizes[0]
        return Form((height, width, 3))
    return Form((DEFAULT_SIDE, DEFAULT_SIDE, 3))


def refuse_dark_colour(peaks: dict[Path, int]) -> None:
    """Pillow reads only the upper byte of 16-bit colour, so the range cannot be filled."""
    if peaks and (peak := max(peaks.values())) < 64:
        raise CapsNetError(
            f"the pictures of 16-bit colour, such as {min(peaks)}, use only "
            f"{8 + peak.bit_length()} of their bits, and would be read as nearly black; scale them "
            "to the whole range, or save them with 8 bits or in grey"
        )


def name_within(source: Path, path: Path) -> str:
    """It tells nothing of the folders above the source."""
    return path.relative_to(source if source.is_dir() else source.parent).as_posix()


def read_pictures(source: Path, options: ReadOptions) -> Labelled:
    listing = list_pictures(source, options)
    survey = surveyed(list(listing.classes))
    refuse_dark_colour(survey.deep_colour_peaks)
    pixel_range = range_holding(survey.deep_values) if survey.deep_values else None
    form = options.like or (
        Form((*options.sides, 3)) if options.sides else default_form(survey, pixel_range)
    )
    if not (form.pixel_range or form.as_mnist):
        form = replace(form, pixel_range=pixel_range)
    count = sum(map(len, survey.sizes.values()))
    check_data_size(source, count * math.prod(form.shape))
    thumbnails = np.empty((count, *THUMBNAIL_SHAPE), np.uint8)
    data = Labelled(np.empty((count, *form.shape), np.uint8), thumbnails, [], [], [], [], [])
    data.pixel_range, data.is_cropped = form.pixel_range, form.preparation == "crop"
    faults = listing.missing + survey.faults
    for path in with_progress(survey.sizes, "pictures"):
        has_pages = len(survey.sizes[path]) > 1
        label, name = listing.classes[path], name_within(source, path)
        file_tags = roboflow_tags(path, label)
        if has_pages:
            file_tags.append(Tag(BY_PAGES, str(path)))
        try:
            for page, picture in enumerate(read_pages(path, form.pixel_range), 1):
                if (pixels := form.of(picture.image)) is None:
                    faults.append(f"{path} shows no digit")
                    continue
                row = len(data.classes)
                data.pixels[row], data.thumbnails[row] = pixels, thumbnail(opaque(picture.image))
                data.classes.append(label)
                data.splits.append(listing.splits.get(path, "train"))
                data.files.append(f"{name}, page {page}" if has_pages else name)
                data.hashes += image_hashes(np.asarray(picture.image)[None]).tolist()
                data.tags.append([*listing.tags.get(path, []), *file_tags])
        except CapsNetError as error:
            faults.append(str(error))
    if faults and not (options.skip_unreadable and data.classes):
        raise CapsNetError(
            f"{len(faults)} of the pictures cannot be used, and --skip-unreadable leaves them out: "
            + "; ".join(faults)
        )
    for fault in faults:
        note(f"Skipped: {fault}")
    data.pixels, data.thumbnails = data.pixels[: len(data.files)], thumbnails[: len(data.files)]
    return data
