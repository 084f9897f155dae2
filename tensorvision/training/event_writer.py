"""TensorBoard's event file of a run."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from tensorvision.distributed import current_cluster
from tensorvision.graphs.tf_errors import writing
from tensorvision.support.files import PathLike
from tensorvision.tf1 import tf


def open_events(folder: PathLike, graph: tf.Graph) -> tf.summary.FileWriter | None:
    """A writer whose file begins with the graph as it is now. Only the chief gets one."""
    if not current_cluster().is_chief:
        return None
    Path(folder).mkdir(parents=True, exist_ok=True)
    with writing(folder):
        return tf.summary.FileWriter(str(folder), graph, max_queue=1000, flush_secs=10)


def write_scalars(
    writer: tf.summary.FileWriter, section: str, figures: Iterable[tuple[str, float]], step: int
) -> None:
    """Write `<section>/<name>` for each name and number, without any node in the graph."""
    values = [{"tag": f"{section}/{name}", "simple_value": float(value)} for name, value in figures]
    with writing(writer.get_logdir()):
        writer.add_summary(tf.Summary(value=values), step)


def flush_events(writer: tf.summary.FileWriter) -> None:
    folder = writer.get_logdir()
    # On a full disk TensorFlow's writer may drop events without a word, or die in its own thread.
    if shutil.disk_usage(folder).free == 0:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), folder)
    with writing(folder):
        writer.flush()


@contextlib.contextmanager
def recording(writer: tf.summary.FileWriter | None, first_step: int) -> Iterator[None]:
    """Keep a writer open for the block. TensorBoard drops what a killed run wrote from `first_step` on."""
    if writer is None:
        yield
        return
    try:
        writer.reopen()
        writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), first_step)
        flush_events(writer)
        yield
    finally:
        with writing(writer.get_logdir()):
            writer.close()
