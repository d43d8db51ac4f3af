"""From a page to digits: find the ink, remove ruled lines, segment, and bring to MNIST's form."""
