"""RapidOCR's two models: the detector finds rows of writing, and the recogniser reads a row."""

import functools
import math
import string
from pathlib import Path
from typing import Any

import numpy as np
import rapidocr
from PIL import Image, ImageOps, ImageStat

from capsnet_support.arrays import Array
from capsnet_tools.reading.characters import SURE, Guess

MODELS = Path(rapidocr.__file__).with_name("models")  # named by path, they are never downloaded
DETECTOR_SIDE, DETECTOR_MARGIN = 1280, 32  # pixels
ROW_HEIGHT, SHORTEST_ROW = 48, 320  # as the recogniser was trained
LONGEST_ROW = 500 * ROW_HEIGHT  # its memory grows with the square of a row's length
STEP = 8  # it names a character, or none, for every 8 pixels
FULL_WIDTH_FORMS = {0xFEE0 + code: code for code in range(33, 127)}  # to their plain ASCII


@functools.cache
def engine() -> Any:
    loaded = rapidocr.RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_preprocess_img": False,
            "Global.use_vertical_padding": False,
            "Det.model_path": str(MODELS / "PP-OCRv6_det_small.onnx"),
            "Det.limit_side_len": DETECTOR_MARGIN,  # so it enlarges no picture
            "Rec.model_path": str(MODELS / "PP-OCRv6_rec_small.onnx"),
        }
    )
    loaded.recognize_txt([np.zeros((ROW_HEIGHT, STEP, 3), np.uint8)])  # this loads the recogniser
    return loaded


def with_margins(picture: Image.Image, across: int, down: int) -> Image.Image:
    return ImageOps.expand(picture, (across, down), ImageStat.Stat(picture).median[0])


def detect(page: Image.Image) -> Array:
    """[rows, 4, 2]: the x and y of each row's corners, clockwise from its top left."""
    small = page.copy()
    small.thumbnail((DETECTOR_SIDE, DETECTOR_SIDE))
    framed = np.asarray(with_margins(small, DETECTOR_MARGIN, DETECTOR_MARGIN))
    found = engine()(framed, use_det=True, use_cls=False, use_rec=False).boxes
    corners = np.zeros((0, 4, 2)) if found is None else found - DETECTOR_MARGIN
    return np.asarray(corners * np.divide(page.size, small.size))


def recognise_once(row: Image.Image, shortest: int = SHORTEST_ROW) -> list[Guess]:
    """The library returns only its choices, so this decodes its model's probabilities."""
    width = max(STEP, round(ROW_HEIGHT * row.width / row.height))
    if width > LONGEST_ROW:
        return []
    pixels = np.asarray(row.resize((width, ROW_HEIGHT), Image.Resampling.BILINEAR))
    batch = np.zeros((1, 3, ROW_HEIGHT, max(width, shortest)), np.float32)
    batch[..., :width] = pixels / 127.5 - 1
    (probabilities,) = engine().text_rec.session(batch)  # [steps, alphabet]
    alphabet = ["", *engine().text_rec.postprocess_op.character[1:]]
    digits = [alphabet.index(digit) for digit in string.digits]
    choices, guesses, before = probabilities.argmax(axis=1), [], ""
    # The steps in a run of one choice are a single character.
    for steps in np.split(np.arange(len(choices)), np.flatnonzero(np.diff(choices)) + 1):
        text = alphabet[choices[steps[0]]].translate(FULL_WIDTH_FORMS)
        if text.strip():
            surest = probabilities[steps[probabilities[steps].max(axis=1).argmax()]]
            place = (steps.mean() + 0.25) * STEP / width  # where digits' middles were measured
            guesses.append(Guess(text, place, surest.max(), surest[digits], before.isspace()))
        before = text or before
    return guesses


def recognise(row: Image.Image) -> list[Guess]:
    """A short row that is hard to read gets a second look, with more paper above and below."""

    def likelihood(guesses: list[Guess]) -> float:
        return math.prod(each.probability for each in guesses if not each.is_sign) * bool(guesses)

    first = recognise_once(row)
    if likelihood(first) > SURE or row.width > 10 * row.height:
        return first
    second = recognise_once(with_margins(row, 0, row.height // 8))
    return max(first, second, key=likelihood)
