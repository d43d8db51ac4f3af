"""Names that `capsnet` has released and no longer holds itself. Its `__getattr__` asks here."""

import argparse
import importlib
from pathlib import Path
from typing import Any

from capsnet_support.console import given_settings
from capsnet_support.data import Dataset
from capsnet_support.messages import say
from capsnet_support.progress import add_epoch
from capsnet_support.runs import Run
from capsnet_support.settings import Settings
from capsnet_support.starts import Request, plan_start, settings_to_resume
from capsnet_support.tf1 import tf

MOVED = {  # by the module of capsnet_support that has them
    "arrays": "as_image_shape as_labels as_pixels",
    "basics": "Array CapsNetError ImageShape random_state",
    "batches": "augment smooth_noise training_batch",
    "checkpoints": "STATE_FILE find_checkpoint is_prefix load_state read_run reading",
    "console": "Parser at_least chosen_settings run_command",
    "classes": "numbered_classes",
    "data": "Dataset Split VALIDATION_IMAGES as_split hold_out_validation load_data name_classes "
    "stratified_share",
    "downloads": "DOWNLOADS download",
    "files": "exclusive_use flush_to_disk write_atomically",
    "layers": "FROM_WEIGHTS NAMED_TENSORS convolve initial_seed keep layer_weights variable",
    "messages": "flag",
    "network": "METRICS",
    "parts": "Routing",
    "progress": "Interrupted Progress deferred_signals",
    "readers": "DATA_LIMIT_GB IDX_FILES NPZ_ERRORS READ_ERRORS check_data_size read_idx read_npz",
    "released": "plan_run record_epoch resumed_settings",
    "runs": "FORMAT_VERSION RUN_FILE Run load_run_data not_finite",
    "saving": "remove_unused_files save_run",
    "settings": "ARTICLE DEFAULT_CHECKPOINT MENDED PRESETS Settings learning_rate_at setting",
    "sizes": "CAPS1_DIMS CAPS2_DIMS FEATURE_MAPS KERNEL_SIZE MEMORY_LIMIT_GB MIN_IMAGE_SIDE "
    "check_memory conv2_size count_primary_capsules training_memory_gb",
    "tf1": "Tensors muted_stderr tf",
    "winograd": "TILE TILE_INPUTS WINOGRAD_POINTS cook_toom winograd_convolutions winograd_pays "
    "winograd_transforms",
}
IMPORTED = {  # what the script itself imported
    "collections.abc": "Callable Iterator",
    "dataclasses": "asdict dataclass field fields",
    "numpy.typing": "ArrayLike NDArray",
    "tokenize": "TokenError",
    "typing": "NoReturn Self",
}
MODULES = (
    "contextlib gzip hashlib http io json os platform re signal sqlite3 time urllib zipfile zlib"
)

MOVED_NAMES = [name for names in MOVED.values() for name in names.split()]


def find(name: str) -> Any:
    homes = {f"capsnet_support.{module}": names for module, names in MOVED.items()} | IMPORTED
    for module, names in homes.items():
        if name in names.split():
            return getattr(importlib.import_module(module), name)
    if name in MODULES.split() or name == "np":
        return importlib.import_module("numpy" if name == "np" else name)
    raise AttributeError(f"module 'capsnet' has no attribute {name!r}")


def resumed_settings(options: argparse.Namespace, run: Run, folder: Path) -> Settings:
    request = Request(None, options.preset, given_settings(options), init_from=options.init_from)
    return settings_to_resume(request, run, folder)


def plan_run(options: argparse.Namespace, folder: Path) -> tuple[Run, Dataset, Path | None]:
    """Return the run to resume or to start, its data, and the saved state to load, if any."""
    request = Request(
        options.data,
        options.preset,
        given_settings(options),
        init_from=options.init_from,
        fast=options.fast,
        memory_limit=options.memory_limit,
    )
    start = plan_start(request, folder)
    return start.run, start.data, start.prefix


def record_epoch(run: Run, row: dict[str, float], events: tf.summary.FileWriter) -> bool:
    """Add a validated epoch to the history, and return whether it is the best so far."""
    improved = run.best_loss is None or row["val_loss"] < run.best_loss
    say(add_epoch(run, row, events, improved))
    if improved:
        run.best_loss = row["val_loss"]
    return improved
