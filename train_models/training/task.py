"""A face net as a task for the training loop, and its log."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np

from prepare_data.read_tfrecord_v2 import Batch
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.graphs.randomness import SeededRandomOps
from tensorvision.graphs.tf_errors import python_cause, writing
from tensorvision.tf1 import bind, session_config, tf
from tensorvision.training.loop import Hook, Losses
from train_models.training.graph import TrainingGraph
from train_models.training.muon import Muon

_LOG_LINE = (
    "{time} : Step: {step}/{total}, accuracy: {cls_accuracy:.6f}, cls loss: {cls_loss:.6f}, "
    "bbox loss: {bbox_loss:.6f}, Landmark loss: {landmark_loss:.6f}, L2 loss: {L2_loss:.6f}, "
    "Total Loss: {total_loss:.6f}, lr: {learning_rate:g}"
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
            raise UserError(f"reading the samples failed: {python_cause(error)}") from error


class FaceTask:
    """`summary` is that of the last step. It has PNet's histograms every `histogram_interval` steps.

    `overrides` gives a step's values for the graph's `settable` tensors, and `adjust` may change each batch.
    With `uses_muon`, `Muon` moves the kernels at the rate among those values.
    """

    counts_from = 1
    how_to_go_on = "To go on, run the command again; one for a single net needs --resume."

    def __init__(
        self,
        net: str,
        sess: tf.Session,
        graph: TrainingGraph,
        batches: Batch,
        *,
        total_steps: int,
        steps_per_save: int,
        seed: int,
        histogram_interval: int,
        identity: Mapping[str, object],
        overrides: Callable[[int], Mapping[str, float]] = lambda _: {},
        uses_muon: bool = False,
        adjust: Callable[[list[np.ndarray]], list[np.ndarray]] | None = None,
    ) -> None:
        self.name, self.sess, self.saver, self.counter = net, sess, graph.saver, graph.counter
        self.total_steps, self.summary = total_steps, b""
        self._graph, self._identity, self._uses_muon = graph, identity, uses_muon
        self._steps_per_save, self._histogram_interval = steps_per_save, histogram_interval
        self._random = SeededRandomOps(graph.train_op, seed)
        self._take, self._adjust, self._overrides = bind(sess, [], batches), adjust, overrides
        self._fetched = {name: value for name, value in graph.values.items() if name not in overrides(0)}
        feeds = [*graph.inputs, *self._random.feed(0), *(graph.settable[name] for name in overrides(0))]
        self._plain, self._with_histograms = (
            bind(sess, feeds, [summaries, *self._fetched.values()], [graph.train_op])
            for summaries in (graph.scalar_summaries, graph.all_summaries)
        )
        self._batch: list[np.ndarray] = []

    def identity(self) -> Mapping[str, object]:
        return self._identity

    @contextlib.contextmanager
    def feeding(self) -> Iterator[None]:
        # The next batch is dequeued during the update, but apart from it: its failure must not leave half an update.
        with (
            ThreadPoolExecutor(1, "dequeue") as self._dequeuer,
            queue_runners(self.sess),
            contextlib.closing(Muon(self.sess, training_config(self.name)))
            if self._uses_muon
            else contextlib.nullcontext() as self._muon,
        ):
            self._upcoming = self._dequeuer.submit(self._dequeue)
            yield

    def _dequeue(self) -> list[np.ndarray]:
        batch = self._take()
        if not (shape := self._graph.inputs[3].shape).is_compatible_with(batch[3].shape):
            batch[3] = np.zeros(
                shape, np.float32
            )  # The samples have no landmarks, and the net is not a face's.
        return self._adjust(batch) if self._adjust else batch

    def step(self, number: int) -> Losses:
        self._batch = self._upcoming.result()
        self._upcoming = self._dequeuer.submit(self._dequeue)
        update = self._with_histograms if number % self._histogram_interval == 0 else self._plain
        draws = self._random.feed(number, current_cluster().index).values()
        given = dict(self._overrides(number))
        with self._muon.overriding(given["learning_rate"]) if self._muon else contextlib.nullcontext():
            self.summary, *values = update(
                *self._batch, *draws, *(np.array(value, np.float32) for value in given.values())
            )
        return dict(zip(self._fetched, map(float, values), strict=True)) | given

    def health(self) -> Losses:
        """Weights can be finite and yet too large to use, so they are tried on the last batch."""
        return dict(
            self.sess.run(self._graph.values, dict(zip(self._graph.inputs, self._batch, strict=True)))
        )

    def saves_after(self, done: int) -> bool:
        return done % self._steps_per_save == 0


class FaceLog(Hook):
    """The summaries of every step, and the original's log line every `display` steps."""

    def __init__(self, task: FaceTask, writer: tf.summary.FileWriter, display: int, total_steps: int) -> None:
        self._task, self._writer, self._display, self._total = task, writer, display, total_steps

    def after_step(self, done: int, losses: Losses) -> None:
        with writing(self._writer.get_logdir()):
            self._writer.add_summary(self._task.summary, done - 1)
        if done % self._display == 0 or done == self._total:
            now = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
            logger.info(_LOG_LINE.format(time=now, step=done, total=self._total, **losses))
