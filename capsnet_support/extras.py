"""The optional libraries. A command imports them only once it runs."""

import importlib.util
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from capsnet_support.messages import CapsNetError

MODULES = {  # of each extra in pyproject.toml
    "photos": ["PIL", "scipy", "tqdm", "pillow_heif", "huggingface_hub", "safetensors"],
    "report": ["matplotlib", "scipy"],
    "onnx": ["tf2onnx", "onnxruntime"],
}
MODULES["pictures"] = [*MODULES["photos"], "rapidocr", "onnxruntime", "pypdfium2"]
MODULES["explore"] = [*MODULES["photos"], "flask", "waitress"]
MODULES["publish"] = [*MODULES["explore"], *MODULES["onnx"]]
Item = TypeVar("Item")


def install_command(extra: str) -> str:
    """Through the project, since pip then keeps the versions that its TensorFlow needs."""
    checkout = Path(__file__).resolve().parent.parent
    if not (checkout / "pyproject.toml").is_file():
        return f'pip install "capsnet[{extra}]"'
    return f'pip install "{"." if checkout == Path.cwd() else checkout}[{extra}]"'


def require(extra: str, alternative: str = "") -> None:
    if not all(map(importlib.util.find_spec, MODULES[extra])):
        needs = f"this needs the '{extra}' extra; run: {install_command(extra)}"
        raise CapsNetError(f"{needs}; {alternative}" if alternative else needs)


def with_progress(items: Iterable[Item], unit: str) -> Iterable[Item]:
    """Show a count on standard error, once the work has taken five seconds."""
    from tqdm import tqdm

    shown: Iterable[Item] = tqdm(items, unit=f" {unit}", delay=5, mininterval=1, leave=False)
    return shown
