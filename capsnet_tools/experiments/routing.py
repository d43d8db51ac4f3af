"""What routing is worth: the published routings, beside one round and the baseline."""

from pathlib import Path

from capsnet_support.data.dataset import Dataset
from capsnet_tools.bench.comparison import DEFAULT_SEEDS, comparison_of, settings_and_data
from capsnet_tools.bench.contenders import Contender
from capsnet_tools.bench.entrants import NAMES
from capsnet_tools.bench.results import Results

DEFAULT_DATA, DEFAULT_PRESETS, DEFAULT_MINUTES, PROTOCOL = "fashion-mnist", ["deep"], None, 2
EPOCHS = 2  # passes over the images, unless --minutes or --steps is given
RATES = (0.0005, 0.002, 0.008, 0.032, 0.128)


def contenders(presets: list[str], source: str, seed: int, folder: Path) -> list[Contender]:
    """For each preset, the dynamic routing, whose settings all the other networks share."""
    changes = {"seed": seed, "epochs": EPOCHS}
    return [
        Contender(name, "dynamic", folder / name, settings_and_data(source, name, changes)[0])
        for name in presets
    ]


def results(networks: list[Contender], source: str, data: Dataset) -> Results:
    """Train and score a comparison for each preset."""
    merged = Results({}, {})
    for first in networks:
        each = comparison_of(
            NAMES, source, data, first.settings, first.folder, DEFAULT_SEEDS, RATES
        ).results()
        merged.tables |= {f"{first.preset}: {title}": rows for title, rows in each.tables.items()}
        merged.figures[first.preset] = each.figures["comparison"]
        merged.verdicts += [f"With {first.preset}. {' '.join(each.verdicts)}"]
    return merged
