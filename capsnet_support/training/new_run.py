"""A new run: its data, the preset and the settings that the data chooses, and its record."""

import functools
import math
from collections.abc import Container, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from capsnet_support.data.dataset import Dataset, seen_hashes
from capsnet_support.data.loading import Source, load_data, sizes_in_header
from capsnet_support.data.network_form import in_form_of, needs_converting
from capsnet_support.devices.memory import Footprint
from capsnet_support.messages import CapsNetError, flag, say
from capsnet_support.pictures.kinds import OBJECTS, PHOTOS, STROKES
from capsnet_support.run import Run
from capsnet_support.settings import DEEP, PRESETS, Settings, edits_since, refuse_idle
from capsnet_support.training.options import TrainOptions
from capsnet_support.training.probes import PIXEL_SIDE, probe

AUGMENTATION: dict[str, dict[str, float]] = {  # shift and elastic are fractions of the shorter side
    STROKES: {"shift": 2 / 28, "warp": 1.0, "elastic": 0.7 / 28},
    OBJECTS: {"shift": 1 / 28, "warp": 0.0, "elastic": 0.0},
    PHOTOS: {"shift": 3 / 32, "warp": 0.0, "elastic": 0.0},
}
IN_PLACE = {"shift": 0.5 / PIXEL_SIDE, "warp": 0.0, "elastic": 0.0}  # half of a probe's pixel
MOST_EPOCHS = 60
SMALLEST_BATCH = 8
UNBALANCED = 1.3  # the largest class over the smallest; MNIST has 1.24


def preset_for(data: Dataset | None, options: TrainOptions) -> str:
    """The preset of a run that names none. No `data` stands for MNIST."""
    stem = options.changes.get("stem")
    preset, reason = "deep", "since the images are not of MNIST's kind (28×28, grey, on black)"
    if stem in ("article", "pretrained"):
        preset, reason = stem, f"as --stem {stem} asks"
    elif data is None or data.kind.is_like_mnist:
        preset, reason = "article", "since the images are of MNIST's kind: 28×28, grey, on black"
    say(f"Preset: {preset}, {reason}")
    return preset


def preset_by_probes(data: Dataset, options: TrainOptions) -> tuple[str, dict[str, float]]:
    """For images that look like photos. Also returns the probes' accuracies."""
    cache = options.feature_cache
    backbone = cache.read_backbone(options.backbone, data.image_shape)
    probes = probe(data.train, functools.partial(cache.backbone_features, backbone))
    accuracies = probes.accuracies()
    say(
        f"Linear probes of {len(probes.pixels)} training images: {accuracies['pixels']:.0%} right "
        f"on their pixels, and {accuracies['features']:.0%} on the backbone's features"
    )
    if probes.pixels_clearly_win():
        say("Preset: deep, since the pixels clearly win, and so the images are hardly moved")
        return "deep", accuracies
    say("Preset: pretrained, since the images are photos and their pixels do not clearly win")
    return "pretrained", accuracies


