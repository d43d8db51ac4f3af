"""What is known of a run: its settings, its data and its progress. run.json stores it."""

from dataclasses import dataclass, field
from typing import Any

from capsnet_support.arrays import ImageShape, Sizes
from capsnet_support.settings import Settings

FORMAT_VERSION = 8
History = list[dict[str, float]]
Check = dict[str, list[float]]  # what the network computes on fixed inputs (attaching/check.py)
PAIRS, READER = "overlapping pairs", "digit or no digit"


@dataclass
class Run:
    """What a checkpoint folder's run.json holds. Replacing that file is what commits a save."""

    settings: Settings
    image_shape: ImageShape
    class_names: list[str]
    data: str = "mnist"
    data_fingerprint: str = ""
    preparation: str = "mnist"
    init_from: str | None = None
    step: int = 0
    seconds: float = 0.0
    epoch_loss_sum: float = 0.0  # over the images of the epoch under way, or its epoch_steps
    epoch_accuracy_sum: float | None = 0.0  # likewise, or None if it is not known
    best_loss: float | None = None
    best: str | None = None  # the prefixes of the two checkpoints
    latest: str | None = None
    history: History = field(default_factory=list)
    format_version: int = FORMAT_VERSION
    parts: dict[str, str] = field(default_factory=dict)  # the names of the user's own, by role
    script: str = ""  # the name of the file that began the run
    script_copy: str = ""  # and of its copy in the run's folder, which is never executed
    task: str = "one class"  # what it finds in an image: that, PAIRS or READER
    edits: dict[str, Any] = field(default_factory=dict)  # to the script's constants, by setting
    suited: list[str] = field(default_factory=list)  # the settings that the data chose
    probe_accuracies: dict[str, float] = field(default_factory=dict)  # if they chose the stem
    ground: str = ""  # the training images' background: "dark", "light" or "mixed"
    first_label: int | None = None  # the number by which the data calls the first class
    white: int | None = None  # 1 or 255: the scale on which the training images were given
    pixel_range: list[float] | None = None  # black and white, in pictures of more than 8 bits
    keeps_copies_together: bool = False  # in the validation split, if we made it
    validates_by_class: bool = False  # whether each class has equal weight in the validation loss
    unread_arrays: list[list[str]] = field(default_factory=list)  # those it may have gone without
    converted: bool = False  # whether the data was brought to an earlier network's form
    sure_lead: float = 0.7  # an answer whose capsule leads by less is doubtful
    at_chance: str = ""  # the cause, if the best checkpoint validates at chance
    check: Check = field(default_factory=dict, repr=False)
    seen: dict[str, str] = field(default_factory=dict, repr=False)  # the images' hashes, by split

    @property
    def sizes(self) -> Sizes:
        return self.image_shape, len(self.class_names)
