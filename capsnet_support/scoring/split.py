"""The images on which eval and report score a run."""

import contextlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.checkpoint.record import Run
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.data.hashes import are_among, seen_hashes
from capsnet_support.data.loading import load_data
from capsnet_support.data.network_form import in_network_form
from capsnet_support.errors import CapsNetError


def split_to_score(run: Run, source: str | None, name: str) -> tuple[Split, Array]:
    """Return a split of `source`, or of the run's own data, and which images the run has seen."""
    data = load_data(source or run.data, run)
    is_own = data.fingerprint() == run.data_fingerprint
    if not source and run.data_fingerprint and not is_own:
        raise CapsNetError(f"{run.data} has changed since training; name it with --data")
    split: Split = getattr(data, name)
    if not len(split):
        other = next(each for each in ("test", "validation", "train") if len(getattr(data, each)))
        raise CapsNetError(f"{data.source} has no {name} images; try --split {other}")
    split = replace(split, pixels=in_network_form(split.pixels, run))

    seen = run.seen or hashes_from_data(run, data if is_own else None)
    hashes = seen.get("train", "")
    if not (is_own and name == "validation"):  # those images chose the checkpoint
        hashes += seen.get("validation", "")
    return split, are_seen(split, data, hashes)


def are_seen(split: Split, data: Dataset, hashes: str) -> Array:
    """Whether each image is among the `hashes`, or has a relative in the data that is."""
    is_seen = are_among(split.pixels, hashes)
    if split.groups is not None and any(split.groups):
        for each in data.splits:
            if each.groups is not None:
                seen_groups = each.groups[are_among(each.pixels, hashes) & (each.groups != "")]
                is_seen |= np.isin(split.groups, seen_groups)
    return is_seen


def counted_rows(is_seen: Array) -> Array:
    """The images that a score is of: those that the run has not seen, if there are any."""
    return is_seen if is_seen.all() else ~is_seen


def hashes_from_data(run: Run, own_data: Dataset | None) -> dict[str, str]:
    """For a run that recorded none, they come from its data if that is still at hand."""
    if own_data is None and Path(run.data).is_absolute():
        with contextlib.suppress(CapsNetError, OSError):
            data = load_data(run.data, run)
            own_data = data if data.fingerprint() == run.data_fingerprint else None
    return seen_hashes(own_data, {}) if own_data else {}
