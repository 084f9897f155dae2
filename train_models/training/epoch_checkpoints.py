"""A net's checkpoints: `<Net>-<epoch>`, and `<Net>-<epoch>+<steps>` for a run that was stopped within one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.tf1 import tf
from train_models.training.graph import STEP_COUNTER


def saved_checkpoints(prefix: Path) -> list[Path]:
    """Those of this net, oldest first."""
    saved = checkpoints.list_checkpoints(prefix.parent)
    return [path for path in saved if path.name.startswith(f"{prefix.name}-")]


def saved_step(checkpoint: Path) -> int:
    values = checkpoints.read_variables(checkpoint, STEP_COUNTER.__eq__)
    if not values:
        raise UserError(
            f"{checkpoint}: has no step counter, so it cannot be resumed; start from it with --init"
        )
    return int(values[STEP_COUNTER])


@dataclass(frozen=True)
class EpochSaver:
    prefix: Path
    saver: tf.train.Saver
    steps_per_epoch: int

    def save(self, sess: tf.Session, step: int) -> Path:
        """Save the state after `step` steps, unless it is no longer finite."""
        if not all(np.isfinite(value).all() for value in sess.run(tf.global_variables())):
            raise self.divergence(step, "the weights are no longer finite")
        epoch, beyond = divmod(step, self.steps_per_epoch)
        name = f"{self.prefix}-{epoch}" + (f"+{beyond}" if beyond else "")
        saved = checkpoints.save_checkpoint(self.saver, sess, name)
        for older in saved_checkpoints(self.prefix):
            if "+" in older.name and older != saved:
                checkpoints.remove_checkpoint(older)
        return saved

    def divergence(self, step: int, symptom: str) -> UserError:
        saved = saved_checkpoints(self.prefix)
        kept = f"the last good checkpoint is {saved[-1]}" if saved else "no checkpoint was saved yet"
        return UserError(f"{self.prefix.name} diverged at step {step}: {symptom}. Lower --lr; {kept}")
