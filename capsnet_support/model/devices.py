"""The devices that there are, and what a GPU needs to compute as the CPU does."""

import shutil

from capsnet_support.tf1 import tf, tf2


def gpu_names() -> list[str]:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [each.get("device_name", "unnamed") for each in details]


def make_gpus_exact() -> None:
    """Both switches hold for the whole process, so one without a GPU is left as it is."""
    if gpu_names():
        tf.config.experimental.enable_tensor_float_32_execution(False)  # it keeps 10 bits of 23
        tf2.config.experimental.enable_op_determinism()  # or a resumed run would drift


def describe_devices(count: int) -> str:
    """The first `count` GPUs, or else the CPU and why."""
    if names := gpu_names():
        used = ", ".join(f"GPU {index} ({name})" for index, name in enumerate(names[:count]))
        return used + (f"; --devices {len(names)} would use all" if count < len(names) else "")
    cpu = "the CPU" if count == 1 else f"{count} logical devices of the CPU"
    if shutil.which("nvidia-smi"):
        return (
            f"{cpu}; NVIDIA's driver is here, but TensorFlow sees no GPU; "
            "TF_CPP_MIN_LOG_LEVEL=0 shows why"
        )
    return f"{cpu}; TensorFlow sees no GPU"
