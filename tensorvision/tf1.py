"""The project's one import of TensorFlow: `tf` is `tf.compat.v1`, and the process keeps its eager mode."""

import contextlib
import contextvars
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensorvision.support.parallel import core_count
from tensorvision.support.quick_start import importing_tensorflow, in_a_command

__all__ = ["bind", "new_graph", "on_cpu", "session_config", "slim", "tf"]


@contextlib.contextmanager
def _native_stderr_discarded() -> Iterator[None]:
    """TensorFlow logs while its libraries load, before it has read any log level."""
    sys.stderr.flush()
    saved = os.dup(2)
    with open(os.devnull, "wb") as sink:
        os.dup2(sink.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


if in_a_command.is_set():  # In another's program, TensorFlow's log and threads are that program's to set.
    # Otherwise the process's first session would fix the number of threads for all later ones.
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "true")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

_quiet = in_a_command.is_set() and os.environ["TF_CPP_MIN_LOG_LEVEL"] != "0"
with importing_tensorflow(), _native_stderr_discarded() if _quiet else contextlib.nullcontext():
    import tensorflow.compat.v1 as tf
    import tf_slim as slim

if _quiet:
    # Queues, savers and slim's layers are deprecated, and are exactly what the port is made of.
    tf.get_logger().setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", message=r"`(layer\.apply|tf\.layers\.\w+)` is deprecated")


@contextlib.contextmanager
def new_graph() -> Iterator[tf.Graph]:
    """Enter a fresh default graph that is built as TensorFlow 1 built it: reference variables, Switch and Merge."""
    had_control_flow_v2 = tf.control_flow_v2_enabled()
    tf.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            tf.get_variable_scope().set_use_resource(False)
            yield graph
    finally:
        if had_control_flow_v2:
            tf.enable_control_flow_v2()


_gpus_hidden = contextvars.ContextVar("gpus_hidden", default=False)


@contextlib.contextmanager
def on_cpu() -> Iterator[None]:
    """Keep new sessions off the GPUs, whose TF32 arithmetic is too coarse for a check of small differences."""
    token = _gpus_hidden.set(True)
    try:
        yield
    finally:
        _gpus_hidden.reset(token)


def session_config(threads: int | None = None) -> tf.ConfigProto:
    """Settings for a session that uses all allowed cores, or in a command `threads`, and a GPU if there is one."""
    if not (
        threads and in_a_command.is_set()
    ):  # Elsewhere the first session's number would bind the host too.
        threads = core_count()
    config = tf.ConfigProto(
        allow_soft_placement=True, intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads
    )
    config.gpu_options.allow_growth = True
    if _gpus_hidden.get():
        config.device_count["GPU"] = 0
    return config


def bind(
    sess: tf.Session,
    feeds: Sequence[tf.Tensor],
    fetches: Sequence[tf.Tensor],
    targets: Sequence[tf.Operation] = (),
    inline: bool = False,
) -> Callable[..., list[Any]]:
    """`sess.run` for fixed feeds and fetches, without its time in Python. It takes arrays of the feeds' own types.

    TensorFlow 1's Keras ran its steps this way. `inline` ops run on the calling thread, and wait for no other.
    """
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    feed, fetch, target = ([node.name for node in nodes] for nodes in (feeds, fetches, targets))
    options = CallableOptions(feed=feed, fetch=fetch, target=target)
    if inline:
        options.run_options.inter_op_thread_pool = -1
    return sess._make_callable_from_options(options)
