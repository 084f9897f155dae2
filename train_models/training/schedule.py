"""A net's schedule: its length, its epochs and mining rounds, and the learning rate at each step."""

import bisect
import math
from dataclasses import dataclass
from typing import ClassVar

from tensorvision.distributed import current_cluster
from train_models.MTCNN_config import config
from train_models.nets.defaults import DEFAULTS, ONLINE

_USUAL_FACES = 2500  # Weighted by how often they are drawn. A set with so many gets the default steps.
_LEAST_SHARE, _TUNING_SHARE = 0.15, 0.35
_WARM_UP_STEPS = 200
_EPOCHS_PER_SAVE = 2
_VALIDATIONS = 3


def steps_per_epoch(samples: int) -> int:
    return int(samples / current_cluster().size / config.BATCH_SIZE + 1)


def default_steps(net: str, faces: float, is_tuning: bool) -> int:
    """The length of an online schedule. It grows with the root of the number of faces, and is less in fine-tuning."""
    share = max(math.sqrt(faces / _USUAL_FACES) * (_TUNING_SHARE if is_tuning else 1), _LEAST_SHARE)
    epochs = DEFAULTS[net].epochs
    return max(int(ONLINE[net].steps * share) // current_cluster().size // epochs, 1) * epochs


@dataclass(frozen=True)
class Schedule:
    """The original's: epochs over offline samples, at the rate that the graph derives from `lr`.

    `samples_per_epoch` is for each worker. `round_starts` are the steps at which negatives are mined.
    """

    uses_muon: ClassVar[bool] = False

    net: str
    lr: float
    steps: int
    steps_per_epoch: int
    samples_per_epoch: float
    round_starts: tuple[int, ...] = (0,)

    @staticmethod
    def offline(net: str, lr: float, epochs: int, samples: int) -> Schedule:
        per_epoch = steps_per_epoch(samples)
        return Schedule(net, lr, epochs * per_epoch, per_epoch, samples / current_cluster().size)

    @staticmethod
    def online(net: str, lr: float, steps: int) -> Schedule:
        """It has the original's number of epochs, so that checkpoints have their usual names."""
        epochs = DEFAULTS[net].epochs
        per_epoch = max(steps // epochs, 1)
        starts = {round(part * epochs) * per_epoch for part in ONLINE[net].rounds}
        round_starts = tuple(sorted(start for start in starts if start < steps))
        return _CosineSchedule(net, lr, steps, per_epoch, float(per_epoch * config.BATCH_SIZE), round_starts)

    @property
    def steps_per_save(self) -> int:
        return _EPOCHS_PER_SAVE * self.steps_per_epoch

    def round_at(self, step: int) -> int:
        return bisect.bisect_right(self.round_starts, step) - 1

    def steps_of(self, mining_round: int) -> range:
        return range(*(*self.round_starts, self.steps)[mining_round : mining_round + 2])

    def validates_after(self, done: int) -> bool:
        """Besides the last step: after each mining round or, if there is only one, at a few of the checkpoints."""
        if len(self.round_starts) > 1:
            return done in self.round_starts[1:]
        saves = max(self.steps // self.steps_per_save // _VALIDATIONS, 4)
        return done > 0 and done % (saves * self.steps_per_save) == 0

    def overrides(self, step: int) -> dict[str, float]:
        """What a step is fed in place of the graph's own rate and loss weights."""
        return {}


class _CosineSchedule(Schedule):
    """The rate warms up to `lr`, and falls to zero along a cosine."""

    uses_muon = True

    def overrides(self, step: int) -> dict[str, float]:
        warm_up = min((step + 1) / min(_WARM_UP_STEPS, self.steps / 10), 1)
        rate, usual = warm_up * self.lr * (1 + math.cos(math.pi * step / self.steps)) / 2, ONLINE[self.net]
        return {
            "learning_rate": rate,
            "box_weight": usual.box_weight,
            "landmark_weight": usual.landmark_weight,
        }
