"""Trains one net from its records, following MTCNN-Tensorflow's `train_models/train.py` (MIT licence)."""

import contextlib
import functools
import logging
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from prepare_data.sample_order import SampleOrder
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.support.console import log_to_console
from tensorvision.support.files import PathLike, folder_lock
from tensorvision.tf1 import new_graph, tf
from train_models.MTCNN_config import config
from train_models.nets.architectures import ARCHITECTURES, Architecture
from train_models.nets.defaults import LOG_DIR, SEED
from train_models.training.epoch_checkpoints import EpochSaver, saved_checkpoints, saved_step
from train_models.training.graph import (
    NetFactory,
    build_training_graph,
    image_color_distort,
    read_batches,
    train_model,
)
from train_models.training.recipe import Recipe
from train_models.training.training_loop import TrainingLoop, summary_writer, training_config
from train_models.training.training_set import TrainingSet
from train_models.weights import load_weights

__all__ = ["checkpoint_to_resume", "image_color_distort", "steps_per_epoch", "train", "train_model"]

logger = logging.getLogger(__name__)


def steps_per_epoch(samples: int) -> int:
    return int(samples / current_cluster().size / config.BATCH_SIZE + 1)


def checkpoint_to_resume(prefix: Path, resume: bool) -> Path | None:
    """The net's newest checkpoint, if it has one. Without `resume`, having one is an error."""
    saved = saved_checkpoints(prefix)
    if saved and not resume:
        raise UserError(
            f"{prefix.parent}: already holds {saved[-1].name}; use --resume, or another --model-dir"
        )
    return saved[-1] if saved else None


def train(
    net_factory: NetFactory,
    prefix: PathLike,
    end_epoch: int,
    base_dir: PathLike,
    display: int = 200,
    base_lr: float = 0.01,
    *,
    log_dir: PathLike = LOG_DIR,
    seed: int = SEED,
    resume: bool = False,
    init: PathLike | None = None,
    histogram_interval: int | None = None,
    color_distort: bool = False,
) -> None:
    """Train until `end_epoch`, saving `<prefix>-<epoch>` every second epoch, at the end, and on Ctrl-C.

    Args:
        net_factory: `P_Net`, `R_Net`, `O_Net`, or a function like them.
        prefix: Where checkpoints go. Its last part names the net: "PNet", "RNet" or "ONet".
        base_dir: The folder of the net's list and records.
        display: Steps between log lines.

    The original lacks these:
        log_dir: Events go to `<log_dir>/<Net>`.
        seed: Fixes the first weights, the order of the samples and their augmentation.
        resume: Go on from the newest checkpoint, if there is one. Otherwise having one is an error.
        init: Start from these weights, in their own generation: "paper", "2017", "2018", a folder or a checkpoint.
        histogram_interval: Steps between PNet's histograms (default: `display`).
        color_distort: Apply `image_color_distort` to each batch.
    """
    log_to_console()
    prefix, base_dir, cluster = Path(prefix), Path(base_dir), current_cluster()
    net = prefix.name
    if net not in ARCHITECTURES:
        raise UserError(f"{prefix}: must end in the net's name, one of {', '.join(ARCHITECTURES)}")
    training_set = TrainingSet.open(base_dir, net)
    epoch_steps = steps_per_epoch(training_set.samples)
    total_steps = epoch_steps * end_epoch

    with contextlib.ExitStack() as stack:
        if cluster.is_chief:
            stack.enter_context(folder_lock(prefix.parent))
        checkpoint = checkpoint_to_resume(prefix, resume) if cluster.is_chief else None
        first_step = int(cluster.from_chief(np.array([saved_step(checkpoint) if checkpoint else 0]))[0])
        if first_step >= total_steps:
            logger.info(
                f"{net} has already had its {end_epoch} epochs ({total_steps:,} steps) in {prefix.parent}"
            )
            return
        start = load_weights(checkpoint or init or "", net) if checkpoint or init else None
        architecture = start.architecture if start else ARCHITECTURES[net]
        if architecture != ARCHITECTURES[net]:
            net_factory = functools.partial(net_factory, architecture=architecture)
        recipe = Recipe.of(net, base_dir, seed, base_lr, color_distort, None if checkpoint else init)
        _check_workers_agree(recipe, architecture, total_steps)
        if cluster.is_chief:
            _record(recipe, prefix.parent, resumed=checkpoint is not None)

        tf_graph = stack.enter_context(new_graph())
        tf.set_random_seed(seed)
        order = SampleOrder(seed, first_step, True, cluster.index, cluster.size)
        batches = read_batches(net, training_set.files, order)
        samples_per_worker = training_set.samples / cluster.size
        graph = build_training_graph(
            net_factory, net, batches[1].shape[0], samples_per_worker, base_lr, color_distort
        )

        sess = stack.enter_context(cluster.session(training_config(net)))
        sess.run(graph.init_op)
        if checkpoint:
            checkpoints.restore(sess, checkpoint)
        elif start:
            checkpoints.assign_variables(sess, start.variables)
        if not training_set.has_landmarks:
            _clear_landmark_head(sess, architecture)
        cluster.share_variables(sess)
        origin = (
            f"resuming {checkpoint}" if checkpoint else f"from the weights {init}" if init else "from scratch"
        )
        logger.info(f"Training {net} on {training_set.samples:,} samples for {total_steps:,} steps, {origin}")

        writer = None
        if cluster.is_chief:
            writer = stack.enter_context(summary_writer(Path(log_dir, net), tf_graph, first_step))
        saver = EpochSaver(prefix, graph.saver, epoch_steps)
        loop = TrainingLoop(sess, graph, batches, saver, writer, seed, display, histogram_interval or display)
        loop.run(first_step, total_steps)


def _record(recipe: Recipe, folder: Path, resumed: bool) -> None:
    earlier = Recipe.read(folder) if resumed else None
    if earlier:
        recipe = replace(recipe, init=earlier.init)
        if changes := recipe.changes_from(earlier):
            logger.warning(f"{folder}: resuming with other {' and '.join(changes)} than the run began with")
    # Weights that were trained elsewhere do not follow from any recipe, and must not be taken for ours.
    if earlier or not resumed:
        recipe.write(folder)


def _check_workers_agree(recipe: Recipe, architecture: Architecture, total_steps: int) -> None:
    cluster = current_cluster()
    own = np.array(
        [zlib.crc32(repr((replace(recipe, init=None), architecture, total_steps)).encode())], np.int64
    )
    if cluster.any(bool(cluster.from_chief(own) != own)):
        raise UserError(
            "the workers differ in their records, --seed, --lr, --epochs or --init; give all the same"
        )


def _clear_landmark_head(sess: tf.Session, architecture: Architecture) -> None:
    """Zeros mark the head as untrained, so that a detector reports no landmarks instead of noise."""
    logger.info("There are no landmark samples, so this net will give no landmarks")
    head = [
        variable
        for variable in tf.global_variables()
        if variable.op.name.startswith(f"{architecture.heads[2]}/")
    ]
    checkpoints.assign_variables(sess, {variable.op.name: np.zeros(variable.shape) for variable in head})
