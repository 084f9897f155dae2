"""Building the graphs from the plug-ins, and starting a session on them.

Follows ``core.py`` of TensorVision/TensorVision (MIT licence).
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.graphs.checkpoints import assign_variables, find_checkpoint, readable_prefix
from tensorvision.hypes import Hypes, lookup
from tensorvision.initial_values import initialize
from tensorvision.runs import feature_cache
from tensorvision.runs.environment import cfg
from tensorvision.runs.plugins import Modules, check_plugin_keys
from tensorvision.support.files import PathLike
from tensorvision.tf1 import tf
from tensorvision.training.event_writer import open_events

logger = logging.getLogger(__name__)


def build_training_graph(hypes: Hypes, queue: Any, modules: Modules) -> dict[str, Any]:
    """Build inputs, encoder, decoder, losses, optimiser and the logged figures in the default graph.

    Returns ``losses``, ``eval_list``, ``summary_op``, ``train_op``, ``global_step``, ``learning_rate`` (a
    placeholder) and ``decoded_logits``. Beyond the original's there are ``image``, ``labels``, ``logits``
    (the encoder's output), ``encoder_variables``, and ``model_variables``, which are all but the optimiser's.
    """
    check_plugin_keys(hypes, modules)
    learning_rate = tf.placeholder(tf.float32)
    with tf.name_scope("Inputs"):
        image, labels = modules["input"].inputs(hypes, queue, phase="train")
    if lookup(hypes, "solver.freeze_encoder", False):
        logits = feature_cache.build_encoder(hypes, modules, image)
    else:
        logits = modules["arch"].inference(hypes, image, train=True)
    encoder_variables = tf.global_variables()
    decoded_logits = modules["objective"].decoder(hypes, logits, train=True)
    with tf.name_scope("Loss"):
        losses = modules["objective"].loss(hypes, decoded_logits, labels)
    model_variables = tf.global_variables()
    with tf.name_scope("Optimizer"):
        global_step = tf.Variable(0, trainable=False)
        hypes.setdefault("tensors", {})["global_step"] = global_step
        train_op = modules["solver"].training(hypes, losses, global_step, learning_rate)
    with tf.name_scope("Evaluation"):
        eval_list = modules["objective"].evaluation(hypes, image, labels, decoded_logits, losses, global_step)
        summary_op = tf.summary.merge_all()
    return {
        "losses": losses,
        "eval_list": eval_list,
        "summary_op": summary_op,
        "train_op": train_op,
        "global_step": global_step,
        "learning_rate": learning_rate,
        "decoded_logits": decoded_logits,
        "image": image,
        "labels": labels,
        "logits": logits,
        "encoder_variables": encoder_variables,
        "model_variables": model_variables,
    }


def build_inference_graph(hypes: Hypes, modules: Modules, image: tf.Tensor) -> Any:
    """The decoder's output, with ``train=False``, for ``image``: 1 x height x width x 3."""
    check_plugin_keys(hypes, modules)
    if tf.is_tensor(image) and image.shape.rank is None:  # as in the original's demos
        image.set_shape([1, None, None, 3])
    with tf.name_scope("Validation"):
        logits = modules["arch"].inference(hypes, image, train=False)
        return modules["objective"].decoder(hypes, logits, train=False)


def build_single_image_graph(hypes: Hypes, modules: Modules) -> tuple[tf.Tensor, Any]:
    """A placeholder for one height x width x 3 image, and the decoder's output for it."""
    with tf.name_scope("Validation"):
        image_pl = tf.placeholder(tf.float32, [None, None, 3])
        return image_pl, build_inference_graph(hypes, modules, tf.expand_dims(image_pl, 0))


def initialize_as_the_hypes_say(hypes: Hypes, sess: tf.Session) -> None:
    """Call the encoder's ``init_function`` if it has set one, and otherwise the variables' initializers."""
    if callable(hypes.get("init_function")):
        hypes["init_function"](hypes)
    else:
        initialize(sess)


def start_tv_session(hypes: Hypes, fill: Callable[[tf.Session], None] | None = None) -> dict[str, Any]:
    """Initialise the variables in the default session, start its queue runners, and write the graph.

    ``fill`` gives the variables their values instead, such as from a checkpoint. In a cluster, the other
    workers get no writer, and zeros until ``run_training`` gives them the chief's values.
    Returns ``sess``, ``saver``, ``summary_op``, ``writer``, ``coord`` and ``threads``.
    """
    sess = tf.get_default_session()
    if sess is None:
        raise RuntimeError("start_tv_session must be called within `with tf.Session():`.")
    summary_op = tf.summary.merge_all() if cfg.summary else None
    hours = lookup(hypes, "solver.keep_checkpoint_every_n_hours", 10000.0)
    saver = tf.train.Saver(max_to_keep=cfg.max_to_keep, keep_checkpoint_every_n_hours=hours)
    if not current_cluster().is_chief:
        assign_variables(
            sess, {v.op.name: np.zeros(v.shape, v.dtype.as_numpy_dtype) for v in tf.global_variables()}
        )
    elif fill is not None:
        fill(sess)
    else:
        initialize_as_the_hypes_say(hypes, sess)
    coord = tf.train.Coordinator()
    runners = tf.get_collection(tf.GraphKeys.QUEUE_RUNNERS)
    threads = tf.train.start_queue_runners(sess, coord) if runners else []
    return {
        "sess": sess,
        "saver": saver,
        "summary_op": summary_op,
        "writer": open_events(hypes["dirs"]["output_dir"], sess.graph),
        "coord": coord,
        "threads": threads,
    }


def load_weights(checkpoint_dir: PathLike, sess: tf.Session, saver: tf.train.Saver) -> int:
    """Restore a folder's latest checkpoint, wherever it was written, and give the step in its name."""
    prefix = find_checkpoint(checkpoint_dir)
    logger.info("Loading %s", prefix)
    try:
        with readable_prefix(prefix) as readable:
            saver.restore(sess, readable)
    except (tf.errors.OpError, ValueError) as error:
        raise UserError(f"{prefix}: is cut short, or belongs to another network") from error
    return step_of(prefix)


def step_of(prefix: Path) -> int:
    """The step in a checkpoint's name."""
    digits = prefix.name.rpartition("-")[2]
    if not digits.isdecimal():
        raise UserError(f"{prefix}: a run's checkpoint must be named model.ckpt-<step>")
    return int(digits)
