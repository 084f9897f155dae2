"""Trains one net from its records, following MTCNN-Tensorflow's `train_models/train.py` (MIT licence)."""

import contextlib
import functools
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from prepare_data.sample_order import SampleOrder
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.support.console import log_to_console
from tensorvision.support.files import PathLike
from tensorvision.tf1 import new_graph, tf
from tensorvision.training.event_writer import open_events
from tensorvision.training.loop import owning, resume_point, run_loop
from tensorvision.training.time_left import TimeLeft
from train_models.MTCNN_config import config
from train_models.nets.architectures import ARCHITECTURES, Architecture
from train_models.nets.defaults import LOG_DIR, SEED
from train_models.training.checkpoint_names import store_at
from train_models.training.graph import (
    NetFactory,
    build_training_graph,
    image_color_distort,
    read_batches,
    train_model,
)
from train_models.training.recipe import Recipe
from train_models.training.task import EPOCHS_PER_SAVE, FaceLog, FaceTask, training_config
from train_models.training.training_set import TrainingSet
from train_models.weights import load_weights

__all__ = ["image_color_distort", "refuse_to_overwrite", "steps_per_epoch", "train", "train_model"]

logger = logging.getLogger(__name__)


def steps_per_epoch(samples: int) -> int:
    return int(samples / current_cluster().size / config.BATCH_SIZE + 1)


def refuse_to_overwrite(prefix: Path) -> None:
    """A new run must not begin among the checkpoints of an old one."""
    if current_cluster().is_chief and (saved := store_at(prefix).present()):
        raise UserError(
            f"{prefix.parent}: already holds {saved[-1].name}; use --resume, or another --model-dir"
        )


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

    with owning(prefix.parent), contextlib.ExitStack() as stack:
        if not resume:
            refuse_to_overwrite(prefix)
        store = store_at(prefix, epoch_steps)
        checkpoint, first_step = resume_point(store)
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
        origin = (
            f"resuming {checkpoint}" if checkpoint else f"from the weights {init}" if init else "from scratch"
        )
        logger.info(f"Training {net} on {training_set.samples:,} samples for {total_steps:,} steps, {origin}")

        identity = {
            "records": recipe.records,
            "settings": [seed, base_lr, color_distort, recipe.config, total_steps],
            "starting weights": architecture.stored_form(),
        }
        task = FaceTask(
            net,
            sess,
            graph,
            batches,
            total_steps=total_steps,
            steps_per_save=EPOCHS_PER_SAVE * epoch_steps,
            seed=seed,
            histogram_interval=histogram_interval or display,
            identity=identity,
        )
        writer = open_events(Path(log_dir, net), tf_graph)
        run_loop(task, store, [FaceLog(task, writer, display), TimeLeft(total_steps)], writer, first_step)


def _record(recipe: Recipe, folder: Path, resumed: bool) -> None:
    earlier = Recipe.read(folder) if resumed else None
    if earlier:
        recipe = replace(recipe, init=earlier.init)
        if changes := recipe.changes_from(earlier):
            logger.warning(f"{folder}: resuming with other {' and '.join(changes)} than the run began with")
    # Weights that were trained elsewhere do not follow from any recipe, and must not be taken for ours.
    if earlier or not resumed:
        recipe.write(folder)


def _clear_landmark_head(sess: tf.Session, architecture: Architecture) -> None:
    """Zeros mark the head as untrained, so that a detector reports no landmarks instead of noise."""
    logger.info("There are no landmark samples, so this net will give no landmarks")
    head = [
        variable
        for variable in tf.global_variables()
        if variable.op.name.startswith(f"{architecture.heads[2]}/")
    ]
    checkpoints.assign_variables(sess, {variable.op.name: np.zeros(variable.shape) for variable in head})
