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
        "checkpoint",
        metavar="WEIGHTS",
        help="a model folder, or a checkpoint's prefix, its folder or any of its files. "
        "Without .meta files, end it with @2018 or @2017",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the report here")
    arguments = parser.parse_args()

    from tensorvision.graphs.checkpoints import checkpoint_files
    from tensorvision.graphs.comparison_report import publish
    from train_models.nets.detector_settings import FILE_NAME
    from train_models.training.net_comparison import checkpoints_in, compare_checkpoint
    from train_models.weights import split_graph

    sources = checkpoints_in(Path(arguments.checkpoint))
    inputs = [split_graph(arguments.checkpoint)[0] / FILE_NAME]
    for prefix, _ in map(split_graph, sources):
        inputs += [*checkpoint_files(prefix), prefix.with_name("checkpoint")]
    check_named([arguments.json], inputs)
    return publish(list(map(compare_checkpoint, sources)), arguments.json)


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()
