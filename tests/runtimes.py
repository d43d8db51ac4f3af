"""Run an export in its own runtime."""

import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter


def run_savedmodel(path, images):
    model = tf.saved_model.load(str(path))
    outputs = model.signatures["serving_default"](images=tf.constant(images))
    return {name: value.numpy() for name, value in outputs.items()}


def run_litert(path, images):
    return Interpreter(model_path=str(path)).get_signature_runner()(images=images)


def run_onnx(path, images):
    names = ["class", "lengths", "capsules"]
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return dict(zip(names, session.run(names, {"images": images}), strict=True))


RUNTIMES = {"savedmodel": run_savedmodel, "litert": run_litert, "onnx": run_onnx}
