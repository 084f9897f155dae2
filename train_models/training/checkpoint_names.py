"""A net's checkpoints: `<Net>-<epoch>`, and `<Net>-<epoch>+<steps>` for a run that was stopped within one."""

import re
from dataclasses import dataclass
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.training.store import CheckpointStore
from train_models.nets.checkpoint_weights import stored_step


@dataclass(frozen=True)
class EpochNames:
    stem: str
    steps_per_epoch: int = 1

    def name(self, done: int) -> str:
        epoch, beyond = divmod(done, self.steps_per_epoch)
        return f"{self.stem}-{epoch}" + (f"+{beyond}" if beyond else "")

    def steps_in(self, prefix: Path) -> int:
        if (step := stored_step(prefix)) is None:
            raise UserError(
                f"{prefix}: has no step counter, so it cannot be resumed; start from it with --init"
            )
        return step

    def is_stopgap(self, prefix: Path) -> bool:
        return "+" in prefix.name


def store_at(prefix: Path, steps_per_epoch: int = 1) -> CheckpointStore:
    """The checkpoints `<prefix>-*`."""
    return CheckpointStore(prefix.parent, EpochNames(prefix.name, steps_per_epoch))


def epochs_begun(checkpoint: Path) -> int:
    numbers = re.search(r"-(\d+)(\+)?", checkpoint.name)
    return int(numbers[1]) + bool(numbers[2]) if numbers else 0
