"""From files or arrays to checked splits, and from those to training batches."""
