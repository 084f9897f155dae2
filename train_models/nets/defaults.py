"""The settings of the original's three training scripts, and those for a small set."""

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
# Half of WIDER FACE. With more, the original's epochs are long enough.
MOST_IMAGES_FOR_FRESH_SAMPLES = 6000


class Fresh(NamedTuple):
    """How a net is trained on fresh samples.

    Attributes:
        steps: For a set of some thousands of faces, from nothing.
        lr, tuning_lr: The highest rate, from nothing and with `--init`.
        legs: The parts of the course at which backgrounds are mined.
        shares: Of faces, parts and landmark samples in a batch. The rest is background.
        mined: The share of the backgrounds that are mined.
        spread: Of a face sample's place, in sides, and of its side's logarithm.
        landmark_weight: The most, of the landmark loss. Beside hard backgrounds, ONet's usual 1 would hardly count.
    """

    steps: int
    batch_size: int
    lr: float
    tuning_lr: float
    display: int
    legs: tuple[float, ...]
    shares: tuple[float, float, float]
    mined: float
    spread: tuple[float, float]
    landmark_weight: float


FRESH = {
    "PNet": Fresh(15_000, 384, 0.03, 0.005, 1000, (0, 0.4), (0.32, 0.16, 0.04), 0.3, (0.08, 0.13), 0.5),
    "RNet": Fresh(
        26_400, 128, 0.02, 0.003, 1000, (0, 0.27, 0.55), (0.22, 0.16, 0.04), 0.85, (0.07, 0.12), 0.5
    ),
    "ONet": Fresh(26_400, 64, 0.01, 0.002, 500, (0, 0.27, 0.55), (0.25, 0.12, 0.14), 0.9, (0.06, 0.11), 5),
}
