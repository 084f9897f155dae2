"""Compare a face checkpoint's variables, graph, losses and summaries with the port's. Exits with 0 if they agree."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision.support import scripting
from tensorvision.support.outputs import check_named


def main() -> int:
    parser = scripting.ArgumentParser(description=__doc__)
    parser.add_argument(
        "checkpoint", metavar="PREFIX", help="a checkpoint's prefix, its folder, or any of its files"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the report here")
    arguments = parser.parse_args()

    from tensorvision.graphs.checkpoints import checkpoint_files, find_checkpoint
    from train_models.training.net_comparison import compare_checkpoint

    prefix = find_checkpoint(arguments.checkpoint)
    check_named([arguments.json], [*checkpoint_files(prefix), prefix.with_name("checkpoint")])
    return compare_checkpoint(arguments.checkpoint).publish(arguments.json)


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()
