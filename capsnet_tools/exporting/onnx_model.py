"""Convert a graph to ONNX, and hold the result to the Session. This needs the onnx extra."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tf2onnx

from capsnet_support.arrays import Arrays
from capsnet_support.messages import CapsNetError
from capsnet_support.tf1 import tf
from capsnet_tools.quiet import muted_stderr


def as_onnx(definition: tf.GraphDef, inputs: dict[str, str], outputs: dict[str, str]) -> Any:
    """Both dicts go from a name in the model to the name of its tensor in `definition`."""
    with muted_stderr():
        model, _ = tf2onnx.convert.from_graph_def(
            definition,
            input_names=list(inputs.values()),
            output_names=list(outputs.values()),
            tensors_to_rename={tensor: name for name, tensor in (inputs | outputs).items()},
            opset=17,
        )
    return model


def check_against_session(path: Path, inputs: Arrays, expected: Arrays) -> None:
    """An edit or a part may use an op that ONNX lacks, or that draws random numbers."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        found = session.run([*expected], {e.name: inputs[e.name] for e in session.get_inputs()})
    except Exception as error:  # its errors have no class in common
        reason = str(error).splitlines()[0].split(f"{path} failed:")[-1]
        raise CapsNetError(f"ONNX cannot run this network ({reason})") from error
    for name, values in zip(expected, found, strict=True):
        right = expected[name].astype(float)
        if not np.allclose(values, right, rtol=0, atol=1e-3 * abs(right).max() + 1e-6):
            raise CapsNetError(f"ONNX computes this network's {name} otherwise than the script")
