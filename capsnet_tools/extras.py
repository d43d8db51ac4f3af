"""The optional libraries. A command imports them only once it runs."""

import importlib.util

from capsnet_support.basics import CapsNetError

LIBRARIES = {
    "pictures": ("PIL", "pillow"),
    "report": ("matplotlib", "matplotlib"),
    "onnx": ("tf2onnx", "tf2onnx"),
}


def require(extra: str) -> None:
    module, package = LIBRARIES[extra]
    if importlib.util.find_spec(module) is None:
        raise CapsNetError(f"this needs the '{extra}' extra; run: pip install {package}")
