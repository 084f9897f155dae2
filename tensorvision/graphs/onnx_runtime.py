"""The project's one import of ONNX Runtime."""

import os
from pathlib import Path

# It would otherwise report on its use over the network, and it reads this while it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from tensorvision.errors import UserError


def onnx_session(model: bytes | Path, threads: int) -> onnxruntime.InferenceSession:
    """A session on the CPU. With one thread, each call runs on the caller's, and several may run at once."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # It would keep a plan for each size of image.
    options.log_severity_level = 4  # Errors are raised as well.
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no base class of their own.
        if isinstance(model, bytes):
            raise
        raise UserError(f"{model}: ONNX Runtime cannot load it; copy or export it again ({error})") from error
