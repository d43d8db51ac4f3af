"""What can enter a comparison: a routing's name, the baseline, a file of parts, or functions."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from capsnet_support.errors import CapsNetError
from capsnet_support.model.parts import ROLES, name_of
from capsnet_support.model.parts_file import load_parts
from capsnet_support.settings import ROUTING_NAMES, Settings, changed, refuse_idle
from capsnet_tools.bench.contenders import Contender

# A name from NAMES, a .py file, a routing function, or `fit`'s arguments for parts and settings.
Entrant = str | Path | Callable[..., Any] | Mapping[str, Any]
Entrants = Mapping[str, Entrant] | Sequence[Entrant]
NAMES = (*ROUTING_NAMES, "one-round", "baseline")
USUAL = "the usual networks"  # which depend on the stem
LINEAR = "linear"  # which only the pretrained stem has


def with_usual(entrants: Entrants, settings: Settings) -> Entrants:
    """A list may be empty, or open with USUAL."""
    if isinstance(entrants, Mapping) or (entrants and entrants[0] != USUAL):
        return entrants
    linear = [LINEAR] if settings.stem == "pretrained" else []
    return ["dynamic", "baseline", *linear, *entrants[1:]]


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
    if entrant == "one-round":
        return {"routing_rounds": 1}
    if Path(entrant).suffix.lower() == ".py":
        return {"parts": entrant}
    raise CapsNetError(f"{entrant} is neither a .py file nor one of {', '.join([*NAMES, LINEAR])}")


def contender_of(label: str, entrant: Entrant, settings: Settings, folder: Path) -> Contender:
    if entrant == "baseline":
        return replace(Contender("", label, folder, settings).baseline(folder), kind=label)
    changes = arguments_of(entrant)
    if "seed" in changes:
        raise CapsNetError(f"{label} cannot have a seed of its own: the networks share theirs")
    functions = {role: changes.pop(role) for role in ROLES if callable(changes.get(role))}
    parts = load_parts(changes.pop("parts", None), **functions)
    settings = changed(settings, changes)
    refuse_idle(settings, changes)
    return Contender("", label, folder, settings, parts)
