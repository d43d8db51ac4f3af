"""Measure predict on real handwriting.

python tests/measure_handwriting.py SCANS     a folder for each digit
python tests/measure_handwriting.py CHEQUES   pictures beside labels.csv; scores each half
"""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np


def answers_for(paths):
    command = [sys.executable, "-m", "capsnet_tools", "predict", "--json", *paths]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)


def report(name, answers, is_right):
    is_right, is_sure = np.array(is_right), np.array([not each["doubtful"] for each in answers])
    print(
        f"{name}: {is_right.mean():.1%} of {len(answers)} right; {is_sure.mean():.1%} are not "
        f"marked doubtful, and {is_right[is_sure].mean():.1%} of those are right"
    )


def measure_scans(folder):
    paths = sorted(folder.glob("[0-9]/*"))
    answers = answers_for(paths)
    pairs = zip(answers, paths, strict=True)
    report("scans", answers, [answer["label"] == path.parent.name for answer, path in pairs])


def measure_cheques(folder):
    """The labels have the digits alone, so the signs are left out of the comparison."""
    with (folder / "labels.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    middle = len(rows) // 2
    for name, half in (("first half", rows[:middle]), ("second half", rows[middle:])):
        answers = answers_for([folder / row["file"] for row in half])
        pairs = zip(answers, half, strict=True)
        is_right = [re.sub(r"\D", "", answer["text"]) == row["digits"] for answer, row in pairs]
        report(name, answers, is_right)


if __name__ == "__main__":
    source = Path(sys.argv[1])
    (measure_cheques if (source / "labels.csv").exists() else measure_scans)(source)
