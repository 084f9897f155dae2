"""Score a face detector on your own labelled boxes, on WIDER FACE, on FDDB, or by its landmark error."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from Detection import load_detector
from Detection.arguments import add_detector_arguments, detector_settings, weight_files
from Detection.settings import nets_up_to
from tensorvision.annotations.arguments import DEFAULT_DATA, add_face_set_arguments, face_set_from
from tensorvision.errors import UserError
from tensorvision.support import scripting
from tensorvision.support.console import log_to_console
from tensorvision.support.shards import Shard

if TYPE_CHECKING:
    from Detection.scoring.benchmark import Score
    from tensorvision.support.outputs import OutputFolder

logger = logging.getLogger(__name__)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = scripting.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["boxes", "wider", "fddb", "landmarks"])
    add_face_set_arguments(parser)
    add_detector_arguments(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the curves, as .png, .svg or .pdf")
    parser.add_argument(
        "--submission", type=Path, metavar="DIR", help="wider, fddb: write the official result files"
    )
    parser.add_argument(
        "--split",
        choices=["val", "test"],
        help="boxes: val is what training validates on; wider: test is for --submission",
    )
    parser.add_argument(
        "--misses", type=Path, metavar="DIR", help="boxes: draw the worst misses and false positives"
    )
    parser.add_argument(
        "--list",
        type=Path,
        metavar="FILE",
        help="landmarks: the faces (default: testImageList.txt in --data)",
    )
    parts = parser.add_mutually_exclusive_group()
    parts.add_argument(
        "--shard", type=Shard.parse, metavar="I/N", help="only detect, in part I of N, into --json"
    )
    parts.add_argument(
        "--merge", type=Path, nargs="+", metavar="FILE", help="score the files that --shard wrote"
    )
    arguments = parser.parse_args(argv)

    if arguments.shard and (arguments.json in (None, Path("-")) or arguments.plot or arguments.submission):
        parser.error("--shard needs --json for its detections; --plot and --submission belong with --merge")
    if arguments.benchmark == "boxes" and (arguments.shard or arguments.merge):
        parser.error("--shard and --merge are for wider, fddb and landmarks")
    for option in ("annotations", "images", "landmarks", "classes", "misses"):
        if getattr(arguments, option) and arguments.benchmark != "boxes":
            parser.error(f"--{option} is for boxes")
    if arguments.submission and arguments.benchmark not in ("wider", "fddb"):
        parser.error("--submission is for wider and fddb")
    if arguments.format and arguments.benchmark not in ("boxes", "landmarks"):
        parser.error("--format is for boxes and landmarks")
    if arguments.list and arguments.benchmark != "landmarks":
        parser.error("--list is for landmarks")
    if arguments.split == "test" and arguments.benchmark != "wider":
        parser.error("--split is for wider")
    if (
        arguments.split == "test"
        and not arguments.shard
        and (not arguments.submission or arguments.json or arguments.plot)
    ):
        parser.error("the test set's answers are not public: use --submission, without --json and --plot")
    if arguments.benchmark != "boxes":
        arguments.data = arguments.data or DEFAULT_DATA
    return arguments


def open_benchmark(arguments: argparse.Namespace) -> Any:
    if not arguments.list and not arguments.data.is_dir():
        raise UserError(f"{arguments.data}: no such folder; name the data sets' folder with --data")
    if arguments.benchmark == "wider":
        from Detection.scoring.wider import Wider

        return Wider(arguments.data, arguments.split or "val")
    if arguments.benchmark == "fddb":
        from Detection.scoring.fddb import Fddb

        return Fddb(arguments.data)
    from Detection.scoring.landmarks import Landmarks

    return Landmarks(arguments.data, arguments.list, arguments.format)


def check_outputs(arguments: argparse.Namespace, benchmark: Any) -> OutputFolder | None:
    """Refuse outputs that would replace an input or a file of the user's. Gives the submission's folder."""
    import numpy as np

    from tensorvision.support.outputs import OutputFolder, check_named
    from tensorvision.support.plots import check_plot_path

    if arguments.plot:
        check_plot_path(arguments.plot)
    if arguments.benchmark == "landmarks":
        listing = arguments.list or arguments.data / "testImageList.txt"
        labels = [listing, *listing.rglob("*")]
    else:
        labels = benchmark.label_files
    made_from = arguments.merge or weight_files(arguments.weights, arguments.last_net)
    inputs, named = [*benchmark.images.values(), *labels, *made_from], [arguments.json, arguments.plot]
    check_named(named, inputs)
    if not arguments.submission:
        return None
    folder = OutputFolder(arguments.submission, "evaluate faces", [*inputs, *filter(None, named)])
    names = benchmark.submission(dict.fromkeys(benchmark.images, np.empty((0, 5))))
    folder.require_free(folder.path / name for name in names)
    return folder


def score_own_set(arguments: argparse.Namespace) -> Score:
    from Detection.scoring import own_set
    from Detection.scoring.benchmark import check_coverage
    from tensorvision.annotations import holdout
    from tensorvision.annotations.labels import Problems
    from tensorvision.support.outputs import OutputFolder, check_named
    from tensorvision.support.plots import check_plot_path

    faces, problems = face_set_from(arguments), Problems()
    images = (
        holdout.validation_images(faces, holdout.AUTOMATIC) if arguments.split else faces.read_boxes(problems)
    )
    if problems.lines:
        logger.warning(problems.summary())
    if not images:
        raise UserError(f"{faces.box_file()}: has no validation part, and too few images to keep any out")
    if arguments.plot:
        check_plot_path(arguments.plot)
    inputs = [path for image in images for path in (image.path, *image.sources)]
    check_named(
        [arguments.json, arguments.plot], [*inputs, *weight_files(arguments.weights, arguments.last_net)]
    )
    misses = OutputFolder(arguments.misses, "evaluate boxes", inputs) if arguments.misses else None

    settings = detector_settings(arguments)
    framed = arguments.any_rotation or arguments.padding > 0
    detector = load_detector(arguments.weights, **settings)
    results = own_set.run_on(detector, len(nets_up_to(arguments.last_net)), images, framed)
    check_coverage(len(images), len(results))
    if misses:
        own_set.draw_mistakes(results, misses)
    used = {
        "data": str(faces.box_file()),
        "split": arguments.split or "all",
        "classes": arguments.classes,
        "weights": arguments.weights,
        **settings,
        "thresholds": list(detector.thresh),
        "any_rotation": arguments.any_rotation,
        "padding": arguments.padding,
        "stretch": detector.stretch,
    }
    return own_set.score_of(results, used)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments(argv)
    log_to_console(beside_results=True)
    if arguments.benchmark == "boxes":
        publish(score_own_set(arguments), arguments)
        return

    from Detection.scoring.benchmark import check_coverage, detect_images, write_results
    from Detection.scoring.shards import merge_shards, write_shard

    benchmark = open_benchmark(arguments)
    submission = check_outputs(arguments, benchmark)
    if arguments.merge:
        detections = merge_shards(arguments.merge, benchmark)
    else:
        settings = detector_settings(arguments)
        detector = load_detector(arguments.weights, **settings)
        detections = detect_images(detector, benchmark, arguments.shard or Shard())
        if arguments.shard:
            from train_models.weights import digest_of

            digests = [digest_of(arguments.weights, net) for net in nets_up_to(arguments.last_net)]
            setup = {"weights": digests, **settings, "thresholds": detector.thresh}
            write_shard(arguments.json, benchmark, arguments.shard, setup, detections)
            return

    check_coverage(len(benchmark.images), len(detections))
    if submission:
        write_results(submission, benchmark.submission(detections))
    if arguments.split == "test":
        return
    publish(benchmark.score(detections), arguments)


def publish(score: Score, arguments: argparse.Namespace) -> None:
    from tensorvision.support.files import write_json

    logger.info(score.labels["title"])
    print(json.dumps(score.figures))
    if arguments.json and arguments.json != Path("-"):
        write_json(arguments.json, score.figures)
    if arguments.plot:
        score.plot(arguments.plot)


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()
