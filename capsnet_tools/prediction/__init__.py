"""The inputs and the output formats of predict."""
