"""Reading a camera or a stream on a thread, and dropping frames only when their consumer falls behind."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator

from tensorvision.support.parallel import reading_thread

ALLOWED_LAG = 0.5  # Seconds. One slow frame, such as the first, costs no others.
_READ_AHEAD = 4  # Items that are not yet due. The rest of a burst waits undecoded.
_LONGEST_STEP = 5.0  # Seconds. A longer gap between two items is a jump of their clock.
_CLOSING_SECONDS = 1.0


def keep_up[Item](items: Generator[Item], clock: Callable[[Item], float] | None) -> Generator[Item]:
    """The items in order, each as soon as it is there. `clock` gives an item's time; without one none is dropped.

    An item is due when a player would show it: on its arrival, or in a burst as long after the one before as the
    clock says. A consumer that is `ALLOWED_LAG` late gets the newest item that is due, until it has caught up.
    """
    backlog: _Backlog[Item] = _Backlog()

    def read(stopped: threading.Event) -> None:
        due, previous = -math.inf, 0.0
        try:
            with contextlib.closing(items):
                for item in items:
                    if clock:
                        due = max(time.monotonic(), due + min(clock(item) - previous, _LONGEST_STEP))
                        previous = clock(item)
                    backlog.put(item, due if clock else math.inf)
                    if stopped.is_set():
                        break
            backlog.end()
        except BaseException as error:
            backlog.end(error)

    with reading_thread(read, backlog.end, _CLOSING_SECONDS):
        yield from backlog.drain()


class _Backlog[Item]:
    """The items that wait for the consumer, each with the time when it is due."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[float, Item]] = deque()
        self._changed = threading.Condition()
        self._is_behind = self._has_ended = False
        self._error: BaseException | None = None

    def put(self, item: Item, due: float) -> None:
        with self._changed:
            self._waiting.append((due, item))
            self._drop_stale()
            self._changed.notify_all()
            while len(self._waiting) >= _READ_AHEAD and not self._has_ended:
                if (early := self._waiting[-_READ_AHEAD][0] - time.monotonic()) <= 0:
                    break
                self._changed.wait(min(early, _LONGEST_STEP))

    def end(self, error: BaseException | None = None) -> None:
        with self._changed:
            self._has_ended, self._error = True, error
            self._changed.notify_all()

    def drain(self) -> Generator[Item]:
        while True:
            with self._changed:
                if not self._waiting or self._waiting[0][0] > time.monotonic():
                    self._is_behind = False
                self._changed.wait_for(lambda: self._waiting or self._has_ended)
                if not self._waiting:
                    break
                self._drop_stale()
                _, item = self._waiting.popleft()
                self._changed.notify_all()
            yield item
        if self._error:
            raise self._error

    def _drop_stale(self) -> None:
        now = time.monotonic()
        self._is_behind |= now - self._waiting[0][0] > ALLOWED_LAG
        while self._is_behind and len(self._waiting) > 1 and self._waiting[1][0] <= now:
            self._waiting.popleft()
