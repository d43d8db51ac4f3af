"""Time prepare on 5,000 and 50,000 JPEGs, of which one in a hundred is a copy saved again.

python -m tests.measures.prepare DATA      DATA is as for train, such as mnist
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import capsnet
from capsnet_tools.__main__ import main as tools_main


def measure(split, count, scratch):
    copies = count // 100
    for row in range(count - copies):
        picture, folder = (
            Image.fromarray(split.pixels[row, ..., 0]),
            scratch / str(split.labels[row]),
        )
        folder.mkdir(exist_ok=True)
        picture.save(folder / f"{row}.jpg", quality=95)
        if row < copies:
            picture.resize((42, 42)).save(folder / f"{row} again.jpg", quality=60)
    start = time.monotonic()
    with contextlib.redirect_stdout(sys.stderr):
        assert tools_main(["prepare", str(scratch), f"--output={scratch / 'out.npz'}"]) == 0
    seconds = time.monotonic() - start
    group_of = {}
    for each in capsnet.load_data(scratch / "out.npz").splits:
        group_of |= zip((Path(name).stem for name in each.files), each.groups, strict=True)
    found = sum(group_of[str(row)] == group_of[f"{row} again"] for row in range(copies))
    originals = [group for name, group in group_of.items() if "again" not in name]
    sizes = np.unique(originals, return_counts=True)[1]
    print(
        f"{count:,} pictures: {seconds:.1f} s; {found} of {copies} copies found; "
        f"{sizes[sizes > 1].sum()} other pictures joined"
    )


if __name__ == "__main__":
    for count in (5000, 50_000):
        with tempfile.TemporaryDirectory() as scratch:
            measure(capsnet.load_data(sys.argv[1]).train, count, Path(scratch))
