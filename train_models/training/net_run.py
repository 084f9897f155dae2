"""Takes one net through a course: its start, its graph and session for each leg, and its record."""

import contextlib
import functools
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.support.files import PathLike
from tensorvision.tf1 import new_graph, session_config, tf
from tensorvision.training.event_writer import open_events
from tensorvision.training.loop import Hook, owning, resume_point, run_loop
from tensorvision.training.store import CheckpointStore
from tensorvision.training.time_left import TimeLeft
from tensorvision.training.validation import was_validated
from train_models.MTCNN_config import config
from train_models.mtcnn_model import build_heads
from train_models.nets.architectures import ARCHITECTURES, Architecture
from train_models.nets.net_weights import NetWeights
from train_models.training.checkpoint_names import store_at
from train_models.training.course import Course
from train_models.training.graph import NetFactory, build_training_graph
from train_models.training.landmark_teacher import LandmarkTeacher
from train_models.training.net_validation import NetValidation
from train_models.training.recipe import Recipe
from train_models.training.task import EPOCHS_PER_SAVE, FaceLog, FaceTask, training_config
from train_models.weights import load_weights

START_DIR = "start"

logger = logging.getLogger(__name__)


def stored_start(prefix: Path) -> NetWeights | None:
    """The weights that the net in this folder was fine-tuned from, or that stand in for it."""
    folder = prefix.parent / START_DIR
    return load_weights(folder, prefix.name) if checkpoints.list_checkpoints(folder) else None


def save_weights(weights: NetWeights, checkpoint: Path) -> None:
    side = weights.architecture.side
    with new_graph(), tf.Session(config=session_config()) as sess:
        build_heads(tf.placeholder(tf.float32, [None, side, side, 3]), weights.architecture)
        checkpoints.assign_variables(sess, weights.variables)
        checkpoints.save_checkpoint(tf.train.Saver(), sess, checkpoint)


def store_start(prefix: Path, weights: NetWeights) -> None:
    save_weights(weights, prefix.parent / START_DIR / f"{prefix.name}-0")


