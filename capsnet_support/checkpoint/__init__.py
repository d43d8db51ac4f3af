"""A run's folder: its record, and reading and writing its checkpoints."""
