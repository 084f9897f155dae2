"""Compare a KittiBox checkpoint with the port."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision.support import scripting


def main() -> int:
    parser = scripting.ArgumentParser(
        description="Compare a checkpoint's variables, summaries, graph and losses with the port's. "
        "The exit status is 0 only if they agree."
    )
    parser.add_argument(
        "checkpoint", metavar="PREFIX", help="a run's folder, or a checkpoint's prefix or file"
    )
    parser.add_argument("--hypes", metavar="FILE", help="the settings to build from (default: the run's)")
    parser.add_argument("--json", metavar="FILE", help="also write the report here")
    arguments = parser.parse_args()
    from KittiBox.comparison import compare_checkpoint

    return compare_checkpoint(arguments.checkpoint, arguments.hypes).publish(arguments.json)


if __name__ == "__main__":
    scripting.run(main)
