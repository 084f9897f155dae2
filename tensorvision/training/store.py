"""A run's checkpoints. The latest is that of the highest step, and no step's files ever replace another's."""

import itertools
import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.tf1 import tf

DAMAGED_DIR = "damaged"
_AGE_UNKNOWN = 0.0

logger = logging.getLogger(__name__)


class Naming(Protocol):
    """How a system names its checkpoints. `done` is the number of steps that the weights have had."""

    @property
    def stem(self) -> str:
        """What the names begin with."""

    def name(self, done: int) -> str:
        """`<stem>-` and the rest."""

    def steps_in(self, prefix: Path) -> int:
        """`done` of a stored checkpoint."""

    def is_stopgap(self, prefix: Path) -> bool:
        """Whether the next checkpoint makes this one needless."""


class CheckpointStore:
    """A new checkpoint is on trial until the step after it has had a finite loss. Older ones stay until then.

    Args:
        keep: How many of the newest to keep; 0 keeps all.
        spare_hours: Of the others, keep those that were written this far apart.
    """

    def __init__(self, folder: Path, naming: Naming, keep: int = 0, spare_hours: float | None = None) -> None:
        self.folder, self.naming, self._keep, self._spare_hours = folder, naming, keep, spare_hours
        self._on_trial: Path | None = None
        self._steps: dict[Path, int] = {}
        # Copying a run gives its files new times, so their ages are in the `checkpoint` file.
        self._written = checkpoints.times_written(folder)
        # Old checkpoints of unknown age are still there because something spared them.
        for prefix in self.present()[:-keep]:
            self._written.setdefault(prefix.name, _AGE_UNKNOWN)

    def present(self) -> list[Path]:
        return [
            p for p in checkpoints.list_checkpoints(self.folder) if p.name.startswith(f"{self.naming.stem}-")
        ]

    def steps_in(self, prefix: Path) -> int:
        if prefix not in self._steps:
            self._steps[prefix] = self.naming.steps_in(prefix)
        return self._steps[prefix]

    def _by_step(self) -> list[Path]:
        """Those whose step can be read, oldest first."""
        readable = []
        for prefix in self.present():
            try:
                readable.append((self.steps_in(prefix), prefix))
            except checkpoints.Damaged:
                continue
        return [prefix for _, prefix in sorted(readable)]

    def latest(self) -> Path | None:
        """The newest checkpoint that is whole. Damaged ones that may be newer are set aside, unless none is whole."""
        ordered = self._by_step()
        faults = {}
        for prefix in [*sorted(set(self.present()) - set(ordered)), *reversed(ordered)]:
            if fault := _fault_of(prefix):
                faults[prefix] = fault
                continue
            for damaged, fault in faults.items():
                logger.warning(
                    "%s. It is set aside in %s; going on from %s.", fault, self._set_aside(damaged), prefix
                )
            if faults:
                self._write_state(prefix)
            return prefix
        if faults:
            raise UserError(f"{next(iter(faults.values()))}. There is no whole checkpoint to go on from")
        return None

    def _set_aside(self, prefix: Path) -> Path:
        places = (self.folder / DAMAGED_DIR / str(number) for number in itertools.count(1))
        place = next(place for place in places if not place.exists())
        place.mkdir(parents=True)
        for file in reversed(checkpoints.checkpoint_files(prefix)):
            file.rename(place / file.name)
        self._steps.pop(prefix, None)
        return place

    def save(self, saver: tf.train.Saver, sess: tf.Session, done: int) -> Path:
        """Write the weights after `done` steps."""
        prefix = self.folder / self.naming.name(done)
        if prefix in self.present() and (prefix not in self._by_step() or self.steps_in(prefix) != done):
            prefix = prefix.with_name(
                f"{prefix.name}-step{done}"
            )  # An epoch is not always as long as it was.
        checkpoints.write_checkpoint(saver, sess, prefix)
        self._on_trial, self._steps[prefix], self._written[prefix.name] = prefix, done, time.time()
        self._write_state(prefix)
        return prefix

    def confirm(self) -> None:
        """Accept the checkpoint on trial, and remove those that it makes needless."""
        if self._on_trial is None:
            return
        others = [prefix for prefix in self._by_step() if prefix != self._on_trial]
        surplus = [*others, self._on_trial][: -self._keep]
        for prefix in {*self._unspared(surplus), *filter(self.naming.is_stopgap, others)}:
            checkpoints.remove_checkpoint(prefix)
        self._write_state(self._on_trial)
        self._on_trial = None

    def _unspared(self, surplus: Sequence[Path]) -> list[Path]:
        if not self._spare_hours:
            return list(surplus)
        unspared, last_spared = [], -math.inf
        for prefix in surplus:
            written = self._time_of(prefix)
            if written == _AGE_UNKNOWN or written - last_spared >= self._spare_hours * 3600:
                last_spared = written
            else:
                unspared.append(prefix)
        return unspared

    def reject(self) -> Path | None:
        """Remove the checkpoint on trial, whose weights have diverged, and give the last good one."""
        if self._on_trial is not None:
            checkpoints.remove_checkpoint(self._on_trial)
            self._on_trial = None
        if not (good := self._by_step()):
            (self.folder / "checkpoint").unlink(missing_ok=True)
            return None
        self._write_state(good[-1])
        return good[-1]

    def _time_of(self, prefix: Path) -> float:
        return self._written.setdefault(prefix.name, Path(f"{prefix}.index").stat().st_mtime)

    def _write_state(self, latest: Path) -> None:
        checkpoints.write_state(latest, {prefix.name: self._time_of(prefix) for prefix in self._by_step()})


def _fault_of(prefix: Path) -> str | None:
    try:
        values = checkpoints.read_variables(prefix)
        if Path(f"{prefix}.meta").exists():
            checkpoints.read_meta_graph(prefix)
    except checkpoints.Damaged as damage:
        return str(damage).partition(";")[0]
    if not all(np.isfinite(value).all() for value in values.values() if np.asarray(value).dtype.kind == "f"):
        return f"{prefix}: holds NaN or infinity"
    return None
