"""Draw a trained run's detections. Follows ``demo.py`` of MarvinTeichmann/KittiBox (MIT licence)."""

import contextlib
import functools
import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision import commands
from tensorvision.support import scripting
from tensorvision.support.console import log_to_console


def main() -> int:
    parser = commands.new_parser(
        "Find cars in images, folders, videos and streams, and draw them.", loads_run=True
    )
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="images, folders, videos, a camera's number, or an rtsp:// or http:// address",
    )
    parser.add_argument(
        "--input_image",
        "--input",
        nargs="+",
        default=[],
        metavar="INPUT",
        help="the same, as in the original",
    )
    pictures = parser.add_mutually_exclusive_group()
    pictures.add_argument("--draw", metavar="DIR", help="save each input there with its objects drawn")
    pictures.add_argument(
        "--output_image",
        "--output",
        metavar="PATH",
        help="a file for one input's drawing, or a folder for <input>_rects.png or .mp4 "
        "(default, without --draw, --json and --labels: beside the input)",
    )
    parser.add_argument(
        "--logdir",
        metavar="RUN",
        help="a run, its best/, a checkpoint or an ONNX export "
        "(default: KittiBox_pretrained if there is one, else the weights that come with the project)",
    )
    parser.add_argument(
        "--min_score", type=scripting.positive_float, default=0.5, help="of a box to show (default: 0.5)"
    )
    parser.add_argument(
        "--json", metavar="FILE", help="write a line of JSON for each image or frame; - is standard output"
    )
    scripting.add_labels_argument(parser)
    arguments = parser.parse_intermixed_args()
    if not (inputs := arguments.inputs + arguments.input_image):
        parser.error("name at least one image, folder, video, camera or stream")
    lines_are_printed = arguments.json in ("-", "/dev/stdout")
    with contextlib.redirect_stdout(sys.stderr if lines_are_printed else sys.stdout):
        commands.set_up(arguments)
    log_to_console(timed=True, beside_results=lines_are_printed)
    from KittiBox.car_outputs import find_objects, log_objects, plan_rects, run_files
    from KittiBox.detector import CarDetector
    from KittiBox.paths import default_detector
    from tensorvision.support.batch_detection import check_json, run_jobs
    from tensorvision.support.detection_jobs import plan_jobs
    from tensorvision.support.label_formats import Legend
    from tensorvision.support.label_outputs import copies_folder, labelling

    copies = copies_folder(arguments.labels)
    if arguments.output_image or not (arguments.draw or arguments.json or arguments.labels):
        jobs = plan_rects(inputs, arguments.output_image, copies)
    else:
        jobs = plan_jobs(inputs, "cars", arguments.draw, skip=copies)
    run = arguments.logdir or default_detector()
    check_json(arguments.json, [*(job.file.path for job in jobs), *run_files(run)])
    detector = CarDetector.load(run, arguments.mod, arguments.trust_code)
    examine = functools.partial(find_objects, detector, arguments.min_score)
    files, log = [job.file for job in jobs], functools.partial(log_objects, detector)
    with labelling(arguments.labels, files, lambda: Legend(detector.class_names), arguments.json) as labels:
        # One image at a time, since the net uses every core.
        return 1 if run_jobs(examine, jobs, arguments.json, 1, log, labels) else 0


def command() -> None:
    scripting.run(main)


if __name__ == "__main__":
    command()
