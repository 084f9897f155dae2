"""The steps at which a run logs, writes summaries, evaluates and saves."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from tensorvision.distributed import current_cluster
from tensorvision.hypes import Hypes, lookup
from tensorvision.runs.environment import cfg

# What a batch is for: a step's update, the figures of its log line, or its summaries.
TRAIN, DISPLAY, WRITE = range(3)


@dataclass(frozen=True)
class Schedule:
    """The hypes' intervals, in steps. Steps run from 0 to ``max_steps - 1``."""

    max_steps: int
    display_iter: int
    write_iter: int
    eval_iter: int
    save_iter: int
    image_iter: int

    @classmethod
    def of(cls, hypes: Hypes) -> Schedule:
        """The schedule of checked hypes."""
        display, evaluate, save = (
            hypes["logging"][key] for key in ("display_iter", "eval_iter", "save_iter")
        )
        write = lookup(hypes, "logging.write_iter", 5 * display)
        image = lookup(hypes, "logging.image_iter", 5 * save)
        return cls(hypes["solver"]["max_steps"], display, write, evaluate, save, image)

    def is_due(self, step: int, interval: int) -> bool:
        """Whether ``step`` is the last one, or a multiple of ``interval`` other than 0."""
        return (step % interval == 0 and step > 0) or step == self.max_steps - 1

    def purposes(self, step: int) -> list[int]:
        """What the batches that ``step`` takes from the queue are for, in order. Only the chief logs."""
        extras = {DISPLAY: step % self.display_iter == 0, WRITE: step % self.write_iter == 0 and cfg.summary}
        return [TRAIN, *(purpose for purpose, due in extras.items() if due and current_cluster().is_chief)]

    def batches(self, first_step: int) -> Iterator[tuple[int, int]]:
        """The step and purpose of every batch from ``first_step`` on, without end.

        An input plug-in that follows this can make each step's batch depend on nothing but the seed and
        the step, however often the run is logged, stopped or continued.
        """
        return ((step, purpose) for step in itertools.count(first_step) for purpose in self.purposes(step))
