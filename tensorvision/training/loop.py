"""The one training loop. A task makes the steps and hooks watch them; all that can go wrong is dealt with here."""

import contextlib
import contextvars
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.graphs.tf_errors import met_non_finite, python_cause
from tensorvision.support.console import progress
from tensorvision.support.files import PathLike, fingerprint, folder_lock
from tensorvision.tf1 import tf
from tensorvision.training.devices import log_device
from tensorvision.training.event_writer import flush_events, recording
from tensorvision.training.interrupt import StopRequest
from tensorvision.training.store import CheckpointStore

Losses = Mapping[str, float]

_held: contextvars.ContextVar[frozenset[Path]] = contextvars.ContextVar("held", default=frozenset())

logger = logging.getLogger(__name__)


class Task(Protocol):
    """What is trained. Steps are numbered from 0, and `done` is how many have been made."""

    name: str
    sess: tf.Session
    saver: tf.train.Saver
    counter: tf.Variable
    total_steps: int
    counts_from: int  # The first step's number, as the user sees it.
    how_to_go_on: str

    def identity(self) -> Mapping[str, object]:
        """What all workers must have in common, by names that the user knows, as JSON."""

    def feeding(self) -> contextlib.AbstractContextManager[None]:
        """Runs the input's threads. They end with the block, and an error in one is raised as its cause."""

    def step(self, number: int) -> Losses:
        """Make one update, and give its losses, with `total_loss`."""

    def health(self) -> Losses:
        """The losses of the present weights, if they can be had without harm. They are checked before each save."""

    def saves_after(self, done: int) -> bool:
        """Whether a checkpoint is due. The last step always gets one."""


class Hook:
    """Watches a run. Hooks are called on the chief alone."""

    def before_training(self, done: int) -> None:
        """Called once, also when no step is left to make."""

    def after_step(self, done: int, losses: Losses) -> None:
        """Quick work, such as logging."""

    def after_saving(self, done: int) -> None:
        """Long work, such as validation. It follows each step and any checkpoint that was due, and Ctrl-C cuts it."""


class _Diverged(Exception):
    pass


@contextlib.contextmanager
def owning(folder: PathLike) -> Iterator[None]:
    """Meet the other workers, and have the chief keep other runs out of a folder. It may be entered again within.

    A command enters it before it prepares anything, so that it is refused, or waited for, in good time.
    """
    cluster, path = current_cluster(), Path(folder).resolve()
    with contextlib.ExitStack() as stack:
        if cluster.is_chief and path not in _held.get():
            stack.enter_context(folder_lock(folder))
            stack.callback(_held.reset, _held.set(_held.get() | {path}))
        cluster.join()
        yield


def resume_point(store: CheckpointStore) -> tuple[Path | None, int]:
    """The chief's latest checkpoint, which the other workers do not get, and the steps that it has had."""
    cluster = current_cluster()
    latest = store.latest() if cluster.is_chief else None
    return latest, int(cluster.from_chief(np.array([store.steps_in(latest) if latest else 0]))[0])


def run_loop(
    task: Task,
    store: CheckpointStore,
    hooks: Sequence[Hook],
    writer: tf.summary.FileWriter | None,
    done: int,
) -> None:
    """Train from `done` steps to the last. Whatever stops the run, its progress is saved, unless it has diverged."""
    with owning(store.folder), recording(writer, done):
        _require_agreement(task.identity())
        current_cluster().share_variables(task.sess)
        log_device(task.sess)
        _Loop(task, store, hooks if current_cluster().is_chief else (), writer, done).run()


def _require_agreement(identity: Mapping[str, object]) -> None:
    cluster = current_cluster()
    own = np.array([int(fingerprint(value)[:15], 16) for value in identity.values()], np.int64)
    differing = cluster.sum((cluster.from_chief(own) != own).astype(np.int64))
    if differing.any():
        names = [name for name, count in zip(identity, differing, strict=True) if count]
        raise UserError(f"the workers differ in their {' and '.join(names)}; give all the same")


def _require_finite(losses: Losses) -> None:
    if not math.isfinite(losses.get("total_loss", 0)):
        raise _Diverged(", ".join(f"{name} = {value:g}" for name, value in losses.items()))


class _Loop:
    def __init__(
        self,
        task: Task,
        store: CheckpointStore,
        hooks: Sequence[Hook],
        writer: tf.summary.FileWriter | None,
        done: int,
    ) -> None:
        self._task, self._store, self._hooks, self._writer = task, store, hooks, writer
        self._cluster, self._stop = current_cluster(), StopRequest()
        self._begun = self._done = self._saved = done

    def run(self) -> None:
        with self._stop.listening():
            try:
                with self._task.feeding(), self._cluster.peer_failures():
                    self._steps()
            except BaseException as error:
                if isinstance(error, _Diverged) or met_non_finite(error):
                    raise self._divergence(error) from error
                self._rescue()
                if isinstance(error, tf.errors.UnknownError):  # A Python op has raised.
                    raise UserError(
                        f"Step {self._shown(self._begun)} failed: {python_cause(error)}"
                    ) from error
                raise

    def _steps(self) -> None:
        task = self._task
        with self._stop.at_once():
            for hook in self._hooks:
                hook.before_training(self._done)
        steps = range(self._done, task.total_steps)
        for number in progress(steps, task.name, task.total_steps, initial=self._done, unit="step"):
            self._begun = number + 1
            losses = task.step(number)
            _require_finite(losses)
            self._done = number + 1
            self._store.confirm()
            if self._cluster.any(self._stop.made):
                raise KeyboardInterrupt
            for hook in self._hooks:
                hook.after_step(self._done, losses)
            if self._done == task.total_steps or task.saves_after(self._done):
                self._save()
            with self._stop.at_once():
                for hook in self._hooks:
                    hook.after_saving(self._done)
        self._store.confirm()
        if self._cluster.any(self._stop.made):
            raise KeyboardInterrupt

    def _save(self) -> None:
        if not self._cluster.is_chief:
            return
        sess = self._task.sess
        weights = sess.run(sess.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES))
        if not all(np.isfinite(values).all() for values in weights):
            raise _Diverged("the weights are not finite")
        _require_finite(self._task.health())
        logger.info("Saved %s", self._store.save(self._task.saver, sess, self._done))
        self._saved = self._done
        flush_events(self._writer)

    def _rescue(self) -> None:
        """Save what a failure or a stop would lose. If that fails too, the first cause is the one to report."""
        if not self._cluster.is_chief:
            return
        try:
            # An error can come between an update and the counting of it.
            if self._task.sess.run(self._task.counter) == self._begun:
                self._done = self._begun
            if self._done > self._saved:
                self._save()
            if self._done:
                logger.info("Stopped after step %d. %s", self._shown(self._done), self._task.how_to_go_on)
        except (_Diverged, UserError, OSError, tf.errors.OpError) as error:
            if self._done > self._saved:
                logger.info("The steps since the last checkpoint could not be saved: %s", error)

    def _divergence(self, error: BaseException) -> UserError:
        cause = str(error) if isinstance(error, _Diverged) else "the net's outputs are not finite"
        good = self._store.reject() if self._cluster.is_chief else "with the chief"
        return UserError(
            f"{self._task.name} diverged at step {self._shown(self._begun)}: {cause}. Lower the learning rate. "
            + (f"The last good checkpoint is {good}." if good else "There is no good checkpoint yet.")
        )

    def _shown(self, done: int) -> int:
        return done - 1 + self._task.counts_from
