"""Train several networks on the same batches, and compare them."""
