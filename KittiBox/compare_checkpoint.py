"""Compare a KittiBox checkpoint with the port."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision.commands import add_trust_flag
from tensorvision.support import scripting
from tensorvision.support.outputs import check_named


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
    add_trust_flag(parser)
    arguments = parser.parse_args()
    from KittiBox.run_comparison import compare_checkpoint
    from tensorvision.graphs.checkpoints import find_checkpoint

    folder = find_checkpoint(arguments.checkpoint).parent
    inputs = ("model.ckpt*", "checkpoint", "hypes.json", "*/hypes.json", "*/*.py", "../model_files/*")
    check_named(
        [arguments.json], [arguments.hypes, *(file for pattern in inputs for file in folder.glob(pattern))]
    )
    return compare_checkpoint(arguments.checkpoint, arguments.hypes, arguments.trust_code).publish(
        arguments.json
    )


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()
