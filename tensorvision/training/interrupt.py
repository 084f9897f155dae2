"""Lets the loop finish its step and save before Ctrl-C takes effect."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class StopRequest:
    """Ctrl-C or SIGTERM only sets `made`. A second one, or one within `at_once`, raises KeyboardInterrupt."""

    def __init__(self) -> None:
        self.made = self._at_once = False

    def _on_signal(self, *_: object) -> None:
        if self.made or self._at_once:
            raise KeyboardInterrupt
        self.made = True

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Handle the signals within the block. Off the main thread none arrives."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        signals = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
        previous = {number: signal.signal(number, self._on_signal) for number in signals}
        try:
            yield
        finally:
            for number, earlier in previous.items():
                signal.signal(number, earlier)

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """For long work that leaves the weights as they are."""
        self._at_once = True
        try:
            yield
        finally:
            self._at_once = False
