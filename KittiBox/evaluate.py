"""Score a detector or a folder of results. Follows ``evaluate.py`` of MarvinTeichmann/KittiBox (MIT licence)."""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision import commands
from tensorvision.errors import UserError
from tensorvision.support import scripting
from tensorvision.support.console import log_to_console
from tensorvision.support.files import PathLike, write_json
from tensorvision.support.outputs import STANDARD_OUTPUT, check_named
from tensorvision.support.shards import Shard

if TYPE_CHECKING:
    from KittiBox.evals.scores import Scores
    from KittiBox.evals.set_scoring import SetScores


def parse_arguments() -> argparse.Namespace:
    parser = commands.new_parser(
        "Score a detector on a labelled set by COCO's metrics, or on KITTI by KITTI's.", loads_run=True
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--logdir",
        metavar="RUN",
        help="a run, its best/, a checkpoint or an ONNX export "
        "(default: KittiBox_pretrained if there is one, else the weights that come with the project)",
    )
    source.add_argument("--RUN", metavar="NAME", help="a run in the runs folder")
    source.add_argument("--labels", metavar="DIR", help="score the files in --results against these labels")
    parser.add_argument(
        "--data",
        metavar="PATH",
        help="a set or a file of labels in any known format (default: the run's own)",
    )
    parser.add_argument(
        "--format", metavar="NAME", help="of --data, such as voc, coco or yolo, where several fit"
    )
    parser.add_argument(
        "--pictures", metavar="DIR", help="draw the confusion matrix and the worst images into this folder"
    )
    parser.add_argument(
        "--min_score",
        type=scripting.positive_float,
        help="of a detection, for precision, recall and --pictures; AP takes all (default: 0.5)",
    )
    frames = parser.add_mutually_exclusive_group()
    frames.add_argument(
        "--split",
        choices=("val", "test", "train"),
        help="the part to score (default: val; in a set without one, what the run held out, test, or all)",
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
    for_a_set = (arguments.data, arguments.pictures, arguments.min_score, arguments.split == "test")
    if any(for_a_set) and (arguments.results or arguments.shard or arguments.merge):
        parser.error(
            "--data, --pictures, --min_score and --split test use no result files, "
            "so they take no --labels, --images, --results, --shard or --merge"
        )
    if arguments.format and not arguments.data:
        parser.error("--format is for --data")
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


def score(arguments: argparse.Namespace) -> Scores | SetScores | None:
    from KittiBox.evals.scores import FRAMES_WITH_RESULTS, frame_files, score_folders

    outputs = list(filter(None, (arguments.json, arguments.plot)))
    if arguments.labels:
        log_to_console()
        folders, frames = (arguments.labels, arguments.results), arguments.frames
        files = [file for folder in folders for file in frame_files(folder).values()]
        check_named(outputs, [None if frames == FRAMES_WITH_RESULTS else frames, *files])
        return score_folders(*folders, arguments.rule, arguments.iou, frames)
    commands.set_up(arguments)
    from KittiBox.detector import CarDetector
    from KittiBox.evals.runner import write_submission
    from KittiBox.paths import default_detector, named_run

    run = arguments.logdir or (named_run(arguments.RUN) if arguments.RUN else default_detector())
    if arguments.images:
        detector = CarDetector.load(run, arguments.mod, arguments.trust_code)
        write_submission(detector, arguments.images, Path(arguments.results), arguments.shard or Shard())
        return None
    if _is_for_coco(arguments, run):
        return _score_set(arguments, run, outputs)
    from KittiBox.evals.run_scoring import Request, evaluate_run

    request = Request(arguments.split, arguments.results, arguments.shard, arguments.merge)
    return evaluate_run(
        run, request, arguments.rule, arguments.mod, arguments.trust_code, arguments.iou, outputs
    )


def _is_for_coco(arguments: argparse.Namespace, run: PathLike) -> bool:
    """Unless a flag belongs to one metric, a run is scored by the one that it was trained with."""
    from KittiBox.exported_run import find_export
    from tensorvision.graphs.export_description import require_tensorflow

    if arguments.data:
        return True
    if export := find_export(run):
        raise UserError(
            f"{export}: has no data of its own; name a labelled set with --data, or a run with --logdir"
        )
    require_tensorflow(run)
    from tensorvision.runs.stored_runs import files_dir_of, find_run, stock_plugin, stored_hypes

    if arguments.results or arguments.shard or arguments.merge:
        return False
    folder = find_run(run)
    plugin = stock_plugin(stored_hypes(folder, files_dir_of(folder)), "eval")
    asked = arguments.pictures or arguments.min_score or arguments.split == "test"
    return bool(asked or (plugin and plugin.stem == "coco_eval"))


def _score_set(arguments: argparse.Namespace, run: PathLike, outputs: list[str]) -> SetScores:
    from KittiBox.car_outputs import run_files
    from KittiBox.detector import SHOWN_SCORE, CarDetector
    from KittiBox.evals.explanation import picture_folder, save_explanation
    from KittiBox.evals.scored_sets import named_set, set_of_run
    from KittiBox.evals.set_scoring import score_set

    detector = CarDetector.load(run, arguments.mod, arguments.trust_code)
    if arguments.data:
        scored = named_set(
            Path(arguments.data).expanduser(), arguments.split, arguments.format, detector.hypes
        )
    else:
        scored = set_of_run(detector.hypes, arguments.split)
    if (arguments.rule or arguments.iou or arguments.plot) and not scored.is_kitti:
        raise UserError(
            f"{scored.path}: is not in KITTI's format, and --rule, --iou and --plot are for KITTI's metric"
        )
    inputs = [*run_files(run), *scored.files]
    check_named(outputs, inputs)
    pictures = arguments.pictures and picture_folder(arguments.pictures, [*inputs, *outputs])
    min_score = arguments.min_score or SHOWN_SCORE
    scores = score_set(detector, run, scored, min_score, arguments.rule, arguments.iou)
    if pictures:
        own_run = None if arguments.data else Path(detector.hypes["dirs"]["output_dir"])
        save_explanation(pictures, scores.coco, own_run)
    return scores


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
