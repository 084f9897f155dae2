"""Lets the loop finish its step and save before Ctrl-C takes effect."""

import contextlib
from collections.abc import Iterator

from tensorvision.support.signals import on_stop


class StopRequest:
    """A request to stop only sets `made`. A second one, or one within `at_once`, raises KeyboardInterrupt."""

    def __init__(self) -> None:
        self.made = self._at_once = False

    def _on_request(self) -> None:
        if self.made or self._at_once:
            raise KeyboardInterrupt
        self.made = True

    def listening(self) -> contextlib.AbstractContextManager[None]:
        """Handle Ctrl-C, SIGTERM and SIGHUP within the block."""
        return on_stop(self._on_request)

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """For long work that leaves the weights as they are."""
        self._at_once = True
        try:
            yield
        finally:
            self._at_once = False
