"""The record of a new run: its data, and the settings that suit the data."""

from dataclasses import replace

from capsnet_support.arrays import ImageShape
from capsnet_support.checkpoint.record import Run
from capsnet_support.data.dataset import Dataset
from capsnet_support.data.formats import Admit
from capsnet_support.data.hashes import seen_hashes
from capsnet_support.data.loading import load_data
from capsnet_support.data.network_form import (
    in_form_of,
    needs_converting,
)
from capsnet_support.errors import CapsNetError
from capsnet_support.messages import say
from capsnet_support.model.memory import training_memory_gb
from capsnet_support.model.probe import probe_parts
from capsnet_support.model.sizes import drawn_shape
from capsnet_support.settings import Settings, as_flags
from capsnet_support.training.auto_settings import (
    SMALLEST_BATCH,
    is_free,
    preset_for,
    preset_of,
    values_for,
    with_values_of,
)
from capsnet_support.training.options import TrainOptions


def with_smallest_batch(options: TrainOptions, settings: Settings) -> Settings:
    """Where the data is to choose the batch size, it may choose one as small as this."""
    if settings.suit_data and "batch_size" not in options.changes:
        return replace(settings, batch_size=min(SMALLEST_BATCH, settings.batch_size))
    return settings


def training_data(options: TrainOptions, earlier: Run | None, admit: Admit, own: bool) -> Dataset:
    """`own` data must have the earlier run's classes; otherwise only its images need to fit."""
    source = options.data
    if source is None:
        source = earlier.data if earlier else "mnist"
    data = load_data(source, earlier, admit, any_classes=not own)
    if not len(data.train):
        raise CapsNetError(f"{data.source} has no images to train on; eval can score it")
    return data


def settings_from_data(
    options: TrainOptions, settings: Settings, data: Dataset
) -> tuple[Settings, list[str]]:
    """Return the settings for this data, and the names of those that it chose."""
    kind, values = values_for(data, settings)
    values = {k: v for k, v in values.items() if is_free(k, settings, options.changes)}
    settings = replace(settings, **values)
    sizes = data.image_shape, len(data.class_names), settings.is_fast(options.fast)
    while (
        "batch_size" in values
        and settings.batch_size > SMALLEST_BATCH
        and training_memory_gb(settings, *sizes) > options.memory_limit
    ):
        values["batch_size"] = max(SMALLEST_BATCH, settings.batch_size // 2)
        settings = replace(settings, **values)
    if values:
        say(f"Chosen for {len(data.train)} images of {kind}: {as_flags(values)}")
    return settings, list(values)


def new_run(options: TrainOptions, earlier: Run | None) -> tuple[Run, Dataset]:
    """`earlier` is the run whose weights this one starts from."""
    base = options.article
    if earlier:  # what the earlier data chose is chosen anew
        base = with_values_of(preset_of(earlier.settings), earlier.suited, earlier.settings)
    if options.parts.routing:  # it replaces the earlier run's published one
        base = replace(base, routing="dynamic")
    has_recipe = bool(options.settings or earlier)
    stem = options.changes.get("stem")

    def admit(image_shape: ImageShape, classes: int) -> None:
        # The pixels are not yet read, so this judges by the preset that would need least.
        lightest = "article" if stem == "article" else "deep"
        settings = options.settings_over(base, None if has_recipe else lightest)
        options.admit(with_smallest_batch(options, settings), image_shape, classes)

    data = training_data(options, earlier, admit, own=not options.init_from)
    converted = bool(earlier and needs_converting(data, earlier))
    if earlier and converted:
        data = in_form_of(data, earlier)
        say("The images have another background than the checkpoint's, and are brought to its form")
    preset, reason = (None, "") if has_recipe else preset_for(data, stem)
    settings = options.settings_over(base, preset)
    sizes = data.image_shape, len(data.class_names)
    options.admit(with_smallest_batch(options, settings), *sizes)
    if preset:
        say(f"Preset: {preset}, {reason}")
    if settings.stem == "deep" and drawn_shape(settings, data.image_shape) != data.image_shape:
        height, width, _ = drawn_shape(settings, data.image_shape)
        say(f"The deep stem shrinks these images to {width}×{height}; --stem-side keeps more")
    chosen: list[str] = []
    if settings.suit_data:
        settings, chosen = settings_from_data(options, settings, data)
    run = Run(
        settings,
        data.image_shape,
        data.class_names,
        data=data.source,
        data_fingerprint=data.fingerprint(),
        preparation=earlier.preparation if earlier and converted else data.kind.preparation,
        init_from=options.origin,
        parts=options.parts.names(),
        suited=chosen,
        ground=earlier.ground if earlier and converted else data.kind.background,
        white=data.white,
        first_label=data.first_label,
        pixel_range=data.pixel_range,
        keeps_copies_together=True,
        converted=converted,
        seen=seen_hashes(data, earlier.seen if earlier else {}),
    )
    run.probes = probe_parts(
        options.build_graph, run, options.parts, settings.is_fast(options.fast)
    )
    return run, data
