"""The images that Python gives the page: the examples, and pictures read from files."""

import base64
import contextlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from capsnet_support.arrays import MNIST_SHAPE, Array, ImageShape
from capsnet_support.data.dataset import Split
from capsnet_support.data.inputs import pixels_for
from capsnet_support.data.labels import numbered_classes
from capsnet_support.data.loading import load_data
from capsnet_support.data.network_form import in_network_form, takes_mnist_form
from capsnet_support.data.published import BUNDLED
from capsnet_support.messages import CapsNetError
from capsnet_support.pictures.decode import as_picture
from capsnet_support.pictures.fit_to_network import resize
from capsnet_support.run import PAIRS, Run
from capsnet_tools.compare.task import framed
from capsnet_tools.importers.picture_headers import page_sizes

EXAMPLES = 20


def reads_digits(run: Run) -> bool:
    is_picture = run.image_shape[2] in (1, 3)
    return run.class_names == numbered_classes(10) and run.data != "fashion-mnist" and is_picture


def can_frame_digit(shape: ImageShape) -> bool:
    height, width, channels = shape
    return channels == 1 and height == width >= 28 and height % 2 == 0


def centres_digits(run: Run) -> bool:
    """Whether a new image is brought to MNIST's form. A network for pairs gets it in a frame."""
    is_for_pairs = run.task == PAIRS and reads_digits(run) and can_frame_digit(run.image_shape)
    return takes_mnist_form(run) or is_for_pairs


def in_frame(digits: Split, shape: ImageShape) -> Array:
    return framed(digits, margin=(shape[0] - 28) // 2).pixels


def bundled_examples(run: Run) -> Split:
    """Two of each bundled digit, if the network reads digits. They are nobody's own pictures."""
    shape = run.image_shape
    if not reads_digits(run):
        return Split(np.zeros((0, *shape), np.uint8), np.zeros(0, np.int64))
    places = np.arange(EXAMPLES)
    digits = load_data(BUNDLED).test[places % 10 * 100 + places // 10]
    if can_frame_digit(shape):
        pixels = in_frame(digits, shape)
    else:
        pixels = np.array([resize(as_picture(each), shape) for each in digits.pixels])
    return Split(in_network_form(pixels, run), digits.labels)


def own_examples(run: Run) -> Split | None:
    """Two validation images of each class, if the data is at hand. Nothing is downloaded."""
    if Path(run.data).is_absolute():
        with contextlib.suppress(CapsNetError, OSError):
            split = load_data(run.data, run).validation
            by_class = [np.flatnonzero(split.labels == label) for label in np.unique(split.labels)]
            rows = [each[turn] for turn in (0, 1) for each in by_class if len(each) > turn]
            return split[np.array(rows[:EXAMPLES], int)]
    return None


def read_picture(path: Path, run: Run) -> Array:
    """Bytes of the network's shape."""
    if (pages := len(page_sizes(path))) > 1:
        raise CapsNetError(f"{path} has {pages} pages; save one of them as a picture of its own")
    if not centres_digits(run):
        return pixels_for(path, run)
    digit = pixels_for(path, replace(run, image_shape=MNIST_SHAPE, preparation="mnist"))
    if not digit.any():
        raise CapsNetError(f"{path} shows no digit")
    return np.asarray(in_frame(Split(digit[None], np.zeros(1, np.int64)), run.image_shape)[0])


def as_text(pixels: Array) -> str:
    """In the form of base 64 that an address can hold."""
    return base64.urlsafe_b64encode(np.rint(pixels).astype(np.uint8).tobytes()).decode().rstrip("=")
