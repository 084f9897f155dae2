"""Mine RNet's or ONet's crops from what the earlier nets detect, and list them in 24/ or 48/."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from prepare_data.gen_command import run_step

if __name__ == "__main__":
    run_step("crops", None, __doc__)
