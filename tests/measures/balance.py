"""Measure classes of unequal size, with and without --balance.

python -m tests.measures.balance FOLDER roses=80 sunflowers=20

FOLDER has train/ and test/, each with a folder for each class. The first pictures of each named
class train and validate, and all of its test pictures are scored.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

from capsnet_tools.__main__ import main as tools_main
from capsnet_tools.compare.request import compare, settings_and_data


def measure(folder, counts, scratch):
    for name, count in counts.items():
        shutil.copytree(folder / "test" / name, scratch / "set" / "test" / name)
        (scratch / "set" / "train" / name).mkdir(parents=True)
        for path in sorted((folder / "train" / name).iterdir())[: int(count)]:
            shutil.copy(path, scratch / "set" / "train" / name)
    data = scratch / "set.npz"
    assert tools_main(["prepare", str(scratch / "set"), f"--output={data}"]) == 0
    settings, _ = settings_and_data(data, None, {})
    opposite = "--no-balance" if settings.balance else "--balance"
    networks = {"no flags": "dynamic", f"with {opposite}": {"balance": not settings.balance}}
    if settings.stem == "pretrained":
        networks["linear"] = "linear"
    return compare(networks, data, seeds=2, output=scratch / "compared")


if __name__ == "__main__":
    counts = dict(argument.split("=") for argument in sys.argv[2:])
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        rows = measure(Path(sys.argv[1]), counts, Path(scratch))
    for row in rows:
        print(f"{row['Network']}: {row['Balanced accuracy, %']:.1f}% balanced accuracy")
