"""Which checkpoints a run writes and keeps: the recent ones, one every so many hours, and the best."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.frame.environment import cfg
from tensorvision.frame.runs import BEST_DIR
from tensorvision.graphs.checkpoints import list_checkpoints, remove_checkpoint, save_checkpoint, write_state
from tensorvision.hypes import Hypes, lookup
from tensorvision.support.files import read_versioned_json, write_json
from tensorvision.tf1 import tf

BEST_FORMAT_VERSION = 1

logger = logging.getLogger(__name__)


class RunCheckpoints:
    """A checkpoint is on trial until the step after it has had a finite loss; older ones stay until then."""

    def __init__(self, hypes: Hypes, sess: tf.Session, saver: tf.train.Saver) -> None:
        self._hypes, self._sess, self._saver = hypes, sess, saver
        self._folder = Path(hypes["dirs"]["output_dir"])
        self._on_trial: Path | None = None

    def save(self, step: int) -> None:
        """Write ``model.ckpt-<step>``, unless that has just been done."""
        prefix = self._folder / f"model.ckpt-{step}"
        if prefix != self._on_trial:
            self._on_trial = save_checkpoint(self._saver, self._sess, prefix)
            logger.info("Saved %s", prefix)

    def confirm(self) -> None:
        """Accept the latest checkpoint as good, and remove those that it makes needless."""
        if self._on_trial is None:
            return
        hours = lookup(self._hypes, "solver.keep_checkpoint_every_n_hours")
        last_kept = -math.inf
        for prefix in self._own()[: -cfg.max_to_keep]:
            written = Path(f"{prefix}.index").stat().st_mtime
            if hours and written - last_kept >= hours * 3600:
                last_kept = written
            else:
                remove_checkpoint(prefix)
        write_state(self._on_trial)
        self._on_trial = None

    def reject(self) -> Path | None:
        """Remove the checkpoint on trial, whose weights have diverged, and give the last good one."""
        if self._on_trial is not None:
            remove_checkpoint(self._on_trial)
            self._on_trial = None
        if not (good := self._own()):
            (self._folder / "checkpoint").unlink(missing_ok=True)
            return None
        write_state(good[-1])
        return good[-1]

    def keep_if_best(self, step: int, figures: Sequence[tuple[str, float]]) -> None:
        """Save into ``best/`` if the figure that ``logging.keep_best`` names is the highest so far."""
        name = lookup(self._hypes, "logging.keep_best")
        if not name:
            return
        score = next((float(value) for other, value in figures if other.split() == name.split()), None)
        if score is None:
            given = ", ".join(repr(other) for other, _ in figures)
            raise UserError(f"logging.keep_best is {name!r}, but the evaluation gives only {given}.")
        record = self._folder / BEST_DIR / "best.json"
        best = read_versioned_json(record, BEST_FORMAT_VERSION) if record.exists() else {}
        if score > (best["score"] if best.get("name") == name else -math.inf):
            prefix = save_checkpoint(self._saver, self._sess, record.with_name(f"model.ckpt-{step}"))
            write_json(
                record, {"format_version": BEST_FORMAT_VERSION, "name": name, "score": score, "step": step}
            )
            for older in set(list_checkpoints(record.parent)) - {prefix}:
                remove_checkpoint(older)
            write_state(prefix)
            logger.info("The best so far by %s: %s", name, prefix)

    def _own(self) -> list[Path]:
        return [prefix for prefix in list_checkpoints(self._folder) if prefix.name.startswith("model.ckpt-")]
