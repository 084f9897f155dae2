"""Ctrl-C, SIGTERM and SIGHUP, which all ask a command to stop and to keep what it has done."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
# `timeout` and a closing terminal send their signal twice, and the second must not cut the saving short.
_REPEAT_SECONDS = 5.0


@contextlib.contextmanager
def _handled_by(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Off the main thread no signal arrives. A SIGHUP that is ignored, as under `nohup`, stays so."""
    previous = {}
    try:
        for number in STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            earlier = signal.getsignal(number)  # None if it was not set from Python, and cannot be put back.
            if earlier is not None and (number.name, earlier) != ("SIGHUP", signal.SIG_IGN):
                previous[number] = signal.signal(number, handler)
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def _interrupt() -> None:
    raise KeyboardInterrupt


def on_stop(react: Callable[[], None] = _interrupt) -> contextlib.AbstractContextManager[None]:
    """Within the block, each request to stop calls `react`, which by default raises KeyboardInterrupt."""
    last = -math.inf

    def handle(number: int, _: object) -> None:
        nonlocal last
        _discard_output_to_closed_terminal()
        if number == signal.SIGINT or time.monotonic() - last > _REPEAT_SECONDS:
            last = time.monotonic()
            react()

    return _handled_by(handle)


def _discard_output_to_closed_terminal() -> None:
    """Otherwise the next line of the log would raise an error in the middle of saving."""
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back requests to stop until the end of the block, which must be short."""
    held: list[int] = []
    try:
        with _handled_by(lambda number, _: held.append(number)):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])
