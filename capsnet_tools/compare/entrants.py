"""What can enter a comparison: a name, a file of parts, functions, or a finished run."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from capsnet_support.attaching.parts import ROLES, load_parts, name_of
from capsnet_support.checkpoint.read import holds_run, read_run, shipped_network
from capsnet_support.data.dataset import Dataset
from capsnet_support.messages import CapsNetError
from capsnet_support.settings import ROUTING_NAMES, Settings, changed, refuse_idle
from capsnet_support.training.features import FeatureCache
from capsnet_support.training.probes import small_pixels
from capsnet_tools.compare.contenders import Contender
from capsnet_tools.compare.linear import Linear
from capsnet_tools.compare.task import CanvasTask, Task

# A name from NAMES, a .py file, a run's folder, a routing function, or `fit`'s arguments for parts
# and settings.
Entrant = str | Path | Callable[..., Any] | Mapping[str, Any]
Entrants = Mapping[str, Entrant] | Sequence[Entrant]
ROUNDS = {"one-round": 1, "three-rounds": 3}  # of the dynamic routing
NAMES = (*ROUTING_NAMES, *ROUNDS, "baseline")
USUAL = "the usual networks"  # which depend on the stem
LINEAR, PIXELS = "linear", "pixels"  # classifiers of the backbone's features, and of the pixels


def yardsticks_for(settings: Settings, data: Dataset) -> list[str]:
    if settings.stem == "pretrained":
        return [LINEAR, PIXELS]
    return [PIXELS] if data.kind.suits_backbone else []


def with_usual(entrants: Entrants, yardsticks: list[str]) -> Entrants:
    """A list may be empty, or open with USUAL."""
    if isinstance(entrants, Mapping) or (entrants and entrants[0] != USUAL):
        return entrants
    return ["dynamic", "baseline", *yardsticks, *entrants[1:]]


def labelled(entrants: Entrants) -> dict[str, Entrant]:
    """A label is also a folder's name."""

    def label_of(entrant: Entrant) -> str:
        if isinstance(entrant, str | Path):
            return Path(entrant).stem
        if not callable(entrant):
            raise CapsNetError(f"{entrant!r} has no name; give the networks as a dict, by label")
        return name_of(entrant)

    if isinstance(entrants, Mapping):
        pairs = list(entrants.items())
    else:
        pairs = [(label_of(entrant), entrant) for entrant in entrants]
    folded = [str(label).casefold() for label, _ in pairs]
    for label, _ in pairs:
        if not re.fullmatch(r"\w[\w .,+=()-]*", label):
            raise CapsNetError(f"{label!r} cannot name a folder; use letters, digits and dashes")
        if folded.count(label.casefold()) > 1:
            raise CapsNetError(f"two of the networks are called {label}; rename one")
    return dict(pairs)


def arguments_of(entrant: Entrant) -> dict[str, Any]:
    if isinstance(entrant, Mapping):
        return dict(entrant)
    if callable(entrant) or entrant in ROUTING_NAMES:
        return {"routing": entrant}
    if isinstance(entrant, str) and entrant in ROUNDS:
        return {"routing_rounds": ROUNDS[entrant]}
    if Path(entrant).suffix.lower() == ".py":
        return {"parts": entrant}
    names = ", ".join([*NAMES, LINEAR, PIXELS])
    raise CapsNetError(f"{entrant} is not a .py file, a run's folder or one of {names}")


def folder_of_run(entrant: Entrant) -> Path | None:
    if not isinstance(entrant, str | Path) or entrant in (*NAMES, LINEAR, PIXELS):
        return None
    path = Path(entrant).expanduser()
    return next(filter(holds_run, [path, shipped_network(path)]), None)


def with_own_parts(network: Contender, entrant: Entrant) -> Contender:
    changes = arguments_of(entrant)
    if "seed" in changes:
        raise CapsNetError(f"{network.kind} cannot have a seed of its own: the networks share one")
    functions = {role: changes.pop(role) for role in ROLES if callable(changes.get(role))}
    parts = load_parts(changes.pop("parts", None), **functions)
    settings = changed(network.settings, changes)
    refuse_idle(settings, changes)
    return replace(network, settings=settings, parts=parts)


def as_stored(network: Contender, folder: Path, task: Task, data: Dataset) -> Contender:
    """On other images it might have seen the test ones, and would not be compared fairly."""
    run = read_run(folder)
    if (run.task, run.data_fingerprint) != (task.contender(network, data).task, data.fingerprint()):
        raise CapsNetError(f"{folder} was trained on other --data, or for another --task")
    if run.init_from:
        raise CapsNetError(f"{folder} began from other weights, which may know the test images")
    if len(run.history) < run.settings.epochs:
        raise CapsNetError(f"the run in {folder} is not finished; resume it first")
    stored = replace(network, folder=folder, settings=run.settings, is_stored=True)
    with stored.open():  # so that one that cannot be scored is found before the others train
        return stored


def entered(
    entrants: Entrants,
    task: Task,
    settings: Settings,
    data: Dataset,
    folder: Path,
    backbone: str | Path | None,
    cache: FeatureCache,
) -> list[Contender | Linear]:
    has_backbone = settings.stem == "pretrained"
    frozen = cache.read_backbone(backbone, data.image_shape) if has_backbone else None  # fail early
    found: list[Contender | Linear] = []
    for label, entrant in labelled(entrants).items():
        network = Contender(label, folder / label, settings, backbone=backbone, feature_cache=cache)
        if entrant in (LINEAR, PIXELS) and isinstance(task, CanvasTask):
            raise CapsNetError(f"{entrant} cannot be put to a --task")
        if entrant == PIXELS:
            found.append(Linear(label, small_pixels, standardises=False))
        elif entrant == LINEAR:
            if not frozen:
                raise CapsNetError("linear needs --stem pretrained")
            features_of = functools.partial(cache.backbone_features, frozen)
            found.append(Linear(label, features_of, standardises=True))
        elif entrant == "baseline":
            found.append(task.baseline(network, data))
        elif stored := folder_of_run(entrant):
            found.append(as_stored(network, stored, task, data))
        else:
            found.append(task.contender(with_own_parts(network, entrant), data))
    if len(found) < 2:
        raise CapsNetError("a comparison needs two networks or more")
    return found
