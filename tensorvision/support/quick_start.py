"""A faster import of TensorFlow, for a command that has its process to itself."""

import contextlib
import gc
import sys
import threading
from collections.abc import Iterator

in_a_command = threading.Event()


@contextlib.contextmanager
def importing_tensorflow() -> Iterator[None]:
    """In a command, hide Keras, which it only tries to load, and keep the collector off its million objects."""
    if not in_a_command.is_set() or "tensorflow" in sys.modules or "keras" in sys.modules:
        yield
        return
    sys.modules["keras"] = None  # type: ignore[assignment]
    gc.disable()
    try:
        yield
    finally:
        del sys.modules["keras"]
        gc.freeze()
        gc.enable()
