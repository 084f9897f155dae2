"""Score a run or a folder of results. Follows ``evaluate.py`` of MarvinTeichmann/KittiBox (MIT licence)."""

import argparse
import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision import commands
from tensorvision.support import scripting
from tensorvision.support.shards import Shard


def parse_arguments() -> argparse.Namespace:
    parser = commands.new_parser("Score a run, or KITTI result files, by KITTI's 2D metric.", loads_run=True)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--logdir", metavar="RUN", help="a run, its best/ folder or one of its checkpoints")
    source.add_argument(
        "--RUN", metavar="NAME", help="a run in the runs folder (default: KittiBox_pretrained)"
    )
    source.add_argument("--labels", metavar="DIR", help="score the files in --results against these labels")
    frames = parser.add_mutually_exclusive_group()
    frames.add_argument(
        "--split", choices=("val", "train"), help="score all of this list, without the analysis"
    )
    frames.add_argument("--images", metavar="DIR", help="only write --results for these, as for a submission")
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--shard", type=Shard.parse, metavar="I/N", help="only write this part's results")
    part.add_argument(
        "--merge", action="store_true", help="score the results that all the shards have written"
    )
    parser.add_argument("--results", metavar="DIR", help="the result files (default: in the run's analyse/)")
    parser.add_argument(
        "--rule",
        choices=("bundled", "later"),
        default="bundled",
        help="later: excuse detections lower than the difficulty's least height, as today's papers do",
    )
    parser.add_argument("--json", metavar="FILE", help="write the scores here")
    parser.add_argument("--plot", metavar="FILE", help="draw precision against recall here")
    for unused in ("--hypes", "--name", "--project"):  # the original accepted train.py's flags
        parser.add_argument(unused, help=argparse.SUPPRESS)
    parser.add_argument("--save", "--nosave", action="store_true", help=argparse.SUPPRESS)

    arguments = parser.parse_args()
    if (arguments.labels or arguments.images) and not arguments.results:
        parser.error("--labels and --images need --results")
    if arguments.labels and (arguments.split or arguments.images or arguments.shard):
        parser.error("--split, --images and --shard are for a run, not for --labels")
    if (arguments.images or arguments.shard) and (arguments.json or arguments.plot or arguments.merge):
        parser.error("--images and --shard give no scores, so --json, --plot and --merge do not go with them")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    from KittiBox.evals.scores import Scores, score_folders
    from tensorvision.support.files import write_json
    from tensorvision.support.plots import check_plot_path

    if arguments.plot:
        check_plot_path(arguments.plot)
    scores: Scores | None
    if arguments.labels:
        scores = score_folders(arguments.labels, arguments.results, arguments.rule)
    else:
        commands.set_up(arguments)
        from KittiBox.evals.run_scoring import Request, evaluate_run
        from KittiBox.places import named_run

        request = Request(
            arguments.split, arguments.images, arguments.results, arguments.shard, arguments.merge
        )
        scores = evaluate_run(
            arguments.logdir or named_run(arguments.RUN),
            request,
            arguments.rule,
            arguments.mod,
            arguments.trust_code,
        )
    if scores is not None:
        print(scores)
        if arguments.json:
            write_json(arguments.json, scores.to_json())
        if arguments.plot:
            scores.plot(arguments.plot)


if __name__ == "__main__":
    scripting.run(main)
