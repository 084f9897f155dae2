"""Score a run or a folder of results. Follows ``evaluate.py`` of MarvinTeichmann/KittiBox (MIT licence)."""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision import commands
from tensorvision.support import scripting
from tensorvision.support.console import log_to_console
from tensorvision.support.files import write_json
from tensorvision.support.outputs import STANDARD_OUTPUT, check_named
from tensorvision.support.shards import Shard

if TYPE_CHECKING:
    from KittiBox.evals.scores import Scores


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
        help="one rule for all figures (default: ap41 by the original's bundled rule, "
        "and ap40 and ap11 by the later one, as in papers)",
    )
    parser.add_argument(
        "--iou", type=float, help="what a match must exceed (default: 0.7 for cars, 0.5 for other classes)"
    )
    parser.add_argument(
        "--frames",
        metavar="LIST",
        help="with --labels, score only the frames in this file, counting those without a result as misses; "
        "or, with the word 'results', those that have a result (default: all, and each needs a result)",
    )
    parser.add_argument("--json", metavar="FILE", help="write the scores here; - is standard output")
    parser.add_argument("--plot", metavar="FILE", help="draw precision against recall here")
    for unused in ("--hypes", "--name", "--project"):  # the original accepted train.py's flags
        parser.add_argument(unused, help=argparse.SUPPRESS)
    parser.add_argument("--save", "--nosave", action="store_true", help=argparse.SUPPRESS)

    arguments = parser.parse_args()
    if (arguments.labels or arguments.images) and not arguments.results:
        parser.error("--labels and --images need --results")
    for_a_run = (arguments.split, arguments.images, arguments.shard, arguments.merge, arguments.mod)
    if arguments.labels and any(for_a_run):
        parser.error("--split, --images, --shard, --merge and --mod are for a run, not for --labels")
    if arguments.frames and not arguments.labels:
        parser.error("--frames is for --labels; a run's frames are those of its data.val_file")
    if arguments.iou is not None and not 0 < arguments.iou < 1:
        parser.error("--iou must lie between 0 and 1")
    for_scores = (arguments.json, arguments.plot, arguments.merge, arguments.rule, arguments.iou)
    if (arguments.images or arguments.shard) and any(for_scores):
        parser.error(
            "--images and --shard give no scores, so they take no --json, --plot, --merge, --rule or --iou"
        )
    return arguments


def score(arguments: argparse.Namespace) -> Scores | None:
    from KittiBox.evals.scores import FRAMES_WITH_RESULTS, frame_files, score_folders

    outputs = list(filter(None, (arguments.json, arguments.plot)))
    if arguments.labels:
        log_to_console()
        folders, frames = (arguments.labels, arguments.results), arguments.frames
        files = [file for folder in folders for file in frame_files(folder).values()]
        check_named(outputs, [None if frames == FRAMES_WITH_RESULTS else frames, *files])
        return score_folders(*folders, arguments.rule, arguments.iou, frames)
    commands.set_up(arguments)
    from KittiBox.evals.run_scoring import Request, evaluate_run
    from KittiBox.paths import named_run

    request = Request(arguments.split, arguments.images, arguments.results, arguments.shard, arguments.merge)
    run = arguments.logdir or named_run(arguments.RUN)
    return evaluate_run(
        run, request, arguments.rule, arguments.mod, arguments.trust_code, arguments.iou, outputs
    )


def main() -> None:
    arguments = parse_arguments()
    from tensorvision.support.plots import check_plot_path

    if arguments.plot:
        check_plot_path(arguments.plot)
    piped = arguments.json == STANDARD_OUTPUT
    with contextlib.redirect_stdout(sys.stderr if piped else sys.stdout):
        if (scores := score(arguments)) is None:
            return
        print(scores)
    if piped:
        print(json.dumps(scores.to_json()))
    elif arguments.json:
        write_json(arguments.json, scores.to_json())
    if arguments.plot:
        scores.plot(arguments.plot)


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()