@dataclass(frozen=True)
class NetRun:
    """The arguments are `train_models.train.train`'s. `width` multiplies the layers' widths of a new net."""

    net_factory: NetFactory
    prefix: Path
    course: Course
    log_dir: Path
    seed: int
    base_lr: float
    display: int
    histogram_interval: int | None = None
    init: PathLike | None = None
    color_distort: bool = False
    width: float = 1.0
    validation: NetValidation | None = None

    @property
    def net(self) -> str:
        return self.prefix.name

    def recipe(self, init: str | None) -> Recipe:
        """All that the weights follow from, given the digest of their start."""
        settings = {**config, "LR_EPOCH": list(config.LR_EPOCH)}
        more = {**self.course.settings, **({"width": self.width} if self.width != 1 else {})}
        return Recipe(self.course.digest, self.seed, self.base_lr, self.color_distort, init, settings, more)

    def train(self) -> None:
        """Go on from the folder's latest checkpoint, if it has one, to the end of the course."""
        course, cluster = self.course, current_cluster()
        with owning(self.prefix.parent):
            store = store_at(self.prefix, course.steps_per_epoch)
            latest, done = resume_point(store)
            is_validated = not (cluster.is_chief and self.validation) or self._was_validated(done)
            if done >= course.total_steps and not cluster.any(not is_validated):
                logger.info(
                    f"{self.net} has already had its {course.total_steps:,} steps in {self.prefix.parent}"
                )
                return
            start = self._begin(latest, done)
            origin = (
                f"resuming {latest}"
                if latest
                else f"from the weights {self.init}"
                if start
                else "from scratch"
            )
            logger.info(
                f"Training {self.net} on {course.description} for {course.total_steps:,} steps, {origin}"
            )
            architecture = self._architecture(latest, start)
            while True:
                self._leg(store, latest, done, architecture, start)
                latest, done = resume_point(store)
                if done >= course.total_steps:
                    return

    def _was_validated(self, done: int) -> bool:
        return self.validation is None or was_validated(self.prefix.parent, done, self.validation.identity)

    def _begin(self, latest: Path | None, done: int) -> NetWeights | None:
        """Write the folder's record of the run, and give the weights that the run started from."""
        folder, is_chief = self.prefix.parent, current_cluster().is_chief
        start = stored_start(self.prefix) if done else None
        if start is None and self.init and not latest:
            start = load_weights(self.init, self.net)
        if is_chief and latest is None:
            for stale in checkpoints.list_checkpoints(folder / START_DIR):
                checkpoints.remove_checkpoint(stale)
            if start:
                store_start(self.prefix, start)
            self.recipe(start.digest() if start else None).write(folder)
        # Weights that were trained elsewhere do not follow from any recipe, and must not be taken for ours.
        elif is_chief and (earlier := Recipe.read(folder)):
            if changes := self.recipe(earlier.init).changes_from(earlier):
                logger.warning(
                    f"{folder}: resuming with other {' and '.join(changes)} than the run began with"
                )
            self.recipe(earlier.init).write(folder)
        return start

    def _architecture(self, latest: Path | None, start: NetWeights | None) -> Architecture:
        usual, points = ARCHITECTURES[self.net], self.course.points
        if latest:
            architecture = load_weights(latest, self.net).architecture
            if points not in (None, architecture.landmarks):
                raise UserError(
                    f"{latest}: gives {architecture.landmarks} landmarks, and the samples have {points}"
                )
        elif start and self.width != 1:
            raise UserError("--width would have no effect with --init, whose widths are kept")
        else:
            architecture = (start.architecture if start else usual).resized(self.width, points)
        if architecture.side != self.course.side:
            raise UserError(
                f"This {self.net} takes crops of {architecture.side} pixels, and the samples have {self.course.side}. "
                "With --steps it gets fresh ones of its own size"
            )
        return architecture

    def _leg(
        self,
        store: CheckpointStore,
        latest: Path | None,
        done: int,
        architecture: Architecture,
        start: NetWeights | None,
    ) -> None:
        course, net, factory = self.course, self.net, self.net_factory
        if architecture != ARCHITECTURES[net]:
            factory = functools.partial(factory, architecture=architecture)
        with new_graph() as tf_graph, contextlib.ExitStack() as stack:
            tf.set_random_seed(self.seed)
            batches = stack.enter_context(course.batches(min(done, course.total_steps - 1), latest))
            graph = build_training_graph(
                factory,
                net,
                batches[1].shape[0],
                course.samples_per_epoch,
                self.base_lr,
                self.color_distort,
                architecture,
            )
            sess = stack.enter_context(current_cluster().session(training_config(net)))
            sess.run(graph.init_op)
            teacher = self._fill_weights(sess, latest, architecture, start)
            recipe = self.recipe(None)
            task = FaceTask(
                net,
                sess,
                graph,
                batches,
                total_steps=course.end_of_leg(done),
                steps_per_save=EPOCHS_PER_SAVE * course.steps_per_epoch,
                seed=self.seed,
                histogram_interval=self.histogram_interval or self.display,
                identity={
                    "samples": recipe.records,
                    "settings": [*vars(replace(recipe, records="")).values(), course.total_steps],
                    "starting weights": [architecture.stored_form(), teacher is None],
                },
                overrides=functools.partial(course.overrides, self.base_lr),
                adjust=teacher,
            )
            writer = open_events(self.log_dir / net, tf_graph)
            hooks: list[Hook] = [FaceLog(task, writer, self.display, course.total_steps)]
            hooks += [TimeLeft(course.total_steps)] * (done == 0 or task.total_steps == course.total_steps)
            if self.validation:
                hooks.append(self.validation.hook(task, store, writer, architecture, course))
            run_loop(task, store, hooks, writer, done)

    def _fill_weights(
        self, sess: tf.Session, latest: Path | None, architecture: Architecture, start: NetWeights | None
    ) -> LandmarkTeacher | None:
        """Load what the leg begins with. If the samples have no landmarks and the start has, it teaches them."""
        if latest:
            checkpoints.restore(sess, latest)
        elif start:
            checkpoints.assign_variables(sess, _fitting(start, architecture))
        if self.course.points is not None:
            return None
        if start and start.has_landmarks:
            return LandmarkTeacher(start)
        if not (latest and Recipe.read(self.prefix.parent)):
            _clear_landmark_head(sess, architecture)
        return None


def _fitting(start: NetWeights, architecture: Architecture) -> dict[str, np.ndarray]:
    """A head for another number of landmarks starts afresh."""
    shapes = architecture.variable_shapes()
    return {name: value for name, value in start.variables.items() if shapes.get(name) == value.shape}


def _clear_landmark_head(sess: tf.Session, architecture: Architecture) -> None:
    """Zeros mark the head as untrained, so that a detector reports no landmarks instead of noise."""
    logger.info("There are no landmark samples, so this net will give no landmarks")
    scopes = tuple(f"{head}/" for head in architecture.heads[2:])
    head = [variable for variable in tf.global_variables() if variable.op.name.startswith(scopes)]
    checkpoints.assign_variables(sess, {variable.op.name: np.zeros(variable.shape) for variable in head})
