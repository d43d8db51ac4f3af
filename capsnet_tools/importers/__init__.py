"""The readers of prepare: folders of pictures, tables and arrays."""
