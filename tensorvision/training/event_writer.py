"""TensorBoard's event files: what both training loops do with them."""

import errno
import os
import re
import shutil

from tensorvision.tf1 import tf, writing


def histogram_met_non_finite(error: tf.errors.OpError) -> bool:
    """Whether a histogram op failed on NaN or infinity. TensorFlow words that in more than one way."""
    return bool(re.search(r"(Nan|Infinity) in (summary )?histogram", error.message, re.IGNORECASE))


def flush_events(writer: tf.summary.FileWriter) -> None:
    folder = writer.get_logdir()
    # On a full disk TensorFlow's writer may drop events without a word, or die in its own thread.
    if shutil.disk_usage(folder).free == 0:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), folder)
    with writing(folder):
        writer.flush()


def mark_start(writer: tf.summary.FileWriter, step: int) -> None:
    """Have TensorBoard drop what a killed run wrote from `step` on, after its last checkpoint."""
    writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), step)
    flush_events(writer)
