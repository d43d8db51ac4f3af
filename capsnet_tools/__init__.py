"""Commands around capsnet.py: pictures, reports, exports and the benchmark."""