def values_for(
    data: Dataset, settings: Settings, was_probed: bool = False
) -> tuple[str, dict[str, Any]]:
    """Return what the images show, and the settings for them."""
    train, kind, side = data.train, data.kind.content, min(data.image_shape[:2])
    if settings.stem == "pretrained":  # its features are computed once, so nothing is augmented
        # The epochs are few and long. A small validation set, by luck, can favour weights that
        # have hardly learned, so none are offered to it.
        steps = max(100, 3 * math.ceil(len(train) / settings.batch_size))
        return PHOTOS, {"epochs": 3, "epoch_steps": steps, "balance": True}
    augmentation, counts = AUGMENTATION[kind], np.unique(train.labels, return_counts=True)[1]
    if was_probed:  # and the pixels won, so where things are tells the class
        augmentation = IN_PLACE
    return kind, {
        # An eighth of MNIST's 55,000 images gets twice its epochs.
        "epochs": max(1, min(MOST_EPOCHS, round(DEEP.epochs * (55_000 / len(train)) ** (1 / 3)))),
        "batch_size": max(SMALLEST_BATCH, min(DEEP.batch_size, len(train) // 10)),
        "shift": min(100, round(augmentation["shift"] * side)),
        "warp": augmentation["warp"],
        "elastic": min(10.0, round(augmentation["elastic"] * side, 1)),
        "balance": bool(counts.max() >= UNBALANCED * counts.min()),
    }


def preset_of(settings: Settings) -> Settings:
    """The preset whose values the data may replace."""
    return PRESETS["pretrained"] if settings.stem == "pretrained" else DEEP


def is_free(name: str, settings: Settings, given: Container[str]) -> bool:
    """Whether the user has neither given a setting nor changed it from the preset's value."""
    return name not in given and getattr(settings, name) == getattr(preset_of(settings), name)


def with_values_of(source: Settings, names: Iterable[str], settings: Settings) -> Settings:
    return replace(settings, **{name: getattr(source, name) for name in names})


def source_of(options: TrainOptions, earlier: Run | None) -> Source:
    if options.data is not None:
        return options.data
    return earlier.data if earlier else "mnist"


def training_data(options: TrainOptions, earlier: Run | None, any_classes: bool = False) -> Dataset:
    data = load_data(source_of(options, earlier), earlier, any_classes)
    if not len(data.train):
        raise CapsNetError(f"{data.source} has no images to train on; eval can score it")
    return data


def as_flag(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    return f"{flag(name)} {value:g}"


def suited_to_data(
    options: TrainOptions, settings: Settings, data: Dataset, footprint: Footprint, was_probed: bool
) -> tuple[Settings, list[str]]:
    """Return the settings for this data, and the names of those that it chose."""
    kind, values = values_for(data, settings, was_probed)
    values = {k: v for k, v in values.items() if is_free(k, settings, options.changes)}
    while (
        values.get("batch_size", 0) > SMALLEST_BATCH
        and footprint.gigabytes(values["batch_size"]) > options.memory_limit
    ):
        values["batch_size"] = max(SMALLEST_BATCH, values["batch_size"] // 2)
    if flags := " ".join(as_flag(name, value) for name, value in values.items()):
        say(f"Chosen for {len(data.train)} images of {kind}: {flags}")
    return replace(settings, **values), list(values)


def refuse_idle_backbone(backbone: str | Path | None, settings: Settings) -> None:
    if backbone and settings.stem != "pretrained":
        raise CapsNetError("--backbone would do nothing here, since it needs --stem pretrained")


def new_run(options: TrainOptions, earlier: Run | None) -> tuple[Run, Dataset]:
    """`earlier` is the run whose weights this one starts from."""
    settings = sizes = footprint = None
    if earlier:  # what the earlier data chose is chosen anew
        unsuited = with_values_of(preset_of(earlier.settings), earlier.suited, earlier.settings)
        settings = options.settings_over(replace(earlier, settings=unsuited))
    elif options.settings:
        settings = options.settings_over(None)
    if settings and (sizes := sizes_in_header(source_of(options, earlier))):
        footprint = options.footprint(settings, sizes)  # before any pixel is unpacked
        may_shrink = settings.suit_data and "batch_size" not in options.changes
        smallest = min(SMALLEST_BATCH, settings.batch_size) if may_shrink else settings.batch_size
        footprint.check(smallest, options.memory_limit)

    data = training_data(options, earlier, any_classes=bool(options.init_from))
    if data.was_flat:
        height, width, channels = data.image_shape
        colours = "grey" if channels == 1 else "colour"
        say(
            f"Each flat row of x_train is read as a square image, {width}×{height} in {colours}; "
            "if the images have another shape, save them in it"
        )
    converted_for = earlier if earlier and needs_converting(data, earlier) else None
    if converted_for:
        data = in_form_of(data, converted_for)
        say("The images have another background than the checkpoint's, and are brought to its form")
    is_stem_open = not options.settings and "stem" not in options.changes
    accuracies = earlier.probe_accuracies if earlier and is_stem_open else {}  # they chose its stem
    if not settings and is_stem_open and data.kind.suits_backbone:
        preset, accuracies = preset_by_probes(data, options)
        settings = options.settings_over(None, preset)
    else:
        settings = settings or options.settings_over(None, preset_for(data, options))
        refuse_idle_backbone(options.backbone, settings)
    refuse_idle(settings, options.changes)
    if not footprint or sizes != data.sizes:
        footprint = options.footprint(settings, data.sizes)
    if settings.stem == "deep" and footprint.drawn_shape != data.image_shape:
        height, width, _ = footprint.drawn_shape
        say(f"The deep stem shrinks these images to {width}×{height}; --stem-side keeps more")
    suited: list[str] = []
    if settings.suit_data:
        settings, suited = suited_to_data(options, settings, data, footprint, bool(accuracies))
    footprint.check(settings.batch_size, options.memory_limit)
    options.say_what_holds(settings, data.sizes)
    run = Run(
        settings,
        data.image_shape,
        data.class_names,
        data=data.source,
        data_fingerprint=data.fingerprint(),
        preparation=converted_for.preparation if converted_for else data.kind.preparation,
        init_from=options.origin,
        parts=options.parts.names(),
        task=options.task,
        suited=suited,
        probe_accuracies=accuracies,
        edits=edits_since(options.script.article, {}),
        ground=converted_for.ground if converted_for else data.kind.background,
        white=data.white,
        first_label=data.first_label,
        pixel_range=data.pixel_range,
        keeps_copies_together=True,
        validates_by_class=settings.balance,
        converted=converted_for is not None,
        seen=seen_hashes(data, earlier.seen if earlier else {}),
    )
    return run, data
