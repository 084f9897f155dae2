"""The one loop that steps all three nets, and what hangs on it: summaries, the log line and checkpoints."""

import contextlib
import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from prepare_data.read_tfrecord_v2 import Batch
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.graphs.randomness import SeededRandomOps
from tensorvision.support.console import progress
from tensorvision.tf1 import bind, python_cause, session_config, tf, writing
from tensorvision.training.event_writer import flush_events, histogram_met_non_finite, mark_start
from tensorvision.training.interrupt import deferred_interrupt
from train_models.training.epoch_checkpoints import EpochSaver
from train_models.training.graph import TrainingGraph

_EPOCHS_PER_SAVE = 2
_LOSSES = (
    "cls loss: {cls_loss:.6f}, bbox loss: {bbox_loss:.6f}, Landmark loss: {landmark_loss:.6f}, "
    "L2 loss: {L2_loss:.6f}, Total Loss: {total_loss:.6f}"
)
_LOG_LINE = (
    f"{{time}} : Step: {{step}}/{{total}}, accuracy: {{cls_accuracy:.6f}}, {_LOSSES}, lr: {{learning_rate:g}}"
)

logger = logging.getLogger(__name__)


def training_config(net: str) -> tf.ConfigProto:
    config = session_config()
    if net == "PNet":
        # Its ops are too small to split, so they run side by side instead.
        config.intra_op_parallelism_threads = 1
    return config


@contextlib.contextmanager
def queue_runners(sess: tf.Session) -> Iterator[None]:
    """Run the enqueuing threads for the block. They end with it, and an error in one is raised as its cause."""
    coordinator = tf.train.Coordinator(clean_stop_exception_types=())
    threads = tf.train.start_queue_runners(sess, coordinator)
    try:
        yield
    finally:
        coordinator.request_stop()
        try:
            coordinator.join(threads)
        except tf.errors.OpError as error:
            raise UserError(f"reading the samples failed: {python_cause(error.message)}") from error


@contextlib.contextmanager
def summary_writer(folder: Path, graph: tf.Graph, first_step: int) -> Iterator[tf.summary.FileWriter]:
    folder.mkdir(parents=True, exist_ok=True)
    with writing(folder):
        writer = tf.summary.FileWriter(str(folder), graph, max_queue=1000, flush_secs=10)
    try:
        mark_start(writer, first_step)
        yield writer
    finally:
        with writing(folder):
            writer.close()


@dataclass(frozen=True)
class TrainingLoop:
    """Only the chief has a `writer`, and only it saves."""

    sess: tf.Session
    graph: TrainingGraph
    batches: Batch
    saver: EpochSaver
    writer: tf.summary.FileWriter | None
    seed: int
    display: int
    histogram_interval: int

    def run(self, first_step: int, total_steps: int) -> None:
        cluster = current_cluster()
        bar = progress(None, self.saver.prefix.name, total_steps, initial=first_step, unit="step")
        with deferred_interrupt() as stop, queue_runners(self.sess), cluster.peer_failures(), bar:
            for done, (values, upcoming) in enumerate(self.steps(first_step), first_step + 1):
                bar.update()
                if done % self.display == 0 or done == total_steps:
                    now = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
                    logger.info(_LOG_LINE.format(time=now, step=done, total=total_steps, **values))
                if cluster.any(stop.is_set()):
                    stop.set()
                if stop.is_set() or done == total_steps:
                    break
                if cluster.is_chief and done % (_EPOCHS_PER_SAVE * self.saver.steps_per_epoch) == 0:
                    self._save(done, upcoming)
            if cluster.is_chief:
                logger.info(f"Saved {self._save(done, upcoming)}")
            cluster.barrier()

    def steps(self, first_step: int) -> Iterator[tuple[dict[str, float], Batch]]:
        """Train without end, giving each step's losses and the next batch. The queues must be running."""
        random_ops, worker = SeededRandomOps(self.graph.train_op, self.seed), current_cluster().index
        feeds = [*self.graph.inputs, *random_ops.feed(0)]
        # Each update dequeues the next batch meanwhile.
        fetches = [*self.batches, *self.graph.values.values()]
        plain, with_histograms = (
            bind(self.sess, feeds, [summaries, *fetches], [self.graph.train_op])
            for summaries in (self.graph.scalar_summaries, self.graph.all_summaries)
        )
        batch = self.sess.run(self.batches)
        for step in itertools.count(first_step):
            update = with_histograms if step % self.histogram_interval == 0 else plain
            values, batch = self._step(
                step, functools.partial(update, *batch, *random_ops.feed(step, worker).values())
            )
            yield values, batch

    def _save(self, done: int, upcoming: Batch) -> Path:
        """Weights can be finite and yet too large to use, so they are tried on the next batch first."""
        values = self.sess.run(self.graph.values, dict(zip(self.graph.inputs, upcoming, strict=True)))
        self._require_finite(done, values)
        saved = self.saver.save(self.sess, done)
        flush_events(self.writer)
        return saved

    def _require_finite(self, step: int, values: dict[str, float]) -> None:
        if not math.isfinite(values["total_loss"]):
            raise self.saver.divergence(step, _LOSSES.format(**values))

    def _step(self, step: int, update: Callable[[], list[Any]]) -> tuple[dict[str, float], Batch]:
        try:
            summary, *fetched = update()
        except tf.errors.InvalidArgumentError as error:
            if not histogram_met_non_finite(error):
                raise
            raise self.saver.divergence(step + 1, "the activations are no longer finite") from error
        batch = tuple(fetched[: len(self.batches)])
        values = dict(zip(self.graph.values, map(float, fetched[len(batch) :]), strict=True))
        self._require_finite(step + 1, values)
        if self.writer:
            with writing(self.writer.get_logdir()):
                self.writer.add_summary(summary, step)
        return values, batch
