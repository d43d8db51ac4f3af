"""Commands around capsnet.py: pictures, reports, exports and the benchmark."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or onnxruntime reports its use to its makers
