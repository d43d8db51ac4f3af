"""Make what the reader meets when it cuts a row of digits: whole ones, and things that are none.

Every example goes through `as_digit`, as a piece of a real picture does.
"""

import math

import numpy as np
from numpy.random import RandomState
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from capsnet_support.arrays import Array, random_state
from capsnet_support.data.dataset import Split
from capsnet_support.pictures.handwriting.ink import bounds, fitted, scaled
from capsnet_support.pictures.handwriting.page import as_digit
from capsnet_tools.reader_training.strokes import (
    DIGIT_SHAPES,
    OTHER_SHAPES,
    drawn,
    scribble,
    varied,
)

NO_DIGIT = -1  # its one-hot row is all zeros, so the margin loss wants every capsule short
HEIGHT = 40  # of a glyph, in pixels
LETTERS = "ACEFHKLMNRUVWXYacdefhkmnprtuvwxy#%&*+<=>?@"
Glyph = tuple[Array, int]  # ink from 0 to 1, cut close, and its label


def cut_close(ink: Array) -> Array:
    return ink[bounds(ink > 0.25 * ink.max())]


def slanted(ink: Array, slant: float, widening: float) -> Array:
    height, width = ink.shape
    lean = abs(slant) * height
    size = math.ceil(width * widening + lean) + 2, height
    matrix = np.array([1, slant, -lean * (slant > 0) - 1]) / widening
    picture = Image.fromarray(ink).transform(
        size, Image.Transform.AFFINE, (*matrix, 0, 1, 0), Image.Resampling.BILINEAR
    )
    return cut_close(np.asarray(picture))


def mnist_glyph(image: Array, rng: RandomState) -> Array:
    """A digit at twice its size, often with a pen much thinner than MNIST's."""
    ink = scaled(image[..., 0] / 255, (56, 56), "BICUBIC").clip(0, 1)
    if rng.rand() < 0.7:
        depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(ink > 0.35), 0.7)
        ridge = ndimage.maximum_filter(depth, 5)
        ink = (depth - (ridge - rng.uniform(0.8, 1.6)).clip(0.2)).clip(0, 1)
    return cut_close(ink.astype(np.float32))


def pen_glyph(strokes: list[Array], rng: RandomState) -> Array:
    width = round(HEIGHT * rng.uniform(0.5, 0.95))
    return cut_close(drawn(strokes, HEIGHT, width, rng.uniform(1.5, 4.5)))


def printed_glyph(sign: str) -> Array:
    canvas = Image.new("L", (90, 90))
    ImageDraw.Draw(canvas).text((10, 5), sign, 255, ImageFont.load_default(56))
    return cut_close(np.asarray(canvas, np.float32) / 255)


