"""A new run: its data, the settings that hold for it, and its record."""

from collections.abc import Container
from dataclasses import replace

from capsnet_support.arrays import MNIST_CLASSES, MNIST_SHAPE, ImageShape
from capsnet_support.data.dataset import Dataset, seen_hashes
from capsnet_support.data.loading import Source, load_data, sizes_in_header
from capsnet_support.data.network_form import in_form_of, needs_converting
from capsnet_support.devices.memory import Footprint
from capsnet_support.messages import CapsNetError, flag, say
from capsnet_support.model.layers import name_of_activation
from capsnet_support.run import Run
from capsnet_support.settings import Settings, as_flags, constant_of, edits_since, refuse_idle
from capsnet_support.training.auto_settings import (
    SMALLEST_BATCH,
    is_free,
    preset_for,
    preset_of,
    values_for,
    with_values_of,
)
from capsnet_support.training.options import TrainOptions


def source_of(options: TrainOptions, earlier: Run | None) -> Source:
    if options.data is not None:
        return options.data
    return earlier.data if earlier else "mnist"


def training_data(options: TrainOptions, earlier: Run | None, any_classes: bool = False) -> Dataset:
    data = load_data(source_of(options, earlier), earlier, any_classes)
    if not len(data.train):
        raise CapsNetError(f"{data.source} has no images to train on; eval can score it")
    return data


def preset_for_data(options: TrainOptions, data: Dataset | None) -> str:
    preset, reason = preset_for(data, options.changes.get("stem"))
    say(f"Preset: {preset}, {reason}")
    return preset


def say_what_holds(
    options: TrainOptions,
    settings: Settings,
    sizes: tuple[ImageShape, int],
    preset: str | None = None,
    suited: Container[str] = (),
) -> None:
    """Name each edit to the script's constants that something else overrules."""
    script, given = options.script, options.settings or preset
    constants, (image_shape, classes) = script.copy(), sizes
    if (own := tuple(constants.image_shape)) not in (image_shape, MNIST_SHAPE):
        say(f"image_shape is {image_shape}, not {own}, since the data's images are")
    if (own := constants.caps2_n_caps) not in (classes, MNIST_CLASSES):
        say(f"caps2_n_caps is {classes}, not {own}, since the data has {classes} classes")
    is_unnamed = name_of_activation(constants.decoder_activation) not in ("softmax", "sigmoid")
    if is_unnamed and settings.decoder_activation == "sigmoid":
        say("decoder_activation is sigmoid, not yours; --decoder-activation softmax keeps yours")
    for name, edited in edits_since(script.article, {}).items():
        if name in options.changes:
            cause = f"{flag(name)} is given"
        elif name in suited:
            cause = f"the data chose it; {flag(name)} overrides that"
        elif isinstance(given, str):
            cause = f"the {given} preset sets it; {flag(name)} overrides that"
        else:
            cause = "the given settings have that" if given else "the earlier run had that"
        if (value := getattr(settings, name)) != edited:
            say(f"{constant_of(name)} is {value}, not {edited}, since {cause}")
    if settings.stem != "article":
        say(f"The {settings.stem} stem replaces conv1_params, conv2_params and caps_1_maps")
    elif not settings.conv2_relu:
        say("conv2 goes without the activation of conv2_params; --conv2-relu keeps it")


def smallest_batch(options: TrainOptions, settings: Settings) -> int:
    """Where the data is to choose the batch size, it may choose one as small as this."""
    may_shrink = settings.suit_data and "batch_size" not in options.changes
    return min(SMALLEST_BATCH, settings.batch_size) if may_shrink else settings.batch_size


def suited_to_data(
    options: TrainOptions, settings: Settings, data: Dataset, footprint: Footprint
) -> tuple[Settings, list[str]]:
    """Return the settings for this data, and the names of those that it chose."""
    kind, values = values_for(data, settings)
    values = {k: v for k, v in values.items() if is_free(k, settings, options.changes)}
    while (
        values.get("batch_size", 0) > SMALLEST_BATCH
        and footprint.gigabytes(values["batch_size"]) > options.memory_limit
    ):
        values["batch_size"] = max(SMALLEST_BATCH, values["batch_size"] // 2)
    if values:
        say(f"Chosen for {len(data.train)} images of {kind}: {as_flags(values)}")
    return replace(settings, **values), list(values)


def new_run(options: TrainOptions, earlier: Run | None) -> tuple[Run, Dataset]:
    """`earlier` is the run whose weights this one starts from."""
    settings = sizes = footprint = preset = None
    if earlier:  # what the earlier data chose is chosen anew
        unsuited = with_values_of(preset_of(earlier.settings), earlier.suited, earlier.settings)
        settings = options.settings_over(replace(earlier, settings=unsuited))
    elif options.settings:
        settings = options.settings_over(None)
    if settings and (sizes := sizes_in_header(source_of(options, earlier))):
        footprint = options.footprint(settings, sizes)  # before any pixel is unpacked
        footprint.check(smallest_batch(options, settings), options.memory_limit)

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
    if not settings:
        preset = preset_for_data(options, data)
        settings = options.settings_over(None, preset)
    refuse_idle(settings, options.changes)
    if options.backbone and settings.stem != "pretrained":
        raise CapsNetError("--backbone would do nothing here, since it needs --stem pretrained")
    if not footprint or sizes != data.sizes:
        footprint = options.footprint(settings, data.sizes)
    if settings.stem == "deep" and footprint.drawn_shape != data.image_shape:
        height, width, _ = footprint.drawn_shape
        say(f"The deep stem shrinks these images to {width}×{height}; --stem-side keeps more")
    suited: list[str] = []
    if settings.suit_data:
        settings, suited = suited_to_data(options, settings, data, footprint)
    footprint.check(settings.batch_size, options.memory_limit)
    say_what_holds(options, settings, data.sizes, preset, suited)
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
