"""Cut RNet's shifted, mirrored and turned landmark crops, and list them in 24/."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from prepare_data.gen_command import run_step

if __name__ == "__main__":
    run_step("landmarks", "RNet", __doc__)
