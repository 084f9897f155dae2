"""How many cores this process may use, and running work on all of them."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import loky

Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def core_count() -> int:
    """The cores left to this process by its affinity mask and its container's quota."""
    return int(loky.cpu_count())


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """Like `map`, on threads. Unlike `Executor.map` it reads only a little ahead, so memory stays bounded."""
    threads = threads or core_count()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
