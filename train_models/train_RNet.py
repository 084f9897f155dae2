"""Train RNet, which filters PNet's proposals. Samples that are missing are prepared first."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from train_models.training.command_line import run_training


def train_RNet(base_dir: str | Path, prefix: str | Path, end_epoch: int, display: int, lr: float) -> None:
    """Train on the records in `base_dir`, saving `<prefix>-<epoch>`."""
    from train_models.mtcnn_model import R_Net
    from train_models.train import train

    train(R_Net, prefix, end_epoch, base_dir, display, lr)


if __name__ == "__main__":
    run_training(["RNet"], __doc__)
