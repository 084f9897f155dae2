"""Spreads one image's work over the cores that other detections are not using."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tensorvision.support.parallel import core_count

_helpers: ThreadPoolExecutor  # Lasting threads, since each image hands out work several times.
_detecting: dict[int, int] = {}  # For each thread that is detecting, how many it may use.


def _start_afresh() -> None:
    global _helpers
    _helpers = ThreadPoolExecutor(max(core_count() - 1, 1), "detection")  # None starts before it is needed.
    _detecting.clear()


_start_afresh()
if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_start_afresh)


@contextlib.contextmanager
def occupying_a_core(threads: int | None = None) -> Iterator[None]:
    """Count the calling thread as busy, so that other threads do not hand work to its core.

    Its own work is shared among at most `threads`, itself included.
    """
    _detecting[threading.get_ident()] = threads or core_count()
    try:
        yield
    finally:
        _detecting.pop(threading.get_ident(), None)


def share_out[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[function(item) for item in items]`, on the calling thread and on any core that is idle."""
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}

    def work() -> None:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            results[index] = function(item)

    idle_cores = core_count() - max(len(_detecting), 1)
    allowed = _detecting.get(threading.get_ident(), core_count()) - 1
    helping = [_helpers.submit(work) for _ in range(min(idle_cores, allowed, len(items) - 1))]
    try:
        work()
    finally:
        waiting.clear()
        for helper in helping:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(len(items))]
