"""Measure predict on real scans, which lie in a folder for each digit.

python tests/measure_scans.py SCANS [FLAGS OF PREDICT]
"""

import difflib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rendering
from PIL import Image

ROWS, LENGTH = 3, 10  # of the digits in one photo


def predicted(folder, *flags):
    command = [sys.executable, "-m", "capsnet_tools", "predict", "--json", folder, *flags]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def ink_of(scan):
    """Light on black, without the strip along the scan's border."""
    grey = np.asarray(scan.convert("L"), float)[6:-6, 6:-6]
    return (255 * (1 - grey / np.median(grey))).clip(0, 255).astype("uint8")


def measure(source, *flags):
    paths = sorted(Path(source).glob("[0-9]/*"))
    labels, rng = np.array([path.parent.name for path in paths]), np.random.RandomState(1)
    scans = [Image.open(path).convert("RGB") for path in paths]
    for paper in ("plain", "ruled", "squared", "boxed"):
        with tempfile.TemporaryDirectory() as folder:
            for number, scan in enumerate(scans):
                picture = scan if paper == "plain" else rendering.with_lines(scan, paper, rng)
                picture.save(f"{folder}/{number:05}.png")
            rows = predicted(folder, *flags)
        right = np.array([row["label"] for row in rows]) == labels
        doubtful = np.array([row["doubtful"] for row in rows])
        print(
            f"{paper}: {right.mean():.1%} right ({right[1::2].mean():.1%} of every second scan); "
            f"{doubtful.mean():.1%} doubtful, with {doubtful[~right].mean():.0%} of the errors"
        )

    order = rng.permutation(len(scans))[: len(scans) // (ROWS * LENGTH) * ROWS * LENGTH]
    pages = order.reshape(-1, ROWS, LENGTH)
    with tempfile.TemporaryDirectory() as folder:
        for number, page in enumerate(pages):
            inks = [[ink_of(scans[index]) for index in row] for row in page]
            rendering.photo_of_rows(inks, rng)[0].save(f"{folder}/{number:05}.jpg", quality=85)
        texts = [row["text"] for row in predicted(folder, "--digits", *flags)]
    errors = 0
    for page, text in zip(pages, texts, strict=True):
        truth = "\n".join("".join(row) for row in labels[page])
        for kind, a, b, c, d in difflib.SequenceMatcher(None, truth, text).get_opcodes():
            errors += max(b - a, d - c) * (kind != "equal")
    print(f"rows: {1 - errors / len(order):.1%} of {len(order)} digits, in {len(pages)} photos")


if __name__ == "__main__":
    measure(*sys.argv[1:])
