"""Validation during training, and keeping the best checkpoint in `best/`."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.support.files import read_versioned_json, write_json
from tensorvision.tf1 import tf
from tensorvision.training.loop import Hook, Task
from tensorvision.training.store import CheckpointStore

Figures = Sequence[tuple[str, float]]

FORMAT_VERSION = 1
BEST_DIR, BEST_FILE, RECORD_FILE = "best", "best.json", "validation.json"

logger = logging.getLogger(__name__)


def _read(path: Path) -> dict[str, Any]:
    return read_versioned_json(path, FORMAT_VERSION) if path.is_file() else {}


def was_validated(folder: Path, done: int, identity: str) -> bool:
    """Whether a run's last finished validation was after this many steps, and of this `identity`."""
    record = _read(folder / RECORD_FILE)
    return (record.get("steps"), record.get("identity")) == (done, identity)


def validated_on(folder: Path) -> str | None:
    """The `identity` of a run's last finished validation."""
    return _read(folder / RECORD_FILE).get("identity")


@dataclass
class Validation(Hook):
    """A validation that a stop has cut short is made up for when the run goes on.

    Attributes:
        measure: Gives the figures of the weights in the session.
        report: Takes `done` and those figures.
        is_due: Takes `done`. The last step is always validated.
        best_by: The figure that is highest for the best weights, if those are to be kept.
        identity: Changes with the validation data and `best_by`, so that scores on other data are never compared.
        slack: A later checkpoint counts as better unless its figure is more than this below the highest so far.
    """

    task: Task
    store: CheckpointStore
    measure: Callable[[], Figures]
    report: Callable[[int, Figures], None]
    is_due: Callable[[int], bool]
    best_by: str | None
    identity: str
    slack: float = 0.0

    @property
    def _best_file(self) -> Path:
        return self.store.folder / BEST_DIR / BEST_FILE

    def before_training(self, done: int) -> None:
        if was_validated(self.store.folder, done, self.identity):
            return
        has_changed = validated_on(self.store.folder) != self.identity
        if has_changed and self.best_by and self._best_file.is_file():
            self._score_best_again()
        self.after_saving(done)

    def after_saving(self, done: int) -> None:
        if done < self.task.total_steps and not self.is_due(done):
            return
        figures = list(self.measure())
        self.report(done, figures)
        if self.best_by:
            self._keep_if_best(done, self._score(figures))
        record = {"format_version": FORMAT_VERSION, "steps": done, "identity": self.identity}
        write_json(self.store.folder / RECORD_FILE, record)

    def _score(self, figures: Figures) -> float:
        for name, value in figures:
            if name.split() == str(self.best_by).split():
                return float(value)
        given = ", ".join(repr(name) for name, _ in figures)
        raise UserError(
            f"The best checkpoint is to be chosen by {self.best_by!r}, but the evaluation gives only {given}."
        )

    def _score_best_again(self) -> None:
        sess, best = self.task.sess, _read(self._best_file)
        logger.info("The best checkpoint may have been scored on other data, so it is scored again.")
        present = sess.run({v.op.name: v for v in sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)})
        try:
            checkpoints.restore(sess, checkpoints.find_checkpoint(self._best_file.parent))
        except UserError as error:
            logger.warning("%s. The next validation takes its place.", error)
            self._best_file.unlink()
            return
        try:
            best.pop("peak", None)
            write_json(self._best_file, best | {"name": self.best_by, "score": self._score(self.measure())})
        finally:
            checkpoints.assign_variables(sess, present)

    def _keep_if_best(self, done: int, score: float) -> None:
        best = _read(self._best_file)
        peak = best.get("peak", best["score"]) if best.get("name") == self.best_by else -math.inf
        if not score >= peak - self.slack:
            return
        prefix = self._best_file.with_name(self.store.naming.name(done))
        checkpoints.save_checkpoint(self.task.saver, self.task.sess, prefix)
        step = done - 1 + self.task.counts_from
        record = {"format_version": FORMAT_VERSION, "name": self.best_by, "score": score, "step": step}
        write_json(self._best_file, record | ({"peak": peak} if peak > score else {}))
        for older in CheckpointStore(prefix.parent, self.store.naming).present():
            if older != prefix:
                checkpoints.remove_checkpoint(older)
        checkpoints.write_state(prefix)
        logger.info("The best so far by %s: %s", self.best_by, prefix)
