"""Says early on how long a run will take."""

import logging
from collections.abc import Callable
from time import monotonic

from tensorvision.training.loop import Hook, Losses

_SECONDS_MEASURED, _SECONDS_WORTH_SAYING = 10, 120

logger = logging.getLogger(__name__)


def in_words(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    return next((f"{seconds / size:.0f} {unit}" for unit, size in units if seconds >= 2 * size), "a minute")


class TimeLeft(Hook):
    """`then` is called with the seconds that are left, once they are known."""

    def __init__(self, total_steps: int, then: Callable[[float], object] = lambda seconds: None) -> None:
        self._total_steps, self._then = total_steps, then
        self._since: tuple[int, float] | None = None
        self._said = False

    def after_step(self, done: int, losses: Losses) -> None:
        if self._since is None:  # The first step also compiles the graph.
            self._since = done, monotonic()
        elif not self._said and (elapsed := monotonic() - self._since[1]) >= _SECONDS_MEASURED:
            self._said = True
            left = (self._total_steps - done) * elapsed / (done - self._since[0])
            if left >= _SECONDS_WORTH_SAYING:
                logger.info("At this speed the run will take about %s more.", in_words(left))
                self._then(left)
