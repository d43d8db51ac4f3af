"""Tell ink from paper, under any light and in either polarity."""

import itertools

import numpy as np
from PIL import Image
from scipy import ndimage

from capsnet_support.arrays import Array

THUMBNAIL = 384  # the polarity and the width of the strokes are judged at this size
SMALL = 80  # pixels; smoothing the noise of a smaller picture would close its loops
FAINTEST_INK = 0.1  # as a fraction of the paper's brightness
Box = tuple[slice, slice]  # rows, columns


def flatten(picture: Image.Image) -> Array:
    """Grey bytes. On a transparent canvas the ink is whatever was drawn, in any colour."""
    grey, alpha = np.asarray(picture.convert("L")), np.asarray(picture.getchannel("A"))
    drawn = alpha > alpha.max() // 2
    if drawn.all():
        return grey
    if drawn.any() and drawn[bounds(drawn)].mean() > 0.7 and np.ptp(grey[drawn]) > 100:
        return np.where(drawn, grey, np.median(grey[drawn]).astype(np.uint8))  # a cut-out of paper
    return alpha


def bounds(mask: Array) -> Box:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def scaled(values: Array, shape: tuple[int, ...], method: str = "BILINEAR") -> Array:
    picture = Image.fromarray(values.astype(np.float32))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling[method]))


def fitted(shape: tuple[int, ...], side: int) -> tuple[int, ...]:
    return tuple(max(1, round(length * side / max(shape))) for length in shape)


def thumbnail(grey: Array) -> Array:
    """A long strip keeps enough rows to show its strokes."""
    side = max(THUMBNAIL, 32 * max(grey.shape) // min(grey.shape))
    return scaled(grey, fitted(grey.shape, min(side, max(grey.shape))), "BOX")


def odd(length: float) -> int:
    return 2 * int(length / 2) + 1


def is_light_on_dark(small: Array) -> bool:
    """Ink stands out from the usual shade around it, and is narrow, as a shadow is not."""
    low, high = np.percentile(small, [25, 75])
    if high - low > 0.75 * np.ptp(small) > 0:  # a bold digit, cut close: paper has the border
        border = np.concatenate([small[[0, -1]].ravel(), small[:, [0, -1]].ravel()])
        return bool(border.mean() < small.mean())
    coarse = scaled(small, fitted(small.shape, 16), "BOX")
    contrast = small - scaled(ndimage.median_filter(coarse, 17), small.shape)
    for fraction in (1 / 48, 1 / 16, 1):  # the narrowest marks that give a clear answer decide
        window = odd(fraction * max(small.shape))
        lighter = contrast.clip(0, ndimage.white_tophat(small, window))
        darker = (-contrast).clip(0, ndimage.black_tophat(small, window))
        less, more = sorted([(lighter**3).sum(), (darker**3).sum()])
        if more > 4 * less and max(lighter.max(), darker.max()) > 0.4 * abs(contrast).max():
            break
    return bool((lighter**3).sum() > (darker**3).sum())


def stroke_reach(small: Array) -> float:
    """A window well wider than the dark strokes, as a fraction of the picture's longer side."""
    fractions = (1 / 48, 1 / 24, 1 / 12, 1 / 6, 1 / 2.5)
    windows = [odd(fraction * max(small.shape)) for fraction in fractions]
    found = [ndimage.black_tophat(small, window) for window in windows]  # what each wipes out
    for fraction, (narrow, wider) in zip(fractions, itertools.pairwise(found), strict=False):
        if narrow.max() >= 0.6 * found[-1].max() and (narrow**3).sum() > 0.5 * (wider**3).sum():
            return min(fractions[-1], 4 * fraction)
    return fractions[-1]


def bare_paper(grey: Array, window: int = 19) -> Array:
    """A morphological closing: it wipes out dark strokes and keeps shadows, which are wider."""
    # Shade that meets the picture's edge goes on beyond it, unless it is as dark as ink.
    inner = (slice(window, -window),) * 2
    continued = ndimage.grey_closing(np.pad(grey, window, "edge"), window)[inner]
    ended = ndimage.grey_closing(grey, window)
    return np.asarray(np.where(continued < 0.5 * ended, ended, continued))


def noise_level(ink: Array) -> float:
    """The standard deviation of the paper, from its lighter half, which holds no ink."""
    low, high = np.percentile(ink[:: ink.size // 200_000 + 1], [7, 30])
    return float(high - low)


def find_ink(grey: Array) -> tuple[Array, Array]:
    """How much each pixel differs from the paper around it, without the noise; and that paper."""
    grey = without_dark_margin(grey)
    small = thumbnail(grey)
    is_negative = is_light_on_dark(small)
    if is_negative:
        grey, small = 1 - grey, 1 - small
    window = odd(min(stroke_reach(small) * max(grey.shape), 3 * min(grey.shape)))
    paper = bare_paper(ndimage.uniform_filter(grey, 3) if max(grey.shape) > 100 else grey, window)
    ink = paper - grey
    grain = np.percentile(ink, 30) + noise_level(ink) / 2  # the paper's median, even if ink is most
    ink -= grain
    if noise_level(ink) > 0.01 and min(grey.shape) > SMALL:
        ink = ndimage.uniform_filter(ink, 3)
    ink = np.where(ink > 4 * noise_level(ink), ink / np.maximum(paper, 0.2), 0)
    shade = (paper - grain).clip(0, 1)
    return ink, 1 - shade if is_negative else shade


def without_dark_margin(grey: Array) -> Array:
    """Paint over what lies around the paper, such as a scanner's lid or a dark table."""
    small = thumbnail(grey)
    is_dark = small < 0.4 * np.percentile(small, 90)
    window = max(7, min(small.shape) // 25)
    broad = ndimage.grey_opening(is_dark, window, mode="nearest")
    inner, _ = ndimage.label(broad)
    margin = np.isin(inner, [*{*inner[[0, -1]].ravel(), *inner[:, [0, -1]].ravel()} - {0}])
    sides = margin[0], margin[-1], margin[:, 0], margin[:, -1]
    if margin.mean() > 0.85 or max(side.mean() for side in sides) < 0.6:  # a bold stroke is shorter
        return grey
    # Paper is a light rectangle. What remains around light strokes on black is neither.
    rest = ~margin
    if rest[bounds(rest)].mean() < 0.88 or is_dark[rest].mean() > 0.2:
        return grey
    if not is_dark[ndimage.minimum_filter(rest, 5)].any() and rest.mean() < 0.4:
        return grey  # a bold, upright 1
    covered = scaled(ndimage.maximum_filter(margin, 5), grey.shape) > 0
    return np.where(covered, np.median(small[rest]), grey).astype(np.float32)


def is_strip(shape: tuple[int, ...]) -> bool:
    """Whether a picture is too wide to be of one digit."""
    return shape[1] > 1.8 * shape[0]
