"""Lets a training loop finish its step and save before Ctrl-C takes effect."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Within the block, Ctrl-C or SIGTERM only sets the event; KeyboardInterrupt is raised on leaving it.

    A second signal interrupts at once. Off the main thread, where no signal arrives, the event stays unset.
    """
    stop = threading.Event()

    def request_stop(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    with _handling((signal.SIGINT, signal.SIGTERM), request_stop):
        yield stop
    if stop.is_set():
        raise KeyboardInterrupt


@contextlib.contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """Within the block SIGTERM raises KeyboardInterrupt, so that what is done for Ctrl-C is done for it too."""
    with _handling((signal.SIGTERM,), signal.default_int_handler):
        yield


@contextlib.contextmanager
def _handling(signals: tuple[int, ...], handler: Callable[..., object]) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in signals if on_main_thread}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
