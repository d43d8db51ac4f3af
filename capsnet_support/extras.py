"""The optional libraries. A command imports them only once it runs."""

import importlib.util
from collections.abc import Iterable
from typing import TypeVar

from capsnet_support.errors import CapsNetError

LIBRARIES = {  # each extra's modules, with their packages
    "pictures": {
        "PIL": "pillow",
        "scipy": "scipy",
        "tqdm": "tqdm",
        "pillow_heif": "pillow-heif",
        "huggingface_hub": "huggingface_hub",
        "safetensors": "safetensors",
    },
    "report": {"matplotlib": "matplotlib", "scipy": "scipy"},
    "onnx": {"tf2onnx": "tf2onnx"},
}
LIBRARIES["explore"] = LIBRARIES["pictures"] | {"flask": "flask", "waitress": "waitress"}
Item = TypeVar("Item")


def require(extra: str, alternative: str = "") -> None:
    libraries = LIBRARIES[extra].items()
    if missing := [
        package for module, package in libraries if not importlib.util.find_spec(module)
    ]:
        needs = f"this needs the '{extra}' extra; run: pip install {' '.join(missing)}"
        raise CapsNetError(f"{needs}; {alternative}" if alternative else needs)


def with_progress(items: Iterable[Item], unit: str) -> Iterable[Item]:
    """Show a count on standard error, once the work has taken five seconds."""
    from tqdm import tqdm

    shown: Iterable[Item] = tqdm(items, unit=f" {unit}", delay=5, mininterval=1, leave=False)
    return shown
