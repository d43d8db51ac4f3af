"""Train several networks on the same batches, and compare them."""

from capsnet_tools.bench.comparison import compare

__all__ = ["compare"]
