"""Where the 5,000 digits that come with capsnet are."""

from pathlib import Path

NAME = "mnist-5k"  # as --data takes it


def bundled_digits() -> Path:
    """A wheel carries them inside this package, and a checkout beside it."""
    package = Path(__file__).parent.parent
    in_wheel = package / "bundled" / "mnist_5k.npz"
    return in_wheel if in_wheel.exists() else package.parent / "data" / "mnist_5k.npz"
