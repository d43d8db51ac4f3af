"""Measure predict on drawn pages, and on real handwriting beside RapidOCR alone.

python -m tests.measures.handwriting FOLDER...

A folder holds a folder of scans for each digit, or cheque amounts beside a labels.csv with the
columns file and digits. The drawn pages are always measured. The memory is measured as on Linux.
"""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import drawn_pages
import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def predict(paths):
    """The answers, and the whole command's seconds and gigabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "capsnet_tools", "predict", "--json", *paths]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    answers = json.load(child.stdout)
    *_, usage = os.wait4(child.pid, 0)
    return answers, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def measure_drawn_pages(folder):
    digits = np.load(Path(__file__).parents[2] / "data/mnist_5k.npz")
    for name, page, text in drawn_pages.a4_pages(digits):
        page.save(folder / "a4.png")
        runs = [predict([folder / "a4.png"]) for _ in range(3)]
        (answer,), seconds, gigabytes = sorted(runs, key=lambda run: run[1])[1]
        verdict = "right" if answer["text"] == text else "wrong"
        print(f"A4, {name}: {verdict}; the median of 3 took {seconds:.1f} s and {gigabytes:.2f} GB")

    cases = [case for kind in drawn_pages.KINDS for case in kind(digits)]
    paths = [folder / f"{number}.png" for number in range(len(cases))]
    for (page, _), path in zip(cases, paths, strict=True):
        page.save(path)
    answers = predict(paths)[0]
    report(
        "drawn pages",
        answers,
        [a["text"] == text for a, (_, text) in zip(answers, cases, strict=True)],
    )


def report(name, answers, is_right):
    is_right, is_sure = np.array(is_right), np.array([not each["doubtful"] for each in answers])
    print(
        f"{name}: {is_right.mean():.1%} of {len(answers)} right; {is_sure.mean():.1%} are not "
        f"marked doubtful, and {is_right[is_sure].mean():.1%} of those are right"
    )


def measure(name, labels, compared):
    """`compared` gives the part of a text that must equal the label."""
    from rapidocr import RapidOCR

    answers = predict(labels)[0]
    found = zip(answers, labels.values(), strict=True)
    report(name, answers, [compared(answer["text"]) == label for answer, label in found])
    alone = RapidOCR(params={"Global.log_level": "critical"})
    texts = ("".join(alone(path, use_det=False, use_cls=False).txts or "") for path in labels)
    is_right = [compared(text) == label for text, label in zip(texts, labels.values(), strict=True)]
    print(f"    RapidOCR alone, given each whole picture as a row: {np.mean(is_right):.1%}")


def measure_cheques(folder):
    """The labels have the digits alone, so all else is left out of the comparison."""
    with (folder / "labels.csv").open(encoding="utf-8", newline="") as file:
        rows = [(folder / row["file"], row["digits"]) for row in csv.DictReader(file)]
    middle = len(rows) // 2
    for name, half in (("first half", rows[:middle]), ("second half", rows[middle:])):
        measure(f"{folder.name}, {name}", dict(half), lambda text: re.sub("[^0-9]", "", text))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure_drawn_pages(Path(scratch))
    for source in map(Path, sys.argv[1:]):
        if (source / "labels.csv").exists():
            measure_cheques(source)
        else:
            scans = sorted(source.glob("[0-9]/*"))
            measure(source.name, {path: path.parent.name for path in scans}, str.strip)
