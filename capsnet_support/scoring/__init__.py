"""Opening a trained network, and scoring it."""
