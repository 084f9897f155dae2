"""The settings of the original's three training scripts, and those of online sampling."""

from pathlib import Path
from typing import NamedTuple

MODEL_DIR = Path("data", "MTCNN_model")
LOG_DIR = Path("logs")
# The original has no seed. This is the one of KittiBox's hypes.
SEED = 1


class Defaults(NamedTuple):
    epochs: int
    display: int
    lr: float


DEFAULTS = {
    "PNet": Defaults(epochs=30, display=100, lr=0.001),
    "RNet": Defaults(epochs=22, display=100, lr=0.001),
    "ONet": Defaults(epochs=22, display=10, lr=0.001),
}

ORIGINAL_BATCH_SIZE = 384
# From half of WIDER FACE on, the original's three scripts keep to the original's offline samples.
MOST_IMAGES_FOR_ONLINE_SCRIPTS = 6000


class Online(NamedTuple):
    """How a net is trained on online samples.

    Attributes:
        steps: For a set of about a thousand WIDER images, from nothing.
        lr, tuning_lr: The highest rate, from nothing and with `--init`.
        rounds: The parts of the schedule at which a mining round begins.
        shares: Of faces, parts and landmark samples in a batch. The rest are negatives.
        mined: The share of the negatives that are mined.
        spread: Of a face sample's place, in sides, and of its side's logarithm.
        box_weight, landmark_weight: Of these losses. Beside hard negatives, the original's would hardly count.
    """

    steps: int
    batch_size: int
    lr: float
    tuning_lr: float
    display: int
    rounds: tuple[float, ...]
    shares: tuple[float, float, float]
    mined: float
    spread: tuple[float, float]
    box_weight: float
    landmark_weight: float


ONLINE = {
    "PNet": Online(12000, 384, 0.03, 0.005, 1000, (0, 0.4), (0.25, 0.14, 0.02), 0.4, (0.08, 0.13), 1, 0.5),
    "RNet": Online(
        14300, 192, 0.02, 0.003, 500, (0, 0.2, 0.55), (0.26, 0.14, 0.02), 0.75, (0.08, 0.13), 2.5, 0.5
    ),
    "ONet": Online(
        11000, 96, 0.01, 0.002, 200, (0, 0.2, 0.55), (0.27, 0.11, 0.14), 0.8, (0.06, 0.12), 2.5, 10
    ),
}
