"""Train PNet, mine, train RNet, mine, train ONet. Run again, it redoes only what is unfinished or out of date."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from train_models.training.command_line import run_training


def command() -> None:
    run_training(["PNet", "RNet", "ONet"], __doc__)


if __name__ == "__main__":
    command()
