"""Threads that fill the input queues. If one fails, the run stops instead of waiting for data."""

import contextlib
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np

from tensorvision.errors import UserError
from tensorvision.tf1 import tf

_SECONDS_TO_END = 3


def start_feeding(
    sess: tf.Session, queue: tf.QueueBase, samples: Generator[Sequence[np.ndarray]]
) -> threading.Thread:
    """Enqueue the first sample now, and the others from a daemon thread until the queue or session closes."""
    placeholders = [tf.placeholder(*pair) for pair in zip(queue.dtypes, queue.shapes, strict=True)]
    enqueue, close = queue.enqueue(placeholders), queue.close()

    def put(sample: Sequence[np.ndarray]) -> bool:
        try:
            sess.run(enqueue, dict(zip(placeholders, sample, strict=True)))
        except tf.errors.CancelledError, RuntimeError:  # the queue, or the session, has been closed
            return False
        return True

    def feed() -> None:
        try:
            with contextlib.closing(samples):
                all(map(put, samples))
        except Exception:
            sess.run(close)  # wakes a step that waits for data
            raise

    put(next(samples))
    thread = threading.Thread(target=feed, name="enqueue", daemon=True)
    thread.start()
    return thread


@contextlib.contextmanager
def supervised(sess: tf.Session, queues: Any, start_threads: Callable[[], object]) -> Iterator[None]:
    """Call ``start_threads`` and watch the threads that it starts, which may be any plug-in's own.

    If one fails, the queues are closed, and its error takes the place of the ``OutOfRangeError`` of the step
    that finds them empty. However the block ends, the queues are closed and the threads awaited.
    """
    closers = [
        q.close(cancel_pending_enqueues=True) for q in tf.nest.flatten(queues) if isinstance(q, tf.QueueBase)
    ]
    earlier, earlier_hook = set(threading.enumerate()), threading.excepthook
    failures: list[BaseException] = []

    def on_failure(failure: threading.ExceptHookArgs) -> None:
        if failure.thread in earlier or failure.exc_value is None:
            earlier_hook(failure)
        elif not isinstance(failure.exc_value, tf.errors.CancelledError):
            failures.append(failure.exc_value)
            sess.run(closers)

    def end(threads: set[threading.Thread]) -> None:
        sess.run(closers)
        deadline = time.monotonic() + _SECONDS_TO_END
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))

    threading.excepthook = on_failure
    feeders: set[threading.Thread] = set()
    try:
        try:
            start_threads()
            feeders = set(threading.enumerate()) - earlier
            yield
        finally:
            end(feeders)
            threading.excepthook = earlier_hook
    except tf.errors.OutOfRangeError as error:
        raise failures[0] if failures else UserError("The input plug-in ran out of data.") from error