def digit_glyphs(split: Split, rng: RandomState) -> list[Glyph]:
    """MNIST's digits, two thirds as many drawn ones, and a few printed ones."""
    glyphs = [
        (mnist_glyph(image, rng), int(label))
        for image, label in zip(split.pixels, split.labels, strict=True)
    ]
    for label in rng.choice([*range(10), 1, 7], 2 * len(split) // 3):
        shape = DIGIT_SHAPES[label][rng.randint(len(DIGIT_SHAPES[label]))]
        glyphs.append((pen_glyph(varied(shape, rng), rng), int(label)))
    return glyphs + [(printed_glyph(str(label)), label) for label in range(10)] * (
        len(split) // 500
    )


def other_glyphs(count: int, rng: RandomState) -> list[Array]:
    """Letters, signs, scribbles and blots."""
    glyphs = [printed_glyph(sign) for sign in LETTERS] * (1 + count // 400)
    for _ in range(count):
        kind = rng.rand()
        if kind < 0.6:
            glyphs.append(pen_glyph(varied(OTHER_SHAPES[rng.randint(len(OTHER_SHAPES))], rng), rng))
        elif kind < 0.75:
            glyphs.append(pen_glyph(scribble(rng), rng))
        else:
            noise = ndimage.gaussian_filter(
                rng.randn(HEIGHT, rng.randint(25, 70)), rng.uniform(1, 4)
            )
            blot = noise / noise.std() + rng.uniform(-0.5, 1.5)
            glyphs.append(
                cut_close((blot / max(1, blot.max() / 2)).clip(0.01, 1).astype(np.float32))
            )
    return glyphs


def touching_row(glyphs: list[Array], rng: RandomState) -> Array:
    """[glyphs, rows, columns]: each on a layer of its own, about touching the one before."""
    layers = np.zeros((len(glyphs), 2 * HEIGHT, 7 * HEIGHT), np.float32)
    left = 10
    for layer, glyph in zip(layers, glyphs, strict=True):
        glyph = scaled(glyph, fitted(glyph.shape, round(HEIGHT * rng.uniform(0.75, 1.15))))
        height, width = glyph.shape
        top = 3 * HEIGHT // 2 - height + rng.randint(-5, 6)
        layer[top : top + height, left : left + width] = glyph
        left += max(4, width + rng.randint(-7, 4))
    return layers[:, :, : left + 10]


def is_straight_stroke(ink: Array) -> bool:
    """Such a piece of a digit cannot be told from a 1."""
    points = np.argwhere(ink > 0.3)
    narrow, long = np.linalg.eigvalsh(np.cov(points.T))
    return bool(narrow < 0.04 * long and np.ptp(points[:, 0]) > np.ptp(points[:, 1]))


def cut_from_row(glyphs: list[Glyph], rng: RandomState) -> Glyph | None:
    """What lies between two cuts through three digits. None if it is a borderline case."""
    layers = touching_row([ink for ink, _ in glyphs], rng)
    rows, columns = np.ogrid[: layers.shape[1], : layers.shape[2]]
    own = bounds(layers[1] > 0)[1]
    spread = rng.choice([2, 12])
    start, stop = rng.normal([own.start, own.stop], spread)
    leans = rng.normal(0, 0.12, 2)
    is_between = (columns >= start + leans[0] * (rows - HEIGHT)) & (
        columns < stop + leans[1] * (rows - HEIGHT)
    )
    inside = layers * is_between
    ink, masses = inside.max(axis=0), inside.sum(axis=(1, 2))
    if (ink > 0.3).sum() < 30:
        return None
    main = int(masses.argmax())
    whole, foreign = masses[main] / layers[main].sum(), masses.sum() / masses[main] - 1
    if whole > 0.9 and foreign < 0.14:
        return cut_close(ink), glyphs[main][1]
    is_broken = whole < 0.72 and (glyphs[main][1] != 1 or foreign > 0.2)
    if (is_broken or foreign > 0.38) and not is_straight_stroke(ink):
        return cut_close(ink), NO_DIGIT
    return None


def worn(ink: Array, rng: RandomState) -> Array:
    """Add what real pens and paper do: a lead-in or a printed line, and a stroke that fades."""
    if rng.rand() < 0.12:
        canvas = Image.fromarray(np.pad(ink, 6))
        start = np.argwhere(ink > 0.5 * ink.max())
        y, x = start[rng.randint(len(start))] + 6
        end = x + rng.uniform(-12, 12), y + rng.uniform(-3, 3)
        ImageDraw.Draw(canvas).line([(x, y), end], rng.uniform(0.4, 0.9), rng.randint(1, 3))
        ink = np.asarray(canvas)
    if rng.rand() < 0.4:
        pressure = scaled(rng.uniform(0.25, 1.3, (5, 4)), ink.shape).clip(0, 1)
        ink = ink * pressure
    return cut_close(ink)


def make_examples(split: Split, count: int, seed: int) -> Split:
    """About three in five are digits. The digits of `split` themselves are among them."""
    rng = random_state(seed, "reader examples")
    digits, others = digit_glyphs(split, rng), other_glyphs(len(split) // 5, rng)

    def any_digits(count: int) -> list[Glyph]:
        return [digits[row] for row in rng.randint(len(digits), size=count)]

    def example() -> Glyph | None:
        kind = rng.rand()
        if kind < 0.25:
            return any_digits(1)[0]
        if kind < 0.31:
            return others[rng.randint(len(others))], NO_DIGIT
        if kind < 0.39:
            row = touching_row([ink for ink, _ in any_digits(rng.choice([2, 2, 2, 3]))], rng)
            return cut_close(row.max(axis=0)), NO_DIGIT
        return cut_from_row(any_digits(3), rng)

    pixels, labels = [*split.pixels], [*split.labels]
    while len(labels) < count:
        if found := example():
            ink = slanted(worn(found[0], rng), rng.normal(0.1, 0.2), math.exp(rng.normal(0, 0.17)))
            pixels.append(as_digit(ink))
            labels.append(found[1])
    return Split(np.array(pixels), np.array(labels))
