"""Scoring a trained network, for eval and report."""
