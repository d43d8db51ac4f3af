"""The name under which the docs import `compare`."""

from capsnet_tools.compare.request import compare

__all__ = ["compare"]
