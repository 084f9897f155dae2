"""The project's one import of ONNX Runtime."""

import ctypes
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tensorvision.errors import UserError

# It would otherwise report on its use over the network. It reads the variable while it loads.
_was_unset = "ORT_DISABLE_TELEMETRY" not in os.environ
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
try:
    import onnxruntime
finally:
    if _was_unset:
        del os.environ["ORT_DISABLE_TELEMETRY"]


_with_threads: weakref.WeakSet[onnxruntime.InferenceSession] = weakref.WeakSet()


def _never_free_inherited_sessions() -> None:
    """In a forked child they run on the caller's thread. Freeing one would wait for ever for its parent's threads."""
    for session in _with_threads:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_free_inherited_sessions)


def onnx_session(model: bytes | Path, threads: int) -> onnxruntime.InferenceSession:
    """A session on the CPU. With one thread, each call runs on the caller's."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # It would keep a plan for each size of image.
    options.log_severity_level = 4  # Errors are raised as well.
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no base class of their own.
        if isinstance(model, bytes):
            raise
        raise UserError(f"{model}: ONNX Runtime cannot load it; copy or export it again ({error})") from error
    if threads > 1:
        _with_threads.add(session)
    return session


class ThreadSessions:
    """One model for any number of threads. Each call runs on the caller's, if possible in the session it used last.

    A session reuses its buffers. If threads shared one, the buffers would travel between the cores' caches,
    which makes a small net 40% slower.
    """

    def __init__(self, model: bytes | Path) -> None:
        first = onnx_session(model, threads=1)
        self.output_count = len(first.get_outputs())
        self.metadata: dict[str, str] = first.get_modelmeta().custom_metadata_map
        self._model = model if isinstance(model, bytes) else model.read_bytes()  # The file may be replaced.
        self._idle = {threading.get_ident(): first}

    def run(self, outputs: Sequence[str], inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        thread = threading.get_ident()
        try:
            session = self._idle.pop(thread, None) or self._idle.popitem()[1]
        except KeyError:
            session = onnx_session(self._model, threads=1)
        try:
            return list(session.run(outputs, inputs))
        finally:
            self._idle[thread] = session
