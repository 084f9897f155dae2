"""Running a detector over image files, into a folder of KITTI result files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from KittiBox.detector import SHOWN_SCORE, CarDetector
from KittiBox.evals.results import result_names, write_result
from KittiBox.utils.drawing import draw_detections
from KittiBox.utils.stitching import Detections
from tensorvision.images import read_rgb
from tensorvision.support.console import progress
from tensorvision.support.parallel import parallel_map
from tensorvision.support.shards import Shard


def detect_into(
    folder: Path,
    detector: CarDetector,
    images: Sequence[Path],
    shard: Shard | None = None,
    written: Callable[[Path], None] = lambda _: None,
) -> list[Detections]:
    """Write the result file of each image, or of a shard's, and tell ``written`` of it.

    Returns their detections that are worth showing.
    """
    chosen = (shard or Shard()).select(list(zip(images, result_names(images), strict=True)))
    decoded = parallel_map(read_rgb, (image for image, _ in chosen), threads=1)  # reads ahead of the net
    shown = []
    for (_, name), rgb in progress(
        zip(chosen, decoded, strict=True), "Detecting", len(chosen), unit="frame", leave=False
    ):
        found = detector.detect(rgb)
        write_result(folder / name, found, detector.class_names)
        written(folder / name)
        shown.append(found.select(found.scores > SHOWN_SCORE))
    return shown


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
