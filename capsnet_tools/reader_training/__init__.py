"""How the default reader is made: from MNIST and drawn strokes, through fit's own hooks."""
