"""Join PNet's sample lists into imglists/PNet/train_PNet_landmark.txt."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from prepare_data.gen_command import run_step

if __name__ == "__main__":
    run_step("list", "PNet", __doc__)
