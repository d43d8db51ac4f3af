"""From a picture to a digit: find the ink, remove ruled lines, and bring it to MNIST's form."""
