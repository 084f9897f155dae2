"""How many cores this process may use, running work on all of them, and reading sources that take their time."""

import contextlib
import functools
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import loky

# Seconds. Too short to hold a caller up, and enough for a camera, which must not be released in the middle of a read.
_READER_PATIENCE = 0.1


@functools.cache
def core_count() -> int:
    """The cores left to this process by its affinity mask and its container's quota."""
    return int(loky.cpu_count())


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result]:
    """Like `map`, on threads. It reads only a little ahead, so memory stays bounded.

    If `items` fails, the results of the earlier ones come first, which `Executor.map` would lose.
    """
    threads = threads or core_count()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for future in _submitted(pool, function, items):
            pending.append(future)
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def prompt_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result]:
    """`parallel_map` that gives each result as soon as it is ready, because another thread waits for `items`."""
    threads = threads or core_count()
    room = threading.Semaphore(2 * threads)
    pending: queue.SimpleQueue[Future[Result] | None] = queue.SimpleQueue()
    pool = ThreadPoolExecutor(threads)

    def read(stopped: threading.Event) -> None:
        try:
            for future in _submitted(pool, function, items):
                pending.put(future)
                room.acquire()
                if stopped.is_set():
                    return
        except BaseException as error:  # Such as a source's sys.exit, which would end only this thread.
            pending.put(_failed(error))
        finally:
            pending.put(None)

    try:
        with reading_thread(read, room.release, _READER_PATIENCE):
            while future := pending.get():
                yield future.result()
                room.release()
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def reading_thread(
    read: Callable[[threading.Event], None], wake: Callable[[], None], patience: float
) -> Iterator[None]:
    """Run `read` on a thread. After the block it is told to stop, and is waited for up to `patience` seconds."""
    stopped = threading.Event()
    reader = threading.Thread(
        target=read, args=[stopped], daemon=True
    )  # A source that hangs keeps no process alive.
    reader.start()
    try:
        yield
    finally:
        stopped.set()
        wake()
        reader.join(patience)


def _submitted[Item, Result](
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Future[Result]]:
    try:
        for item in items:
            yield pool.submit(function, item)
    except Exception as error:
        yield _failed(error)


def _failed(error: BaseException) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_exception(error)
    return future
