"""Layers, the other stems, and a built graph in use."""
