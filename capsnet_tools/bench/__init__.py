"""Train several networks on the same batches, and compare them."""

from capsnet_tools.bench.request import compare

__all__ = ["compare"]
