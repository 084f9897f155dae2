"""Says which device a run trains on, and when a GPU is going unused."""

import logging
import os
import shutil
import subprocess
import sys

from tensorvision.support.installation import install_advice
from tensorvision.support.parallel import core_count
from tensorvision.tf1 import tf

logger = logging.getLogger(__name__)


def gpus_of(sess: tf.Session) -> list[str]:
    return [device.name for device in sess.list_devices() if device.device_type == "GPU"]


def _nvidia_gpus() -> list[str]:
    """The GPUs that NVIDIA's driver lists, if it is installed."""
    if not (tool := shutil.which("nvidia-smi")):
        return []
    try:
        listing = subprocess.run([tool, "-L"], capture_output=True, text=True, errors="replace", timeout=20)
    except OSError, subprocess.TimeoutExpired:
        return []
    return [line.partition(" (UUID")[0] for line in listing.stdout.splitlines() if line.startswith("GPU ")]


def log_device(sess: tf.Session) -> None:
    if gpus := gpus_of(sess):
        logger.info("Training on the GPU %s.", gpus[0])
        return
    logger.info("Training on the CPU, with %d %s.", core_count(), "core" if core_count() == 1 else "cores")
    hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not hidden_on_purpose and (unused := _nvidia_gpus()):
        if tf.test.is_built_with_cuda():
            advice = (
                f"To add NVIDIA's libraries, {install_advice('gpu')}. TF_CPP_MIN_LOG_LEVEL=0 shows the cause"
            )
        elif sys.platform == "win32":
            advice = "TensorFlow has no GPU support on native Windows; use WSL 2"
        else:
            advice = "This build of TensorFlow has no CUDA; of its official wheels, only the one for x86-64 Linux has"
        logger.warning(
            "This machine has an NVIDIA GPU that TensorFlow cannot use (%s). %s.", unused[0], advice
        )
