"""Find faces in images, folders and videos, and write a line of JSON for each image or frame."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from Detection import load_detector
from Detection.arguments import add_detector_arguments, detector_settings
from Detection.settings import CROP_SIZE, LARGEST_CROP_SIZE, check_settings
from tensorvision.errors import UserError
from tensorvision.support import scripting
from tensorvision.support.console import log_to_console, progress
from tensorvision.support.quick_start import import_tensorflow

logger = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    parser = scripting.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="images, folders and videos")
    add_detector_arguments(parser)
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="write the lines here, not to standard output"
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
    arguments = parser.parse_args(argv)
    log_to_console(beside_results=True)
    check_settings(arguments.min_face, arguments.scale_factor, arguments.thresholds, depth=3)
    if arguments.crop_size > LARGEST_CROP_SIZE:
        parser.error(f"--crop-size must be at most {LARGEST_CROP_SIZE}")

    from Detection.media_detection import detect_in_files
    from tensorvision.images import IMAGE_SUFFIXES
    from tensorvision.support.media import VIDEO_SUFFIXES, find_media

    files = find_media(arguments.inputs, skip=filter(None, [arguments.draw, arguments.crops]))
    if arguments.json and (
        arguments.json.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES
        or arguments.json.resolve() in {path.resolve() for path in arguments.inputs}
    ):
        raise UserError(
            f"{arguments.json}: --json takes the file to write, and this is an input or a picture"
        )

    failed = False
    with _lines_to(arguments.json) as lines:
        import_tensorflow()
        detector = load_detector(arguments.weights, **detector_settings(arguments))
        records = detect_in_files(detector, files, arguments.draw, arguments.crops, arguments.crop_size)
        total = None if any(file.is_video for file in files) else len(files)
        # On a terminal the lines themselves show the progress.
        for record in progress(records, "Detecting", total, unit=" images", disable=lines.isatty()):
            print(json.dumps(record), file=lines, flush=True)
            if "error" in record:
                logger.warning(f"error: {record['image']}: {record['error']}")
                failed = True
    return int(failed)


@contextlib.contextmanager
def _lines_to(path: Path | None) -> Iterator[TextIO]:
    from tensorvision.support.files import atomic_path

    if path is None or path == Path("-"):
        yield sys.stdout
    else:
        with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
            yield file


if __name__ == "__main__":
    scripting.run(main)
