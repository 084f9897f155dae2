"""A faster import of TensorFlow, for a command that has its process to itself."""

import gc
import importlib
import sys


def import_tensorflow() -> None:
    """Import it without Keras, which it only tries to load, and keep the collector off its million objects."""
    if "tensorflow" in sys.modules or "keras" in sys.modules:
        return
    sys.modules["keras"] = None  # type: ignore[assignment]
    gc.disable()
    try:
        importlib.import_module("tensorvision.tf1")
    finally:
        del sys.modules["keras"]
        gc.freeze()
        gc.enable()
