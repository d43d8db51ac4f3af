"""The paper's experiments, a module each, and what they share."""
