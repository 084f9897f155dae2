"""Draw a trained run's detections. Follows ``demo.py`` of MarvinTeichmann/KittiBox (MIT licence)."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision import commands
from tensorvision.support import scripting


def main() -> int:
    parser = commands.new_parser("Find cars in images, folders and videos, and draw them.", loads_run=True)
    parser.add_argument("--input_image", "--input", nargs="+", required=True, metavar="PATH")
    parser.add_argument(
        "--output_image",
        "--output",
        metavar="PATH",
        help="a file for one input, or a folder (default: <input>_rects.png, .mp4 or /, beside the input)",
    )
    parser.add_argument(
        "--logdir", metavar="RUN", help="a run, its best/ or a checkpoint (default: KittiBox_pretrained)"
    )
    parser.add_argument(
        "--min_score", type=scripting.positive_float, default=0.5, help="of a box to show (default: 0.5)"
    )
    parser.add_argument("--json", metavar="FILE", help="write a line of JSON for each image or video frame")
    arguments = parser.parse_args()
    commands.set_up(arguments)
    from KittiBox.detector import CarDetector
    from KittiBox.media_detection import annotate, plan_outputs
    from KittiBox.places import named_run

    jobs = plan_outputs(arguments.input_image, arguments.output_image, arguments.json)
    detector = CarDetector.load(arguments.logdir or named_run(None), arguments.mod, arguments.trust_code)
    return 1 if annotate(detector, jobs, arguments.min_score, arguments.json) else 0


if __name__ == "__main__":
    scripting.run(main)
