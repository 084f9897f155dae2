"""Cut PNet's random face, part and background crops, and list them in 12/."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from prepare_data.gen_command import run_step

if __name__ == "__main__":
    run_step("crops", "PNet", __doc__)
