"""Running a detector over image files, into a folder of KITTI result files."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from KittiBox.detector import SHOWN_SCORE, CarDetector
from KittiBox.evals.results import result_names, write_result
from KittiBox.utils.drawing import draw_detections
from KittiBox.utils.stitching import Detections
from tensorvision.errors import UserError
from tensorvision.images import read_rgb
from tensorvision.support.console import progress
from tensorvision.support.files import PathLike
from tensorvision.support.media import find_media
from tensorvision.support.outputs import OutputFolder
from tensorvision.support.parallel import parallel_map
from tensorvision.support.shards import Shard

COMMAND = "KittiBox/evaluate.py"

logger = logging.getLogger(__name__)


def write_submission(detector: CarDetector, source: PathLike, results: Path, shard: Shard) -> None:
    """Write the result files of a folder of images without labels, or of a shard of it."""
    images = [file.path for file in find_media([source]) if not file.is_video]
    folder, names = OutputFolder(results, COMMAND), shard.select(result_names(images))
    folder.require_free(results / name for name in names)
    detect_into(results, detector, images, shard, folder.writing)
    logger.info("The results of %d frames are in %s", len(names), results)


def detect_into(
    folder: Path,
    detector: CarDetector,
    images: Sequence[Path],
    shard: Shard | None = None,
    writing: Callable[[Path], AbstractContextManager[Path]] = nullcontext,
) -> list[Detections]:
    """Write the result file of each image, or of a shard's. Returns their detections that are worth showing.

    ``writing`` gives the path to write each file at. An unreadable image is an error, once the others are done.
    """
    chosen = (shard or Shard()).select(list(zip(images, result_names(images), strict=True)))
    decoded = parallel_map(
        pixels_or_error, (image for image, _ in chosen), threads=1
    )  # reads ahead of the net
    shown, failures = [], []
    for (_, name), rgb in progress(
        zip(chosen, decoded, strict=True), "Detecting", len(chosen), unit="frame", leave=False
    ):
        if isinstance(rgb, UserError):
            logger.warning("%s", rgb)
            failures.append(rgb)
            (folder / name).unlink(missing_ok=True)  # an earlier result must not pass for this one
            continue
        found = detector.detect(rgb)
        with writing(folder / name) as path:
            write_result(path, found, detector.class_names)
        shown.append(found.select(found.scores > SHOWN_SCORE))
    if failures:
        raise UserError(f"{failures[0]}. {len(failures)} of {len(chosen)} images have no result in {folder}")
    return shown


def pixels_or_error(image: Path) -> np.ndarray | UserError:
    """The RGB pixels of a file, or why it has none."""
    try:
        return read_rgb(image)
    except UserError as error:
        return error


class DrawnFrames(Sequence[tuple[str, np.ndarray]]):
    """(file name, RGB picture with its boxes) pairs. Each is drawn when asked for, so that none is held."""

    def __init__(self, images: Sequence[Path], detections: Sequence[Detections]) -> None:
        self._frames = list(zip(result_names(images), images, detections, strict=True))

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        name, image, found = self._frames[index]
        return Path(name).stem + image.suffix, draw_detections(read_rgb(image), found)
