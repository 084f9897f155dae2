"""Find faces in images, folders, videos and streams, and write a line of JSON for each image or frame."""

import functools
import sys
from collections.abc import Sequence
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from Detection import load_detector
from Detection.arguments import add_detector_arguments, detector_settings, weight_files
from Detection.settings import CROP_SIZE, LARGEST_CROP_SIZE, check_settings
from tensorvision.support import scripting
from tensorvision.support.console import log_to_console


def main(argv: Sequence[str] | None = None) -> int:
    parser = scripting.ArgumentParser(description=__doc__)
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="images, folders, videos, a camera's number, or an rtsp:// or http:// address",
    )
    add_detector_arguments(parser)
    parser.add_argument("--clip", action="store_true", help="cut boxes to the image")
    parser.add_argument("--largest", action="store_true", help="give only the largest face of each image")
    parser.add_argument(
        "--json", default="-", metavar="FILE", help="write the lines here, not to standard output"
    )
    parser.add_argument("--draw", type=Path, metavar="DIR", help="save each input with its faces drawn")
    parser.add_argument("--crops", type=Path, metavar="DIR", help="save each face, aligned by its landmarks")
    parser.add_argument(
        "--crop-size",
        type=scripting.positive_int,
        default=CROP_SIZE,
        metavar="N",
        help="the side of a crop (default: %(default)s)",
    )
    scripting.add_labels_argument(parser)
    arguments = parser.parse_args(argv)
    log_to_console(beside_results=True)
    check_settings(
        arguments.min_face, arguments.scale_factor, arguments.thresholds, depth=3, padding=arguments.padding
    )
    if arguments.crop_size > LARGEST_CROP_SIZE:
        parser.error(f"--crop-size must be at most {LARGEST_CROP_SIZE}")

    from Detection.face_outputs import face_legend, find_faces
    from tensorvision.support.batch_detection import check_json, run_jobs
    from tensorvision.support.detection_jobs import plan_jobs
    from tensorvision.support.label_outputs import copies_folder, labelling

    jobs = plan_jobs(
        arguments.inputs, "faces", arguments.draw, arguments.crops, copies_folder(arguments.labels)
    )
    weights = weight_files(arguments.weights, arguments.last_net)
    check_json(arguments.json, [*(job.file.path for job in jobs), *weights])
    detector = load_detector(
        arguments.weights,
        **detector_settings(arguments),
        clip=arguments.clip,
        largest_only=arguments.largest,
    )
    examine = functools.partial(find_faces, detector, arguments.crop_size)
    files = [job.file for job in jobs]
    with labelling(arguments.labels, files, lambda: face_legend(detector), arguments.json) as labels:
        return 1 if run_jobs(examine, jobs, arguments.json, labels=labels) else 0


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()
