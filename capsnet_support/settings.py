"""Settings, presets and the learning rate's schedules."""

import math
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from capsnet_support.messages import CapsNetError, flag


def setting(default: Any, meaning: str, *, within: Any = (0, math.inf), one_of: Any = None) -> Any:
    return field(default=default, metadata={"help": meaning, "within": within, "one_of": one_of})


ROUTING_NAMES = ("dynamic", "max-min", "self-attention", "inverted-attention", "self-routing", "em")
UNSCALED = {name: f"{name}-unscaled" for name in ("self-routing", "em")}  # as up to format 5
STORED_ROUTINGS, STEMS = (*ROUTING_NAMES, *UNSCALED.values()), ("article", "deep", "pretrained")


@dataclass(frozen=True)
class Settings:
    """All that decides a run's result. Each field is a flag, and the defaults are the article's."""

    epochs: int = setting(10, "passes over the training set", within=(1, math.inf))
    batch_size: int = setting(50, "images in a step", within=(1, math.inf))
    seed: int = setting(42, "seed of the weights, the shuffling and the augmentation")
    routing_rounds: int = setting(2, "rounds of routing by agreement", within=(1, 20))
    conv2_relu: bool = setting(True, "keep the ReLU, or other activation, after conv2")
    w_stddev: float = setting(0.01, "standard deviation of W at the start")
    decoder_activation: str = setting("softmax", "of the last layer", one_of=("softmax", "sigmoid"))
    reconstruction_weight: float = setting(0.0005, "weight of the squared pixel error in the loss")
    reconstruction_error: str = setting("mean", "over an image's pixels", one_of=("mean", "sum"))
    learning_rate: float = setting(0.001, "Adam's rate, or its peak under a schedule")
    schedule: str = setting("constant", "of the rate", one_of=("constant", "exponential", "linear"))
    decay: float = setting(0.9, "factor an epoch of the exponential schedule", within=(0, 1))
    shift: int = setting(0, "move training images by up to this many pixels", within=(0, 100))
    warp: float = setting(0.0, "rotate, scale and shear them; 1 is ±12° and ±12%%", within=(0, 4))
    elastic: float = setting(0.0, "bend them smoothly, by about this many pixels", within=(0, 10))
    flip: bool = setting(False, "mirror half of them left to right")
    erase: float = setting(0.0, "fraction of them that lose a random rectangle", within=(0, 1))
    fill: str = setting("black", "for the pixels that these uncover", one_of=("black", "border"))
    plain_finish: float = setting(0.0, "last fraction of the run, not augmented", within=(0, 1))
    balance: bool = setting(False, "give every class equal weight, in training and validation")
    stem: str = setting("article", "the layers before the capsules", one_of=STEMS)
    muon_factor: float = setting(15.0, "the deep stem's Muon rate, over Adam's; 0 for no Muon")
    weight_decay: float = setting(0.02, "of the kernels that Muon trains", within=(0, 1))
    bfloat16: bool = setting(False, "train the deep stem in 16 bits, on a CPU that has them")
    suit_data: bool = setting(False, "choose the epochs and the augmentation from the data")
    stem_side: int = setting(33, "the deep stem halves a longer side", within=(33, math.inf))
    epoch_steps: int = setting(0, "steps between validations; 0 for a pass over the training set")
    routing: str = setting("dynamic", "the article's, or a published one", one_of=STORED_ROUTINGS)
    caps2_dims: int = setting(16, "dimensions of a class capsule", within=(2, 256))

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = getattr(self, spec.name)
            if isinstance(value, np.generic):  # as from a sweep; run.json needs plain numbers
                value = value.item()
            check_setting(spec, value)
            kind: Any = spec.type
            object.__setattr__(self, spec.name, kind(value))  # 5.0 images are 5
        if self.bfloat16 and self.stem != "deep":
            raise CapsNetError("--bfloat16 acts on the deep stem; add --stem deep")

    @property
    def augments(self) -> bool:
        return bool(self.shift or self.warp or self.elastic or self.flip or self.erase)

    def alpha(self, pixels: int) -> float:
        """The weight of the mean squared pixel error. The paper weighs the sum instead."""
        return self.reconstruction_weight * (pixels if self.reconstruction_error == "sum" else 1)

    def is_fast(self, asked: bool | None) -> bool:
        """Unless the user says otherwise, only the article's layers get the article's tiles."""
        return self.stem != "article" if asked is None else asked

    def steps_per_epoch(self, images: int) -> int:
        return self.epoch_steps or math.ceil(images / self.batch_size)

    def rate_at(self, step: int, steps_per_epoch: int) -> float:
        if self.schedule == "exponential":
            return float(self.learning_rate * self.decay ** (step / steps_per_epoch))
        if self.schedule == "linear":  # up for the first twentieth, then down to zero
            done = (step + 0.5) / (self.epochs * steps_per_epoch)
            return self.learning_rate * min(done / 0.05, (1 - done) / 0.95)
        return self.learning_rate


