"""A capsule network for MNIST, in the style of TensorFlow 1.

    python capsnet.py train     train, or resume, and keep the best checkpoint
    python capsnet.py eval      score the best checkpoint
    python capsnet.py shapes    list the named tensors

    with capsnet.restore("checkpoints/my_capsule_network") as network:
        labels = network.fetch("y_pred", images)

With no flags it computes what the article computes. The sections are: settings, data, the graph,
its fast equivalents, checkpoints, the Session loop, the command line.

Axes: B images, N primary capsules (1152 on MNIST), K classes (10), P values in an image (784).
"""

import argparse
import contextlib
import gzip
import hashlib
import http.client
import io
import json
import math
import os
import platform
import re
import signal
import sqlite3
import sys
import time
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from tokenize import TokenError
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@contextlib.contextmanager
def muted_stderr() -> Iterator[None]:
    """Hide the notices of TensorFlow's C++ side that no log level silences."""
    with os.fdopen(os.dup(2), "wb") as stderr, Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if platform.machine() in ("x86_64", "AMD64"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as on recent CPUs; faster batched matmuls
with muted_stderr():
    import tensorflow.compat.v1 as tf

Array = NDArray[Any]
ImageShape = tuple[int, int, int]  # height, width, channels
Tensors = dict[str, tf.Tensor]
Routing = Callable[[tf.Tensor, tf.Variable, int], tf.Tensor]  # caps1_output, W, rounds


class CapsNetError(Exception):
    """A fault in the user's input, told in one line."""


# ---- Settings and presets ------------------------------------------------------------------------

KERNEL_SIZE = 9
FEATURE_MAPS = 256
CAPS1_DIMS = 8
CAPS2_DIMS = 16
MIN_IMAGE_SIDE = 17  # two 9×9 convolutions leave one position
MEMORY_LIMIT_GB = 16.0
DATA_LIMIT_GB = 4
DEFAULT_CHECKPOINT = "checkpoints/my_capsule_network"


def setting(default: Any, meaning: str, *, within: Any = (0, math.inf), one_of: Any = None) -> Any:
    return field(default=default, metadata={"help": meaning, "within": within, "one_of": one_of})


@dataclass(frozen=True)
class Settings:
    """All that decides a run's result. Each field is a flag, and the defaults are the article's."""

    epochs: int = setting(10, "passes over the training set", within=(1, math.inf))
    batch_size: int = setting(50, "images in a step", within=(1, math.inf))
    seed: int = setting(42, "seed of the weights, the shuffling and the augmentation")
    routing_rounds: int = setting(2, "rounds of routing by agreement", within=(1, 20))
    conv2_relu: bool = setting(True, "apply a ReLU after conv2")
    w_stddev: float = setting(0.01, "standard deviation of W at the start")
    decoder_activation: str = setting("softmax", "of the last layer", one_of=("softmax", "sigmoid"))
    reconstruction_weight: float = setting(0.0005, "weight of the squared pixel error in the loss")
    reconstruction_error: str = setting("mean", "over an image's pixels", one_of=("mean", "sum"))
    learning_rate: float = setting(0.001, "Adam's rate, or its peak under a schedule")
    schedule: str = setting("constant", "of the rate", one_of=("constant", "exponential", "linear"))
    decay: float = setting(0.9, "factor an epoch of the exponential schedule", within=(0, 1))
    shift: int = setting(0, "move training images by up to this many pixels", within=(0, 100))
    warp: float = setting(0.0, "rotate, scale and shear them; 1 is ±12° and ±12%%", within=(0, 4))
    elastic: float = setting(0.0, "bend them smoothly, by about this many pixels", within=(0, 10))
    flip: bool = setting(False, "mirror half of them left to right")
    erase: float = setting(0.0, "share of them that lose a random rectangle", within=(0, 1))

    def __post_init__(self) -> None:
        for spec in fields(self):
            value, choices = getattr(self, spec.name), spec.metadata["one_of"]
            low, high = spec.metadata["within"]
            if choices and value not in choices:
                raise CapsNetError(f"{flag(spec.name)} must be one of {choices}, not {value!r}")
            if not choices and not (low <= value <= high and value < math.inf):
                allowed = f"{low} or more" if high == math.inf else f"from {low} to {high}"
                raise CapsNetError(f"{flag(spec.name)} must be {allowed}, not {value}")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


ARTICLE = Settings()
MENDED = replace(ARTICLE, decoder_activation="sigmoid", reconstruction_error="sum", w_stddev=0.1)
PRESETS = {
    "article": ARTICLE,
    "paper": replace(
        MENDED, routing_rounds=3, conv2_relu=False, shift=2, schedule="exponential",
        epochs=20, batch_size=128, decay=0.85,
    ),
    "tuned": replace(
        MENDED, shift=2, warp=1.0, erase=0.25, schedule="linear", epochs=12, batch_size=100,
    ),
}  # fmt: skip


def conv2_size(side: int) -> int:
    return (side - MIN_IMAGE_SIDE) // 2 + 1


def count_primary_capsules(image_shape: ImageShape) -> int:
    return conv2_size(image_shape[0]) * conv2_size(image_shape[1]) * FEATURE_MAPS // CAPS1_DIMS


def training_memory_gb(settings: Settings, shape: ImageShape, classes: int, fast: bool) -> float:
    """Estimate a training step's peak memory. The factors are fitted to the benchmark's peaks."""
    pairs = count_primary_capsules(shape) * classes
    parameters = pairs * CAPS1_DIMS * CAPS2_DIMS + 1024 * math.prod(shape)
    per_pair = 30 * settings.routing_rounds if fast else 400 + 50 * settings.routing_rounds
    per_image = pairs * per_pair + shape[0] * shape[1] * FEATURE_MAPS * 4
    return 0.8 + 4 * (6 * parameters + settings.batch_size * per_image) / 1e9


def check_memory(
    settings: Settings, shape: ImageShape, classes: int, fast: bool, limit_gb: float
) -> None:
    needed = training_memory_gb(settings, shape, classes, fast)
    if needed > limit_gb:
        raise CapsNetError(
            f"{shape[0]}×{shape[1]} images with {classes} classes in batches of "
            f"{settings.batch_size} would need about {needed:,.0f} GB of memory, past the limit of "
            f"{limit_gb:g} GB (--memory-limit); reduce the image size, the number of classes or "
            f"--batch-size{'' if fast else ', or use --fast'}"
        )


# ---- Data ----------------------------------------------------------------------------------------

IDX_FILES = {
    "x_train": "train-images-idx3-ubyte",
    "y_train": "train-labels-idx1-ubyte",
    "x_test": "t10k-images-idx3-ubyte",
    "y_test": "t10k-labels-idx1-ubyte",
}
DOWNLOADS = {  # the address, then the sha256 of each of IDX_FILES
    "mnist": (
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
    "fashion-mnist": (
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    ),
}
VALIDATION_IMAGES = 5000
READ_ERRORS = (OSError, EOFError, ValueError, zlib.error)
NPZ_ERRORS = (*READ_ERRORS, zipfile.BadZipFile, RuntimeError, KeyError, SyntaxError, TokenError)


@dataclass(frozen=True)
class Split:
    pixels: Array  # [images, height, width, channels], 0 to 255
    labels: Array  # [images], int64

    def __getitem__(self, rows: Array | slice) -> "Split":
        return Split(self.pixels[rows], self.labels[rows])

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def images(self) -> Array:
        """What the graph is fed: float32, 0 to 1."""
        return self.pixels.astype(np.float32) / 255


@dataclass(frozen=True)
class Dataset:
    source: str
    train: Split
    validation: Split
    test: Split
    class_names: list[str]

    @property
    def image_shape(self) -> ImageShape:
        _, height, width, channels = self.train.pixels.shape
        return height, width, channels

    def preparation(self) -> str:
        """How `predict` is to prepare a picture: "mnist" if these are centred as MNIST is."""
        sample = self.train.pixels[:: len(self.train) // 500 + 1]
        if self.image_shape != (28, 28, 1) or np.median(sample) > 0:
            return "resize"
        ink = sample[..., 0].astype(np.float64) + 1e-9
        centres = np.tensordot(ink, np.mgrid[:28, :28], ([1, 2], [1, 2])).T / ink.sum((1, 2))
        return "mnist" if np.mean(abs(centres - 14) < 0.6) > 0.95 else "resize"

    def fingerprint(self) -> str:
        """Identify what training sees, however it was stored."""
        digest = hashlib.sha256()
        for split in (self.train, self.validation):
            digest.update(np.ascontiguousarray(split.pixels).data)
            digest.update(split.labels.astype("<i8").data)
        return digest.hexdigest()


def download(name: str) -> Path:
    """Return the cache folder of a named data set, fetching the files that are missing or bad."""
    address, *sums = DOWNLOADS[name]
    folder = Path(os.environ.get("CAPSNET_CACHE") or Path.home() / ".cache" / "capsnet") / name
    for stem, expected in zip(IDX_FILES.values(), sums, strict=True):
        path = folder / f"{stem}.gz"
        if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == expected:
            continue
        try:
            with urllib.request.urlopen(address + path.name, timeout=30) as response:
                content = response.read()
            if hashlib.sha256(content).hexdigest() != expected:
                raise OSError("its sha256 sum is wrong")
        except (OSError, http.client.HTTPException) as error:
            raise CapsNetError(
                f"cannot download {address}{path.name} ({error}); "
                "put the four IDX files in a folder and pass --data FOLDER"
            ) from error
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    return folder


def read_idx(folder: Path, stem: str) -> Array:
    names = [name + end for name in (stem, stem.replace("-idx", ".idx")) for end in (".gz", "")]
    candidates = [folder / name for name in names] + [folder / stem / name for name in names]
    path = next(filter(Path.is_file, candidates), None)
    if path is None:
        raise CapsNetError(f"{folder} has no {stem} or {stem}.gz; it needs the four IDX files")
    try:
        with path.open("rb") as file:
            # Browsers unpack a download and keep its name, so the content decides.
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            magic = stream.read(4)
            if magic not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
                raise ValueError("no IDX header")
            shape = np.frombuffer(stream.read(4 * magic[3]), ">u4").tolist()
            check_data_size(path, math.prod(shape))
            return np.frombuffer(stream.read(math.prod(shape) + 1), np.uint8).reshape(shape)
    except READ_ERRORS as error:
        raise CapsNetError(f"{path} is cut short or damaged ({error})") from error


def check_data_size(path: Path, size: int) -> None:
    if size > DATA_LIMIT_GB * 1e9:
        raise CapsNetError(
            f"{path} would need {size / 1e9:,.1f} GB of memory, past the limit of "
            f"{DATA_LIMIT_GB} GB for data; reduce the image size or the number of images"
        )


def read_npz(path: Path, admit: Callable[[ImageShape, int], None]) -> dict[str, Array]:
    """Read the arrays, once their headers have shown that they are worth unpacking."""
    keys = [*IDX_FILES, "x_val", "y_val", "class_names"]
    try:
        with zipfile.ZipFile(path) as members, np.load(path, allow_pickle=False) as archive:
            keys = [key for key in keys if key in archive]
            wanted = [*IDX_FILES, *(("x_val", "y_val") if {"x_val", "y_val"} & {*keys} else ())]
            if missing := [key for key in wanted if key not in keys]:
                raise CapsNetError(f"{path} lacks {', '.join(missing)}; it has {archive.files}")
            shapes, size = {}, 0
            for key in keys:
                with members.open(f"{key}.npy") as member:
                    np.lib.format.read_magic(member)
                    shapes[key], _, dtype = np.lib.format.read_array_header_1_0(member)
                if dtype.hasobject:
                    raise CapsNetError(
                        f"{key} in {path} is an object array, which is never unpickled; "
                        "save it as a plain array of numbers or strings"
                    )
                size += math.prod(shapes[key]) * dtype.itemsize
            check_data_size(path, size)
            classes = len(np.unique(as_labels(archive["y_train"], "y_train")))
            admit(as_image_shape(shapes["x_train"], "x_train"), classes)
            return {key: archive[key] for key in keys}
    except NPZ_ERRORS as error:
        raise CapsNetError(f"{path} is cut short, damaged or not an .npz ({error})") from error


def as_image_shape(shape: tuple[int, ...], name: str) -> ImageShape:
    if len(shape) not in (3, 4) or 0 in shape or (len(shape) == 4 and shape[1] <= 4 < shape[3]):
        raise CapsNetError(
            f"{name} has shape {shape}; it needs one or more images, "
            "as (images, height, width) or (images, height, width, channels)"
        )
    if min(shape[1:3]) < MIN_IMAGE_SIDE:
        raise CapsNetError(
            f"{shape[1]}×{shape[2]} images are too small for the two convolutions, "
            f"which need at least {MIN_IMAGE_SIDE}×{MIN_IMAGE_SIDE}"
        )
    return shape[1], shape[2], shape[3] if len(shape) == 4 else 1


def as_pixels(images: Array, name: str) -> Array:
    """Bring images in 0 to 1 or 0 to 255 to the form of `Split.pixels`."""
    images = images.reshape(-1, *as_image_shape(images.shape, name))
    if images.dtype.kind not in "buif":
        raise CapsNetError(f"{name} must hold numbers, not {images.dtype}")
    low, high = float(images.min()), float(images.max())
    if not math.isfinite(low + high):
        raise CapsNetError(f"{name} has NaN or infinite pixels")
    if low < -0.001 or high > 255.001 or 1.001 < high < 2:  # 1.2 is neither white nor nearly black
        raise CapsNetError(f"{name} runs from {low:g} to {high:g}; use 0 to 1 or 0 to 255")
    if images.dtype == np.uint8 and high > 1:
        return images
    pixels = images.astype(np.float32) * (255 if high < 2 else 1)
    whole = np.rint(pixels)  # floats that were bytes become those bytes again, even from float16
    return whole.astype(np.uint8) if np.abs(pixels - whole).max() < 0.07 else pixels


def as_labels(labels: Array, name: str) -> Array:
    if labels.dtype.kind not in "buif":
        raise CapsNetError(f"{name} must hold class numbers, not {labels.dtype}")
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise CapsNetError(f"{name}, of shape {labels.shape}, is not a list, a column or one-hot")
    values = labels.astype(np.float64)
    if (bad := values[~((values >= 0) & (values < 2**31) & (values == np.rint(values)))]).size:
        raise CapsNetError(f"label {bad[0]:g} in {name} is out of range; use whole numbers from 0")
    return labels.astype(np.int64)


def as_split(images: Array, labels: Array, part: str) -> Split:
    split = Split(as_pixels(images, f"x_{part}"), as_labels(labels, f"y_{part}"))
    if len(split.pixels) != len(split):
        raise CapsNetError(f"x_{part} has {len(images)} images but y_{part} {len(split)} labels")
    return split


def stratified_share(labels: Array, share: float, seed: int) -> Array:
    """Mark a random share of each class: at least one of its images, and never all of them."""
    rng, chosen = np.random.RandomState(seed), np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        chosen[rows[: min(max(1, round(share * len(rows))), len(rows) - 1)]] = True
    return chosen


def hold_out_validation(train: Split) -> tuple[Split, Split]:
    head = train[:VALIDATION_IMAGES]
    if len(train) >= 10 * VALIDATION_IMAGES and {*head.labels} == {*train.labels}:
        return train[VALIDATION_IMAGES:], head
    # The seed is fixed, so that every run on one data set validates on the same images.
    held = stratified_share(train.labels, min(0.1, VALIDATION_IMAGES / len(train)), ARTICLE.seed)
    if not held.any():
        raise CapsNetError("too few training images to validate on; a class needs at least two")
    return train[~held], train[held]


def numbered_classes(count: int) -> list[str]:
    return [str(label) for label in range(count)]


def name_classes(given: Array | None, labels: Array, run: "Run | None") -> list[str]:
    if given is not None:
        names = given.ravel().tolist()
        return [n.decode(errors="replace") if isinstance(n, bytes) else str(n) for n in names]
    if run:
        return run.class_names
    count, used = int(labels.max()) + 1, len(np.unique(labels))
    if used < 2:
        raise CapsNetError("y_train has one class only; training needs at least two")
    if count > 2 * used:  # a stray 255 must not make 256 classes
        raise CapsNetError(
            f"label {count - 1} in y_train is out of range for its {used} classes; "
            "number them from 0, or give class_names"
        )
    return numbered_classes(count)


def load_data(
    source: str | Path,
    run: "Run | None" = None,
    admit: Callable[[ImageShape, int], None] = lambda image_shape, classes: None,
) -> Dataset:
    """Read a named data set, a folder of IDX files or an .npz, and check it against `run`.

    `admit` may refuse an image shape and a number of classes before the pixels are unpacked.
    """
    path = download(str(source)) if source in DOWNLOADS else Path(source).expanduser().resolve()
    if path.is_dir():
        arrays = {key: read_idx(path, stem) for key, stem in IDX_FILES.items()}
    elif path.exists():
        arrays = read_npz(path, admit)
    else:
        raise CapsNetError(
            f"no data at {source}; --data takes {', '.join(DOWNLOADS)}, a folder or an .npz"
        )
    parts = [part for part in ("train", "val", "test") if f"x_{part}" in arrays]
    splits = {part: as_split(arrays[f"x_{part}"], arrays[f"y_{part}"], part) for part in parts}
    names = name_classes(arrays.get("class_names"), splits["train"].labels, run)
    shape, owner = splits["train"].pixels.shape[1:], "x_train"
    if run:
        shape, owner = run.image_shape, "the checkpoint"
        unnamed = numbered_classes(len(names)) in (names, run.class_names)
        if names != run.class_names and not (unnamed and len(names) == len(run.class_names)):
            raise CapsNetError(f"the classes {names} do not fit the checkpoint's {run.class_names}")
    for part, split in splits.items():
        if (found := split.pixels.shape[1:]) != shape:
            raise CapsNetError(f"images of {found} in x_{part} do not fit the {shape} of {owner}")
        if split.labels.max() >= len(names):
            raise CapsNetError(
                f"label {split.labels.max()} in y_{part} is out of range for the "
                f"{len(names)} classes of {'the checkpoint' if run else 'the data'}"
            )
    if "val" not in splits:
        splits["train"], splits["val"] = hold_out_validation(splits["train"])
    origin = str(source if source in DOWNLOADS else path)
    return Dataset(origin, splits["train"], splits["val"], splits["test"], names)


def load_run_data(run: "Run", source: str | None) -> Dataset:
    """Read the data to score a run on: `source`, or else what it was trained on."""
    data = load_data(source or run.data, run)
    if not source and run.data_fingerprint not in ("", data.fingerprint()):
        raise CapsNetError(f"{run.data} has changed since training; name it with --data")
    return data


def smooth_noise(count: int, height: int, width: int, rng: np.random.RandomState) -> Array:
    """[2, B, height, width] of standard deviation 1: a 7×7 grid of noise, blurred to full size."""

    def blur(size: int) -> Array:
        distances = np.linspace(0, 6, size)[:, None] - np.arange(7)
        weights = np.exp(-(distances**2) / 2)
        return np.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True))

    return np.asarray(blur(height) @ rng.standard_normal((2, count, 7, 7)) @ blur(width).T)


def augment(images: Array, settings: Settings, rng: np.random.RandomState) -> Array:
    """Distort each of [B, height, width, channels] at random, filling with zeros."""
    if not (settings.shift or settings.warp or settings.elastic or settings.flip or settings.erase):
        return images
    count, height, width, _ = images.shape
    angle, zoom_y, zoom_x, shear = 0.12 * settings.warp * rng.uniform(-1, 1, (4, count, 1, 1))
    cos, sin = np.cos(np.radians(100 * angle)), np.sin(np.radians(100 * angle))
    down, right = rng.randint(-settings.shift, settings.shift + 1, (2, count, 1, 1))
    mirror = rng.choice([1, -1 if settings.flip else 1], (count, 1, 1))

    # Where each pixel of the result lies in the original: [B, height, width].
    middle_y, middle_x = (height - 1) / 2, (width - 1) / 2
    grid_y, grid_x = np.mgrid[:height, :width]
    y = (grid_y - middle_y - down) * (1 + zoom_y)
    x = (grid_x - middle_x - right) * (1 + zoom_x) * mirror + shear * y
    bend_y, bend_x = settings.elastic * smooth_noise(count, height, width, rng)
    rows = np.clip(cos * y - sin * x + bend_y + middle_y, -1, height) + 1
    columns = np.clip(sin * y + cos * x + bend_x + middle_x, -1, width) + 1

    padded = np.pad(images, [(0, 0), (1, 2), (1, 2), (0, 0)])
    image, result = np.arange(count)[:, None, None], np.zeros_like(images)
    for row in (rows.astype(int), rows.astype(int) + 1):  # bilinear: the four nearest pixels
        for column in (columns.astype(int), columns.astype(int) + 1):
            weight = (1 - abs(rows - row)) * (1 - abs(columns - column))
            result += weight[..., None] * padded[image, row, column]

    centre_y, centre_x, chance = rng.uniform(0, 1, (3, count, 1, 1))
    half_y, half_x = rng.uniform(0.08, 0.22, (2, count, 1, 1))
    inside = (abs(grid_y / height - centre_y) < half_y) & (abs(grid_x / width - centre_x) < half_x)
    result[inside & (chance < settings.erase)] = 0
    return result


def training_batch(train: Split, settings: Settings, step: int) -> tuple[Array, Array]:
    """Return a step's images and labels. Seed and step decide them, so resumes are exact."""
    epoch, position = divmod(step, math.ceil(len(train) / settings.batch_size))
    order = random_state(settings.seed, "order", epoch).permutation(len(train))
    batch = train[order[position * settings.batch_size :][: settings.batch_size]]
    rng = random_state(settings.seed, "augment", step)
    return augment(batch.images, settings, rng), batch.labels


def random_state(*key: object) -> np.random.RandomState:
    return np.random.RandomState(list(repr(key).encode()))  # its stream is the same in every numpy


# ---- The graph, in the article's order -----------------------------------------------------------

NAMED_TENSORS = "named_tensors"


def keep(tensor: tf.Tensor) -> tf.Tensor:
    """List a tensor among those that `build_graph` returns."""
    tf.add_to_collection(NAMED_TENSORS, tensor)
    return tensor


def variable(name: str, shape: Sequence[int], initializer: Any) -> tf.Variable:
    # TensorFlow 1's kind of variable, whose value can be fetched by name.
    return tf.get_variable(name, shape, tf.float32, initializer, use_resource=False)


def initial_seed(name: str, settings: Settings) -> int:
    """Seed each variable by its name, so that both graphs start from the same weights."""
    return int(random_state(settings.seed, name).randint(2**31 - 1))


def layer_weights(name: str, shape: list[int], settings: Settings) -> list[tf.Variable]:
    glorot = tf.glorot_uniform_initializer(initial_seed(name, settings))
    kernel = variable(f"{name}/kernel", shape, glorot)
    return [kernel, variable(f"{name}/bias", shape[-1:], tf.zeros_initializer())]


def convolve(inputs: tf.Tensor, weights: list[tf.Variable], stride: int) -> tf.Tensor:
    kernel, bias = weights
    # A lone image gets a black companion: oneDNN can take seconds over a batch of one.
    count = tf.shape(inputs)[0]
    padded = tf.pad(inputs, [[0, tf.maximum(0, 2 - count)], [0, 0], [0, 0], [0, 0]])
    inputs = tf.reshape(padded, [-1, *inputs.shape[1:]])  # LiteRT needs to know the sizes
    return tf.nn.bias_add(tf.nn.conv2d(inputs, kernel, stride, "VALID"), bias)[:count]


def safe_norm(s: tf.Tensor, axis: int, keepdims: bool = False, name: str = "norm") -> tf.Tensor:
    """A vector's length, with a finite gradient at zero."""
    return tf.sqrt(tf.reduce_sum(tf.square(s), axis, keepdims) + 1e-7, name=name)


def squash(s: tf.Tensor, axis: int, name: str = "squash") -> tf.Tensor:
    """Keep each vector's direction, and bring its length into 0 to 1."""
    squared_norm = tf.reduce_sum(tf.square(s), axis, keepdims=True)
    factor = squared_norm / (1 + squared_norm) / tf.sqrt(squared_norm + 1e-7)
    return tf.multiply(factor, s, name=name)


def primary_capsules(X: tf.Tensor, settings: Settings, fast: bool) -> tf.Tensor:
    """Images to [B, N, 8]."""
    height, width, channels = X.shape[1:]
    window = [KERNEL_SIZE, KERNEL_SIZE]
    weights1 = layer_weights("conv1", [*window, channels, FEATURE_MAPS], settings)
    weights2 = layer_weights("conv2", [*window, FEATURE_MAPS, FEATURE_MAPS], settings)
    if fast and winograd_pays(height, width, settings.batch_size):
        conv2 = winograd_convolutions(X, weights1, weights2)
    else:
        conv1 = keep(tf.nn.relu(convolve(X, weights1, stride=1), name="conv1"))  # B,20,20,256
        conv2 = convolve(conv1, weights2, stride=2)
    activation = tf.nn.relu if settings.conv2_relu else tf.identity
    conv2 = keep(activation(conv2, name="conv2"))  # B,6,6,256
    capsules = count_primary_capsules((height, width, channels))
    caps1_raw = keep(tf.reshape(conv2, [-1, capsules, CAPS1_DIMS], name="caps1_raw"))
    return keep(squash(caps1_raw, axis=-1, name="caps1_output"))


def predict_capsules(caps1_output: tf.Tensor, W: tf.Variable) -> tf.Tensor:
    """What each primary capsule expects of each class capsule: [B, N, K, 16, 1]."""
    batch_size, classes = tf.shape(caps1_output)[0], W.shape[2]
    W_tiled = keep(tf.tile(W, [batch_size, 1, 1, 1, 1], name="W_tiled"))  # B,N,K,16,8
    expanded = keep(tf.expand_dims(caps1_output, -1, name="caps1_output_expanded"))  # B,N,8,1
    tile = keep(tf.expand_dims(expanded, 2, name="caps1_output_tile"))  # B,N,1,8,1
    tiled = keep(tf.tile(tile, [1, 1, classes, 1, 1], name="caps1_output_tiled"))  # B,N,K,8,1
    return keep(tf.matmul(W_tiled, tiled, name="caps2_predicted"))


def round_suffix(number: int) -> str:
    return f"_round_{number}" if number > 1 else ""


def route(caps2_predicted: tf.Tensor, rounds: int) -> tf.Tensor:
    """Routing by agreement. Returns the class capsules, [B, 1, K, 16, 1]."""
    capsules, classes = caps2_predicted.shape[1:3]
    shape = [tf.shape(caps2_predicted)[0], capsules, classes, 1, 1]
    raw_weights = keep(tf.zeros(shape, name="raw_weights"))  # B,N,K,1,1
    for number in range(1, rounds + 1):
        suffix, output_name = round_suffix(number), f"caps2_output_round_{number}"
        # Each primary capsule shares itself out among the classes.
        weights = keep(tf.identity(tf.nn.softmax(raw_weights, axis=2), f"routing_weights{suffix}"))
        weighted = keep(tf.multiply(weights, caps2_predicted, f"weighted_predictions{suffix}"))
        weighted_sum = keep(tf.reduce_sum(weighted, 1, keepdims=True, name=f"weighted_sum{suffix}"))
        output = keep(squash(weighted_sum, axis=-2, name=output_name))  # B,1,K,16,1
        if number < rounds:
            # A prediction that points the way the result does gets a larger share next round.
            tiled = keep(tf.tile(output, [1, capsules, 1, 1, 1], name=f"{output_name}_tiled"))
            agreement = keep(
                tf.matmul(caps2_predicted, tiled, transpose_a=True, name=f"agreement{suffix}")
            )  # B,N,K,1,1
            raw_weights = keep(tf.add(raw_weights, agreement, f"raw_weights_round_{number + 1}"))
    return output


def classify(caps2_output: tf.Tensor) -> tf.Tensor:
    """The class whose capsule is longest: [B]."""
    y_proba = keep(safe_norm(caps2_output, axis=-2, name="y_proba"))  # B,1,K,1
    y_proba_argmax = keep(tf.argmax(y_proba, axis=2, name="y_proba_argmax"))  # B,1,1
    return keep(tf.squeeze(y_proba_argmax, axis=[1, 2], name="y_pred"))


def margin_loss(caps2_output: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Ask for a length over 0.9 from the true class, and under 0.1 from the others."""
    classes = caps2_output.shape[2]
    T = keep(tf.one_hot(y, classes, name="T"))  # B,K
    norm = keep(safe_norm(caps2_output, axis=-2, keepdims=True, name="caps2_output_norm"))
    lengths = tf.reshape(norm, [-1, classes])
    present_error = keep(tf.square(tf.maximum(0.0, 0.9 - lengths), name="present_error"))
    absent_error = keep(tf.square(tf.maximum(0.0, lengths - 0.1), name="absent_error"))
    L = keep(tf.add(T * present_error, 0.5 * (1 - T) * absent_error, name="L"))  # B,K
    return keep(tf.reduce_mean(tf.reduce_sum(L, axis=1), name="margin_loss"))


def mask_capsules(caps2_output: tf.Tensor, y: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """Zero every capsule but the label's, in training, or the prediction's: [B, K·16]."""
    classes = caps2_output.shape[2]
    with_labels = keep(tf.placeholder_with_default(False, (), name="mask_with_labels"))
    targets = keep(tf.where_v2(with_labels, y, y_pred, name="reconstruction_targets"))  # B
    mask = keep(tf.one_hot(targets, classes, name="reconstruction_mask"))  # B,K
    mask = tf.reshape(mask, [-1, 1, classes, 1, 1])
    masked = keep(tf.multiply(caps2_output, mask, name="caps2_output_masked"))  # B,1,K,16,1
    return keep(tf.reshape(masked, [-1, classes * CAPS2_DIMS], name="decoder_input"))


def decode(decoder_input: tf.Tensor, pixels: int, settings: Settings) -> tf.Tensor:
    """Draw the image again from one capsule: [B, P]."""

    def dense(inputs: tf.Tensor, units: int, activation: Any, name: str) -> tf.Tensor:
        kernel, bias = layer_weights(name, [inputs.shape[1], units], settings)
        return keep(activation(tf.nn.bias_add(tf.matmul(inputs, kernel), bias), name=name))

    hidden1 = dense(decoder_input, 512, tf.nn.relu, "hidden1")
    hidden2 = dense(hidden1, 1024, tf.nn.relu, "hidden2")
    # The article's softmax makes the pixels sum to 1, so it cannot draw a digit.
    activation = tf.nn.softmax if settings.decoder_activation == "softmax" else tf.sigmoid
    return dense(hidden2, pixels, activation, "decoder_output")


def total_loss(
    X: tf.Tensor, decoded: tf.Tensor, margin: tf.Tensor, settings: Settings
) -> tf.Tensor:
    pixels = decoded.shape[1]
    X_flat = keep(tf.reshape(X, [-1, pixels], name="X_flat"))
    squared_difference = keep(tf.square(X_flat - decoded, name="squared_difference"))  # B,P
    reconstruction_loss = keep(tf.reduce_mean(squared_difference, name="reconstruction_loss"))
    alpha = settings.reconstruction_weight
    if settings.reconstruction_error == "sum":
        alpha *= pixels
    return keep(tf.add(margin, alpha * reconstruction_loss, name="loss"))


def build_graph(
    settings: Settings = ARTICLE,
    image_shape: ImageShape = (28, 28, 1),
    classes: int = 10,
    *,
    fast: bool = False,
    routing: Routing | None = None,
) -> Tensors:
    """Build the network in the default graph, and return its tensors by name, in order.

    `routing` replaces the step from the primary capsules to the class capsules.
    """
    if tf.executing_eagerly():  # outside `with tf.Graph().as_default()`
        with tf.get_default_graph().as_default():
            return build_graph(settings, image_shape, classes, fast=fast, routing=routing)

    X = keep(tf.placeholder(tf.float32, [None, *image_shape], name="X"))
    caps1_output = primary_capsules(X, settings, fast)
    normal = tf.random_normal_initializer(0, settings.w_stddev, initial_seed("W", settings))
    W = keep(variable("W", [1, caps1_output.shape[1], classes, CAPS2_DIMS, CAPS1_DIMS], normal))
    if routing or fast:
        routing = routing or route_without_predictions
        caps2_output = routing(caps1_output, W, settings.routing_rounds)
    else:
        caps2_output = route(predict_capsules(caps1_output, W), settings.routing_rounds)
    y_pred = classify(caps2_output)

    y = keep(tf.placeholder(tf.int64, [None], name="y"))
    margin = margin_loss(caps2_output, y)
    decoded = decode(mask_capsules(caps2_output, y, y_pred), math.prod(image_shape), settings)
    loss = total_loss(X, decoded, margin, settings)

    correct = keep(tf.equal(y, y_pred, name="correct"))
    keep(tf.reduce_mean(tf.cast(correct, tf.float32), name="accuracy"))
    rate = tf.placeholder_with_default(float(settings.learning_rate), (), name="learning_rate")
    optimizer = tf.train.AdamOptimizer(rate)
    # GATE_GRAPH: no variable changes until every gradient is known.
    training_op = optimizer.minimize(loss, gate_gradients=optimizer.GATE_GRAPH, name="training_op")
    named = {tensor.op.name: tensor for tensor in tf.get_collection(NAMED_TENSORS)}
    # The last round's output has a second name that does not depend on the number of rounds.
    extras = {"caps2_output": tf.identity(caps2_output, "caps2_output"), "learning_rate": rate}
    return named | {"training_op": training_op} | extras


# ---- The fast equivalents of two steps (--fast; docs/fast.md) ------------------------------------

WINOGRAD_POINTS = (0, 1, -1, 2, -2, 0.5)  # and infinity
TILE = 3  # outputs along one side of a tile
TILE_INPUTS = 13  # the inputs that they see; also the products that they take
FROM_WEIGHTS = "from_weights"  # tensors that an evaluation computes once, not for each batch


def route_without_predictions(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> tf.Tensor:
    """`route(predict_capsules(...))`, with the sums reordered so that nothing is tiled."""
    _, capsules, classes, _, _ = W.shape
    inner = CAPS1_DIMS * capsules
    u = tf.transpose(caps1_output, [0, 2, 1])  # B,8,N
    all_W = tf.reshape(tf.transpose(tf.reshape(W, [capsules, -1])), [-1, inner])  # K·16,8·N
    tf.add_to_collection(FROM_WEIGHTS, all_W)
    class_Ws = tf.split(all_W, classes)  # one class at a time stays in the CPU's cache

    # Round 1 shares equally, so all the classes are one matmul.
    sums = tf.matmul(tf.reshape(u, [-1, inner]), all_W, transpose_b=True) / classes
    outputs = [squash(tf.reshape(sums, [-1, classes, CAPS2_DIMS]), axis=-1)]  # each B,K,16
    for _ in range(1, rounds):
        # Agreement u·(Wᵀv) is linear in v, so the raw weights come from the sum of the outputs.
        agreements = []
        for v, class_W in zip(tf.unstack(tf.add_n(outputs), axis=1), class_Ws, strict=True):
            pulled_back = tf.reshape(tf.matmul(v, class_W), [-1, CAPS1_DIMS, capsules])
            agreements.append(tf.reduce_sum(pulled_back * u, axis=1, keepdims=True))
        raw_weights = tf.stack(agreements)  # K,B,1,N
        # Softmax over the classes, written out because tf.nn.softmax would transpose.
        powers = tf.exp(raw_weights - tf.stop_gradient(tf.reduce_max(raw_weights, axis=0)))
        couplings = tf.unstack(powers / tf.reduce_sum(powers, axis=0))
        sums = [
            tf.matmul(tf.reshape(coupling * u, [-1, inner]), class_W, transpose_b=True)
            for coupling, class_W in zip(couplings, class_Ws, strict=True)
        ]
        outputs.append(squash(tf.stack(sums, axis=1), axis=-1))
    for number, output in enumerate(outputs, 1):
        shape, name = [-1, 1, classes, CAPS2_DIMS, 1], f"caps2_output_round_{number}"
        caps2_output = keep(tf.reshape(output, shape, name=name))
    return caps2_output


def winograd_pays(height: int, width: int, batch_size: int) -> bool:
    """Whether the products saved outweigh the transforms. On a GPU, cuDNN chooses for itself."""
    rows, columns = conv2_size(height), conv2_size(width)
    tiles = math.ceil(rows / TILE) * math.ceil(columns / TILE)
    saved = batch_size * (rows * columns * KERNEL_SIZE**2 - 2 * tiles * TILE_INPUTS**2)
    return saved > 4000 and not tf.config.get_visible_devices("GPU")


def cook_toom(taps: int) -> tuple[Array, Array, Array]:
    """Matrices such that `outputs @ ((kernel @ g) * (inputs @ d))` slides g along d, TILE times."""
    points = WINOGRAD_POINTS[: TILE + taps - 2]

    def vandermonde(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(vandermonde(TILE + taps - 1)).T, vandermonde(taps), vandermonde(TILE).T


def winograd_transforms(size: int) -> tuple[Array, Array, Array]:
    """The three transforms along one axis of conv2, for `size` outputs in `tiles` tiles.

    Nine taps at stride 2 are five taps on the even inputs (7 products) and four on the odd (6).
    Returns inputs [13·tiles, 2·size + 7], kernel [13, 9] and outputs [size, 13·tiles].
    """
    tiles = math.ceil(size / TILE)
    inputs = np.zeros((TILE_INPUTS, tiles, 2 * TILE * tiles + 7), np.float32)
    kernel = np.zeros((TILE_INPUTS, KERNEL_SIZE), np.float32)
    outputs = np.zeros((tiles, TILE, TILE_INPUTS, tiles), np.float32)
    for parity, taps, products in ((0, 5, slice(0, 7)), (1, 4, slice(7, 13))):
        tile_inputs, kernel[products, parity::2], tile_outputs = cook_toom(taps)
        for tile in range(tiles):
            start = 2 * TILE * tile
            inputs[products, tile, start + parity : start + TILE_INPUTS : 2] = tile_inputs
            outputs[tile, :, products, tile] = tile_outputs
    inputs = inputs.reshape(TILE_INPUTS * tiles, -1)[:, : 2 * size + 7]  # cuts a partial last tile
    return inputs, kernel, outputs.reshape(TILE * tiles, -1)[:size]


def winograd_convolutions(
    X: tf.Tensor, weights1: list[tf.Variable], weights2: list[tf.Variable]
) -> tf.Tensor:
    """conv1, its ReLU and conv2 as matmuls: [B, 6, 6, 256], before conv2's ReLU.

    Activations are kept as (row, column, B, channel), so that a transform along the rows or the
    columns is one matmul. The shapes are MNIST's: 2 × 2 tiles, which see 19 × 19 of conv1.
    """
    (kernel1, bias1), (kernel2, bias2) = weights1, weights2
    rows, columns = conv2_size(X.shape[1]), conv2_size(X.shape[2])
    row_inputs, taps, _ = winograd_transforms(rows)
    column_inputs, _, column_outputs = winograd_transforms(columns)
    height, width = row_inputs.shape[1], column_inputs.shape[1]
    n, maps, row_tiles = TILE_INPUTS, FEATURE_MAPS, len(row_inputs) // TILE_INPUTS

    # conv1: gather each patch's pixels, and a 1 that meets the bias.
    places = np.arange(math.prod(X.shape[1:]), dtype=np.int32).reshape(X.shape[1:])
    windows = np.lib.stride_tricks.sliding_window_view(places, kernel1.shape[:3])
    windows = windows[:height, :width].reshape(height * width, -1).T
    windows = np.pad(windows, [(0, 1), (0, 0)], constant_values=places.size)  # 82,19·19
    pixels = tf.pad(
        tf.transpose(tf.reshape(X, [-1, places.size])), [(0, 1), (0, 0)], constant_values=1
    )
    patches = tf.reshape(tf.gather(pixels, windows), [len(windows), -1])  # 82,19·19·B
    filters = tf.concat([tf.reshape(kernel1, [-1, maps]), [bias1]], axis=0)  # 82,256
    conv1 = tf.nn.relu(tf.matmul(patches, filters, transpose_a=True))  # 19·19·B,256

    # Transform along the rows. Each of the 13 bands that result then stays in the CPU's cache.
    input_bands = tf.matmul(row_inputs, tf.reshape(conv1, [height, -1]))  # 13·2,19·B·256
    kernel_bands = tf.matmul(taps, tf.reshape(kernel2, [KERNEL_SIZE, -1]))  # 13,9·256·256
    bands = []
    for inputs, kernel in zip(tf.split(input_bands, n), tf.split(kernel_bands, n), strict=True):
        inputs = tf.transpose(tf.reshape(inputs, [row_tiles, width, -1]), [1, 0, 2])
        inputs = tf.matmul(column_inputs, tf.reshape(inputs, [width, -1]))  # 13·2,2·B·256
        kernel = tf.matmul(taps, tf.reshape(kernel, [KERNEL_SIZE, -1]))  # 13,256·256
        tf.add_to_collection(FROM_WEIGHTS, kernel)
        products = tf.matmul(
            tf.reshape(inputs, [n, -1, maps]), tf.reshape(kernel, [n, maps, maps])
        )  # 13,2·2·B,256
        bands.append(tf.matmul(column_outputs, tf.reshape(products, [len(column_inputs), -1])))
    outputs = tf.stack(bands)  # 13,6,2·B·256
    outputs = tf.matmul(winograd_transforms(TILE)[2], tf.reshape(outputs, [n, -1]))  # 3,6·2·B·256
    outputs = tf.reshape(outputs, [TILE, columns, row_tiles, -1, maps])
    outputs = tf.reshape(
        tf.transpose(outputs, [3, 2, 0, 1, 4]), [-1, row_tiles * TILE, columns, maps]
    )
    return outputs[:, :rows] + bias2


# ---- Checkpoints ---------------------------------------------------------------------------------

FORMAT_VERSION = 1
RUN_FILE = "run.json"
STATE_FILE = re.compile(r"((?:best|latest)-(\d+))\.(index|data-\d+-of-\d+)(\.tempstate\d+)?")
METRICS = ("loss", "accuracy", "margin_loss", "reconstruction_loss")


@dataclass
class Run:
    """What a checkpoint folder's run.json holds. Replacing that file is what commits a save."""

    settings: Settings
    image_shape: ImageShape
    class_names: list[str]
    data: str = "mnist"
    data_fingerprint: str = ""
    preparation: str = "mnist"
    init_from: str | None = None
    step: int = 0
    seconds: float = 0.0
    epoch_loss_sum: float = 0.0  # over the images of the epoch under way
    best_loss: float | None = None
    best: str | None = None  # the prefixes of the two saved states
    latest: str | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    format_version: int = FORMAT_VERSION


def write_atomically(path: Path, content: bytes) -> None:
    """Leave either the old file or the new one, whatever happens meanwhile."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        flush_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # Windows cannot open a folder
        flush_to_disk(path.parent)


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_run(folder: Path) -> Run:
    path = folder / RUN_FILE
    try:
        saved = json.loads(path.read_bytes())
        if saved["format_version"] > FORMAT_VERSION:
            raise CapsNetError(
                f"{folder} has checkpoint format {saved['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}; upgrade capsnet"
            )
        height, width, channels = map(int, saved["image_shape"])
        saved |= {"settings": Settings(**saved["settings"]), "step": int(saved["step"])}
        run = Run(**saved | {"image_shape": (height, width, channels)})
        if not (isinstance(run.best or run.latest, str) and len(run.class_names)):
            raise ValueError("it names no saved state or no classes")
    except (ValueError, KeyError, TypeError) as error:
        raise CapsNetError(f"the checkpoint's {path} is damaged ({error!r})") from error
    return run


def is_prefix(path: Path) -> bool:
    return Path(f"{path}.index").is_file()


@contextlib.contextmanager
def reading(prefix: Path) -> Iterator[str]:
    """Yield a name for TensorFlow to open. It takes `[` for a pattern, so hide the folder."""
    try:
        if not is_prefix(prefix):
            raise ValueError(f"{prefix.name}.index is missing")
        with contextlib.chdir(prefix.parent):
            yield f"./{prefix.name}"
    except (tf.errors.OpError, ValueError, LookupError, RuntimeError) as error:
        cause = type(error).__name__ if isinstance(error, tf.errors.OpError) else error
        raise CapsNetError(f"the checkpoint {prefix} is cut short or damaged ({cause})") from error


def find_checkpoint(checkpoint: str | Path) -> tuple[Run, Path]:
    """Return the run, and the prefix of its best state, or of its latest if none is best yet."""
    path = Path(checkpoint).expanduser()
    if (path / RUN_FILE).is_file():
        run = read_run(path)
        return run, path / str(run.best or run.latest)
    if not is_prefix(path):
        raise CapsNetError(f"no checkpoint at {path}; train first, or name one with --checkpoint")
    if STATE_FILE.fullmatch(f"{path.name}.index"):
        return read_run(path.parent), path
    with reading(path) as name:  # the article's listing wrote it, and recorded only shapes
        shapes = dict(tf.train.list_variables(name))
        channels, classes = shapes["conv1/kernel"][2], shapes["W"][2]
        side = math.isqrt(shapes["decoder_output/bias"][0] // channels)
    return Run(ARTICLE, (side, side, channels), numbered_classes(classes)), path


def load_state(session: tf.Session, prefix: Path, variables: list[tf.Variable]) -> None:
    with reading(prefix) as name:
        reader = tf.train.NewCheckpointReader(name)
        for each in variables:
            session.run(each.initializer, {each.initial_value: reader.get_tensor(each.op.name)})


def remove_unused_files(folder: Path) -> None:
    """Delete the states that run.json does not name, and what an interrupted save left."""
    run = read_run(folder) if (folder / RUN_FILE).exists() else None
    for path in folder.iterdir():
        state = STATE_FILE.fullmatch(path.name)
        unused = state and not (run and state[1] in (run.best, run.latest))
        if unused or path.match(f".{RUN_FILE}.*.partial") or path.match(".history.csv.*.partial"):
            path.unlink()


def save_run(
    session: tf.Session, saver: tf.train.Saver, folder: Path, run: Run, best: bool
) -> None:
    """Write each new state under a fresh prefix, then switch run.json to it in one step."""
    saved = {run.best, run.latest}
    run.latest = f"latest-{run.step}"
    run.best = f"best-{run.step}" if best else run.best
    try:
        for name in {run.best, run.latest} - saved:
            with contextlib.chdir(folder):
                saver.save(session, f"./{name}", write_meta_graph=False, write_state=False)
            for path in folder.glob(f"{name}.*"):
                flush_to_disk(path)
        write_atomically(folder / RUN_FILE, json.dumps(asdict(run), indent=1).encode())
        if run.history:
            lines = [",".join(run.history[0])]
            lines += [",".join(f"{value:.7g}" for value in row.values()) for row in run.history]
            write_atomically(folder / "history.csv", "\n".join([*lines, ""]).encode())
    except (OSError, tf.errors.OpError) as error:
        cause = str(error) if isinstance(error, OSError) else error.message.split("; ")[-1]
        raise CapsNetError(
            f"cannot save in {folder} ({cause.splitlines()[0]}); is the disk full? "
            "Earlier saves are intact"
        ) from error
    finally:
        remove_unused_files(folder)


def not_finite(run: Run) -> CapsNetError:
    return CapsNetError(
        f"the loss or the weights are not finite at step {run.step}, so training stopped and left "
        "the checkpoints as they were; try a new run with a lower --learning-rate"
    )


@contextlib.contextmanager
def exclusive_use(folder: Path) -> Iterator[None]:
    """Lock a folder. SQLite's lock works on every system, and ends when its process does."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "lock").touch()
    with contextlib.closing(sqlite3.connect(folder / "lock", timeout=0)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            raise CapsNetError(f"{folder} is in use by another train ({error})") from error
        yield


class Network:
    """A run's graph in an open Session. `restore` returns one."""

    def __init__(self, run: Run, fast: bool = False, routing: Routing | None = None) -> None:
        self.run = run
        with tf.Graph().as_default():
            sizes = run.image_shape, len(run.class_names)
            self.tensors = build_graph(run.settings, *sizes, fast=fast, routing=routing)
            self.session = tf.Session()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.session.close()

    def feeds(self, split: Split) -> Iterator[dict[tf.Tensor, Array]]:
        """Yield a feed for each batch, the last short one included."""
        derived = self.session.graph.get_collection(FROM_WEIGHTS)
        fixed = dict(zip(derived, self.session.run(derived), strict=True))
        for start in range(0, len(split), self.run.settings.batch_size):
            batch = split[start : start + self.run.settings.batch_size]
            yield fixed | {self.tensors["X"]: batch.images, self.tensors["y"]: batch.labels}

    def fetch(self, name: str, images: ArrayLike, labels: ArrayLike | None = None) -> Array:
        """Compute a named tensor for any number of images, in 0 to 1 or 0 to 255.

        Only the losses, `accuracy` and the other tensors that compare with `y` need `labels`.
        """
        if name not in self.tensors or name == "training_op":
            raise CapsNetError(f"this graph has no tensor {name!r}; it has {list(self.tensors)}")
        if labels is None and name in ("y", "T", "L", "margin_loss", "loss", "correct", "accuracy"):
            raise CapsNetError(f"{name} needs labels")
        images, shape = np.asarray(images), self.run.image_shape
        if images.shape in (shape, shape[:2]):
            images = images[None]
        labels = np.zeros(images.shape[:1]) if labels is None else np.atleast_1d(labels)
        split = as_split(images, labels, "input")
        if split.pixels.shape[1:] != shape:
            raise CapsNetError(f"images of {images.shape[1:]} do not fit the checkpoint's {shape}")
        if split.labels.max() >= len(self.run.class_names):
            raise CapsNetError(f"label {split.labels.max()} is out of range for the checkpoint")
        tensor = self.tensors[name]
        if name in METRICS:
            return np.asarray(self.score(split)[name])
        if tensor.shape.as_list()[:1] != [None]:  # no batch axis
            return np.asarray(self.session.run(tensor))
        return np.concatenate([self.session.run(tensor, feed) for feed in self.feeds(split)])

    def score(self, split: Split, on_batch: Callable[[], None] = lambda: None) -> dict[str, float]:
        """Average the losses and the accuracy over every image, masking by prediction."""
        totals = dict.fromkeys(METRICS, 0.0)
        for feed in self.feeds(split):
            on_batch()
            values = self.session.run({name: self.tensors[name] for name in METRICS}, feed)
            for name, value in values.items():
                total = float(value) * len(feed[self.tensors["y"]])
                totals[name] += round(total) if name == "accuracy" else total
        return {name: total / len(split) for name, total in totals.items()}


def restore(
    checkpoint: str | Path = DEFAULT_CHECKPOINT,
    *,
    fast: bool = False,
    batch_size: int | None = None,
    routing: Routing | None = None,
) -> Network:
    """Open the best weights of a run's folder, or a bare checkpoint prefix."""
    run, prefix = find_checkpoint(checkpoint)
    if batch_size is not None:
        run.settings = replace(run.settings, batch_size=batch_size)
    network = Network(run, fast, routing)
    with network.session.graph.as_default():
        load_state(network.session, prefix, tf.trainable_variables())
    return network


# ---- The Session loop ----------------------------------------------------------------------------


def learning_rate_at(settings: Settings, step: int, steps_per_epoch: int) -> float:
    if settings.schedule == "exponential":
        return float(settings.learning_rate * settings.decay ** (step / steps_per_epoch))
    if settings.schedule == "linear":  # up for the first twentieth, then down to zero
        done = (step + 0.5) / (settings.epochs * steps_per_epoch)
        return settings.learning_rate * min(done / 0.05, (1 - done) / 0.95)
    return settings.learning_rate


class Interrupted(Exception):
    """Ctrl-C or SIGTERM, held back until the run can be saved. Its argument is the signal."""


@contextlib.contextmanager
def deferred_signals() -> Iterator[Callable[[], None]]:
    """Yield a function that raises `Interrupted` if a signal has come."""
    received: list[int] = []

    def check() -> None:
        if received:
            raise Interrupted(received[0])

    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            previous = signal.signal(number, lambda number, frame: received.append(number))
            stack.callback(signal.signal, number, previous)
        yield check


class Progress:
    """A line that a terminal rewrites at every step, and that a log gets twice a minute."""

    def __init__(self, first_step: int, last_step: int, fast: bool) -> None:
        self.first_step, self.last_step = first_step, last_step
        self.hint = "" if fast else "  (--fast trains the same network several times faster)\n"
        self.started, self.shown = time.monotonic(), -math.inf

    def show(self, step: int, text: str) -> None:
        now, timed_steps = time.monotonic(), step - self.first_step - 1
        if timed_steps == 0:
            self.started = now  # the first step also prepares the graph
        elif sys.stdout.isatty() or now - self.shown > 30:
            left = round((now - self.started) / timed_steps * (self.last_step - step))
            end = self.hint or ("\r" if sys.stdout.isatty() else "\n")
            clock = f"{left // 3600}:{left // 60 % 60:02}:{left % 60:02}"
            print(f"{text}  {clock} left ", end=end, flush=True)
            self.shown, self.hint = now, ""


def record_epoch(run: Run, row: dict[str, float], events: tf.summary.FileWriter) -> bool:
    """Add a validated epoch to the history, and return whether it is the best so far."""
    if not math.isfinite(row["val_loss"]):
        raise not_finite(run)
    improved = run.best_loss is None or row["val_loss"] < run.best_loss
    run.best_loss = row["val_loss"] if improved else run.best_loss
    run.history.append({"epoch": len(run.history) + 1, "step": run.step} | row)
    run.epoch_loss_sum = 0.0
    values = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in row.items()]
    events.add_summary(tf.Summary(value=values), run.step)
    events.flush()
    line = (
        f"Epoch {len(run.history)}/{run.settings.epochs}  Val accuracy: {row['val_accuracy']:.2%}"
        f"  Loss: {row['val_loss']:.6f}{' (improved)' if improved else ''}"
    )
    print(line.ljust(70 * sys.stdout.isatty()), flush=True)
    return improved


def training_loop(
    network: Network, data: Dataset, folder: Path, options: argparse.Namespace
) -> None:
    run, session, tensors = network.run, network.session, network.tensors
    settings, saver = run.settings, tf.train.Saver(max_to_keep=None)
    steps_per_epoch = math.ceil(len(data.train) / settings.batch_size)
    total_steps = settings.epochs * steps_per_epoch
    last_step = min(total_steps, total_steps if options.max_steps is None else options.max_steps)
    progress, saved_at = Progress(run.step, last_step, options.fast), time.monotonic()

    def save(best: bool = False) -> None:
        nonlocal saved_at
        # Weights can be finite and yet so large that the next loss is not.
        loss = network.score(data.validation[: settings.batch_size])["loss"]
        finite = (np.isfinite(session.run(each)).all() for each in tf.global_variables())
        if not (math.isfinite(loss) and all(finite)):
            raise not_finite(run)
        run.seconds, saved_at = run.seconds + time.monotonic() - saved_at, time.monotonic()
        save_run(session, saver, folder, run, best)

    def train_step() -> None:
        images, labels = training_batch(data.train, settings, run.step)
        rate = learning_rate_at(settings, run.step, steps_per_epoch)
        feed = {"X": images, "y": labels, "mask_with_labels": True, "learning_rate": rate}
        _, loss = session.run(
            [tensors["training_op"], tensors["loss"]], {tensors[key]: feed[key] for key in feed}
        )
        if not math.isfinite(loss):
            raise not_finite(run)
        run.step += 1
        run.epoch_loss_sum += float(loss) * len(labels)
        position = f"Epoch {len(run.history) + 1}/{settings.epochs}  step {run.step}/{total_steps}"
        progress.show(run.step, f"{position}  loss {loss:.5f}")

    with (
        deferred_signals() as check_signals,
        tf.summary.FileWriter(str(folder), session.graph) as events,
    ):
        print(
            f"{'Resuming at step ' + str(run.step) if run.latest else 'Training'}: "
            f"{len(data.train)} images to train on, {len(data.validation)} to validate, "
            f"{len(run.class_names)} classes",
            flush=True,
        )
        try:
            save(best=run.best is None and run.best_loss is not None)
            while True:
                if run.step == (len(run.history) + 1) * steps_per_epoch:
                    scores = network.score(data.validation, check_signals)
                    row = {f"val_{name}": value for name, value in scores.items()}
                    row["train_loss"] = run.epoch_loss_sum / len(data.train)
                    row["seconds"] = round(run.seconds + time.monotonic() - saved_at, 1)
                    save(best=record_epoch(run, row, events))
                if run.step >= last_step:
                    break
                if time.monotonic() - saved_at >= options.save_every:
                    save()
                check_signals()
                train_step()
        except Interrupted:
            save()
            print(f"\nSaved at step {run.step}; run train again to resume")
            raise
        save()
    ending = "Finished" if run.step >= total_steps else "Stopped, resumably,"
    print(f"{ending} at step {run.step}; saved in {folder}".ljust(70 * sys.stdout.isatty()))


def chosen_settings(options: argparse.Namespace, base: Settings) -> Settings:
    """A flag overrides the preset, which overrides `base`."""
    flags = {spec.name: getattr(options, spec.name) for spec in fields(Settings)}
    given = {name: value for name, value in flags.items() if value is not None}
    return replace(PRESETS.get(options.preset, base), **given)


def resumed_settings(options: argparse.Namespace, run: Run, folder: Path) -> Settings:
    settings = chosen_settings(options, run.settings)
    saved, asked = asdict(run.settings), asdict(settings)
    if settings.schedule != "linear" and settings.epochs >= len(run.history):
        del asked["epochs"]  # no step so far depends on it
    if options.init_from:
        saved["init_from"], asked["init_from"] = run.init_from, options.init_from
    if changed := [name for name in asked if asked[name] != saved[name]]:
        conflicts = ", ".join(f"{flag(name)} {saved[name]}, not {asked[name]}" for name in changed)
        raise CapsNetError(
            f"conflicting settings: the run in {folder} has {conflicts}; "
            "resume it as it is, or choose another --checkpoint"
        )
    return settings


def plan_run(options: argparse.Namespace, folder: Path) -> tuple[Run, Dataset, Path | None]:
    """Return the run to resume or to start, its data, and the saved state to load, if any."""
    earlier, prefix, settings = None, None, chosen_settings(options, ARTICLE)
    resuming = (folder / RUN_FILE).exists()
    if resuming:
        earlier = read_run(folder)
        if earlier.latest is None:
            raise CapsNetError(
                f"{folder} holds finished weights, which train never overwrites; "
                f"use --init-from {folder} with another --checkpoint"
            )
        prefix, settings = folder / earlier.latest, resumed_settings(options, earlier, folder)
    elif any((state := STATE_FILE.match(p.name)) and int(state[2]) for p in folder.glob("*")):
        raise CapsNetError(f"the checkpoint in {folder} is damaged: its {RUN_FILE} is missing")
    elif options.init_from or is_prefix(folder):
        earlier, prefix = find_checkpoint(options.init_from or folder)
        settings = chosen_settings(options, earlier.settings)

    def admit(image_shape: ImageShape, classes: int) -> None:
        check_memory(settings, image_shape, classes, options.fast, options.memory_limit)

    data = load_data(options.data or (earlier.data if earlier else "mnist"), earlier, admit)
    admit(data.image_shape, len(data.class_names))
    if earlier and resuming:
        if data.fingerprint() != earlier.data_fingerprint:
            raise CapsNetError(
                f"the run in {folder} was trained on other data ({earlier.data}); "
                f"to build on it, use --init-from {folder} with another --checkpoint"
            )
        return replace(earlier, settings=settings, data=data.source), data, prefix
    origin = data.source, data.fingerprint(), data.preparation(), options.init_from
    return Run(settings, data.image_shape, data.class_names, *origin), data, prefix


def train(options: argparse.Namespace) -> None:
    folder = Path(options.checkpoint).expanduser()
    with contextlib.ExitStack() as stack:
        if existed := folder.is_dir():
            stack.enter_context(exclusive_use(folder))
        run, data, prefix = plan_run(options, folder)
        if not existed:  # so that refused input leaves no folder behind
            stack.enter_context(exclusive_use(folder))
            if (folder / RUN_FILE).exists():
                raise CapsNetError(f"{folder} was in use by another train; run train again")
        network = stack.enter_context(Network(run, options.fast))
        stack.enter_context(network.session.graph.as_default())
        network.session.run(tf.global_variables_initializer())
        if prefix and options.init_from and not run.latest:
            load_state(network.session, prefix, tf.trainable_variables())
        elif prefix:
            load_state(network.session, prefix, tf.global_variables())
            if not run.latest:  # the article's checkpoint does not record its loss
                run.best_loss = network.score(data.validation)["loss"]
        training_loop(network, data, folder, options)


def evaluate(options: argparse.Namespace) -> None:
    with restore(options.checkpoint, fast=options.fast, batch_size=options.batch_size) as network:
        run = network.run
        check_memory(
            run.settings, run.image_shape, len(run.class_names), options.fast, options.memory_limit
        )
        data = load_run_data(run, options.data)
        if run.latest and not run.best:
            print(f"No epoch has finished yet; scoring step {run.step}", file=sys.stderr)
        split = getattr(data, options.split)
        scores = network.score(split)
    if not math.isfinite(scores["loss"]):
        raise CapsNetError(f"the loss of {options.checkpoint} is not finite on this data")
    if options.json:
        print(json.dumps(scores | {"examples": len(split), "split": options.split}))
    else:
        print(
            f"{options.split.capitalize()} accuracy: {scores['accuracy']:.2%}  "
            f"Loss: {scores['loss']:.6f}  ({len(split)} images)"
        )


# ---- The command line ----------------------------------------------------------------------------


def print_shapes(options: argparse.Namespace) -> None:
    data = load_data(options.data) if options.data else None
    sizes = (data.image_shape, len(data.class_names)) if data else ((28, 28, 1), 10)
    with tf.Graph().as_default():
        tensors = build_graph(chosen_settings(options, ARTICLE), *sizes, fast=options.fast)
        for name, tensor in tensors.items():
            shape = "op" if name == "training_op" else str(tuple(tensor.shape.as_list()))
            print(f"{name:30} {shape.replace('None', 'B')}")
        print(f"{sum(each.shape.num_elements() for each in tf.trainable_variables()):,} parameters")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def at_least(low: float) -> Callable[[str], float]:
    """The type of a flag that takes a number of `low`'s type."""

    def number(text: str) -> float:
        if not type(low)(text) >= low:
            raise argparse.ArgumentTypeError(f"must be {low:g} or more, not {text}")
        return type(low)(text)

    return number


def build_parser() -> Parser:
    parser = Parser(prog="capsnet", description="A capsule network for MNIST and your own images.")
    commands = parser.add_subparsers(dest="command", required=True)
    training = commands.add_parser("train", help="train, or resume, and keep the best checkpoint")
    scoring = commands.add_parser("eval", help="score the best checkpoint")
    shapes = commands.add_parser("shapes", help="list the named tensors and count the parameters")
    for command, action in ((training, train), (scoring, evaluate), (shapes, print_shapes)):
        command.set_defaults(action=action)
        add = command.add_argument
        add("--data", help="mnist, fashion-mnist, an IDX folder or an .npz (the run's, or mnist)")
        add("--fast", action="store_true", help="compute the same network with less work")
    for add in (training.add_argument, scoring.add_argument):
        add("--checkpoint", default=DEFAULT_CHECKPOINT, help="folder or prefix (%(default)s)")
        add(
            "--memory-limit",
            type=at_least(0.0),
            default=MEMORY_LIMIT_GB,
            help="in GB (%(default)g)",
        )

    add = training.add_argument
    add("--max-steps", type=at_least(0), metavar="N", help="stop, resumably, at step N")
    add("--init-from", type=os.path.abspath, help="start a new run from this checkpoint's weights")
    add("--save-every", type=at_least(0.0), default=120, help="in seconds (%(default)g)")
    add = scoring.add_argument
    add("--split", choices=("train", "validation", "test"), default="test", help="(%(default)s)")
    add("--batch-size", type=int, help="images at a time (the run's)")
    add("--json", action="store_true", help="print one JSON object")

    for command in (training, shapes):
        add = command.add_argument_group("settings (the article's in brackets)").add_argument
        add("--preset", choices=PRESETS, help="a set of the settings below (article)")
        for spec in fields(Settings):
            kind: dict[str, Any] = {"type": spec.type, "choices": spec.metadata["one_of"]}
            if spec.type is bool:
                kind = {"action": argparse.BooleanOptionalAction}
            add(flag(spec.name), help=f"{spec.metadata['help']} ({spec.default})", **kind)
    return parser


def run_command(parser: Parser, arguments: Sequence[str] | None) -> int:
    """Run the parsed command's `action`, turn a fault into one line, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parser.parse_args(arguments)
    try:
        options.action(options)
    except (Interrupted, KeyboardInterrupt) as stop:
        return 128 + int(stop.args[0] if stop.args else signal.SIGINT)
    except (CapsNetError, OSError) as error:
        message = str(error)
    except (MemoryError, tf.errors.ResourceExhaustedError):
        message = (
            "out of memory or disk space; reduce --batch-size or the image size, or use --fast"
        )
    else:
        return 0
    print(f"{parser.prog}: error: {' '.join(message.splitlines())}", file=sys.stderr)
    return 1


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command(build_parser(), arguments)


if __name__ == "__main__":
    sys.exit(main())
