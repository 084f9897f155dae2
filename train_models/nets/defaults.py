"""The settings of the original's three training scripts."""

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