def check_setting(spec: Any, value: Any) -> None:
    name, choices = flag(spec.name), spec.metadata["one_of"]
    low, high = spec.metadata["within"]
    if choices:
        if value not in choices:
            raise CapsNetError(f"{name} must be one of {choices}, not {value!r}")
    elif not isinstance(value, int | float):
        raise CapsNetError(f"{name} must be a number, not {value!r}")
    elif not (low <= value <= high and value < math.inf):
        allowed = f"{low} or more" if high == math.inf else f"from {low} to {high}"
        raise CapsNetError(f"{name} must be {allowed}, not {value}")
    elif spec.type is int and value != int(value):
        raise CapsNetError(f"{name} must be a whole number, not {value}")


CORRECTIONS = {"decoder_activation": "sigmoid", "reconstruction_error": "sum", "w_stddev": 0.1}
PRESET_VALUES: dict[str, dict[str, Any]] = {  # all others are the script's
    "article": {},
    "paper": dict(
        CORRECTIONS, routing_rounds=3, conv2_relu=False, shift=2, schedule="exponential",
        epochs=20, batch_size=128, decay=0.85,
    ),
    "tuned": dict(
        CORRECTIONS, shift=2, warp=1.0, erase=0.25, schedule="linear", epochs=12, batch_size=100,
    ),
    # With suit_data, these are the values for MNIST, and new_run.py has those for other data.
    "deep": dict(
        CORRECTIONS, stem="deep", suit_data=True, epochs=18, batch_size=100, learning_rate=0.002,
        schedule="linear", shift=2, warp=1.0, elastic=0.7, erase=0.25, fill="border",
        plain_finish=0.15,
        reconstruction_error="mean", reconstruction_weight=0.392,  # 0.0005 × 784, at any size
    ),
    "pretrained": dict(
        CORRECTIONS, stem="pretrained", suit_data=True, epoch_steps=30, w_stddev=0.01,
        learning_rate=0.01, schedule="linear", reconstruction_weight=0.0,
    ),
}  # fmt: skip
CONSTANTS = {  # the settings that the script has as constants, and their names there
    "epochs": "n_epoch",
    "batch_size": "batch_size",
    "seed": "seed",
    "routing_rounds": "routing_rounds",
    "w_stddev": "init_sigma",
    "decoder_activation": "decoder_activation",
    "reconstruction_weight": "alpha",
    "learning_rate": "learning_rate",
    "caps2_dims": "caps2_n_dims",
}


def presets_over(article: Settings) -> dict[str, Settings]:
    return {name: replace(article, **values) for name, values in PRESET_VALUES.items()}


PRESETS = presets_over(Settings())  # as published; `capsnet.PRESETS` has the script's edits too
DEEP = PRESETS["deep"]


def edits_since(article: Settings, earlier_edits: dict[str, Any]) -> dict[str, Any]:
    """The script's settings that differ from the published ones, with `earlier_edits` made."""
    earlier = asdict(Settings()) | earlier_edits
    return {k: getattr(article, k) for k in CONSTANTS if getattr(article, k) != earlier[k]}


def changed(settings: Settings, changes: dict[str, Any]) -> Settings:
    names = [spec.name for spec in fields(Settings)]
    if unknown := [name for name in changes if name not in names]:
        raise CapsNetError(f"there is no setting {unknown[0]!r}; there are {', '.join(names)}")
    return replace(settings, **changes)


def refuse_idle(settings: Settings, changes: dict[str, Any]) -> None:
    """A flag that asks for something must not be ignored."""
    if changes.get("routing") in UNSCALED.values():
        raise CapsNetError(f"--routing {settings.routing} is only for the runs that began with it")
    is_deep = settings.stem == "deep"
    for name, acts, needs in (
        ("muon_factor", is_deep, "--stem deep"),
        ("weight_decay", is_deep and settings.muon_factor, "--stem deep, and Muon"),
        ("stem_side", settings.stem != "article", "--stem deep or pretrained"),
        ("conv2_relu", settings.stem == "article", "--stem article"),
        ("decay", settings.schedule == "exponential", "--schedule exponential"),
    ):
        if not acts and changes.get(name) not in (None, getattr(Settings, name)):
            raise CapsNetError(f"{flag(name)} would do nothing here, since it needs {needs}")
