"""The interface of a benchmark, and running a detector over its images."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from tensorvision.errors import UserError
from tensorvision.images import read_bgr
from tensorvision.support.console import progress
from tensorvision.support.files import PathLike, write_text
from tensorvision.support.outputs import OutputFolder
from tensorvision.support.parallel import parallel_map
from tensorvision.support.plots import plot_curves
from tensorvision.support.shards import Shard

if TYPE_CHECKING:
    from Detection.MtcnnDetector import MtcnnDetector

# For each image's name, rows of box, score and landmarks.
Detections = Mapping[str, np.ndarray]

WHOLE = Shard()

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Score:
    """A benchmark's figures, and its curves with the keywords of `plot_curves` that label them."""

    figures: dict[str, Any]
    curves: dict[str, tuple[np.ndarray, np.ndarray]]
    labels: dict[str, Any]

    def plot(self, path: PathLike) -> None:
        plot_curves(path, self.curves, **self.labels)


class Benchmark(Protocol):
    images: dict[str, Path]

    def score(self, detections: Detections) -> Score:
        """Score the images that `detections` names, and no others."""


def detect_images(
    detector: MtcnnDetector, benchmark: Benchmark, shard: Shard = WHOLE
) -> dict[str, np.ndarray]:
    """The detections on a benchmark's images. One that cannot be read or is too large is reported and left out."""

    def detect(name: str) -> np.ndarray | None:
        path = benchmark.images[name]
        try:
            return np.hstack(detector.detect(read_bgr(path)))
        except UserError as error:
            logger.warning(f"Skipped {path}: {str(error).removeprefix(f'{path}: ')}")
            return None

    names = shard.select(list(benchmark.images))
    results = progress(parallel_map(detect, names), "Detecting", len(names), unit=" images")
    return {name: faces for faces, name in zip(results, names, strict=True) if faces is not None}


def check_coverage(images: int, scored: int) -> None:
    """Say how many images were skipped, and refuse to score if that is most of them."""
    skipped = images - scored
    message = f"{skipped} of the {images} images could not be read"
    if skipped > scored:
        raise UserError(message)
    if skipped:
        logger.warning(f"{message}, and are left out of the score.")


def write_results(folder: OutputFolder, texts: Mapping[str, str]) -> None:
    """Write a submission's files, given by their names in the folder: all of them, or none."""
    with folder.writing_together([folder.path / name for name in texts]) as partials:
        for partial, text in zip(partials, texts.values(), strict=True):
            write_text(partial, text)


def result_rows(faces: np.ndarray) -> str:
    """A count, then `x y w h score` for each face, as WIDER FACE and FDDB take results."""
    rows = (
        f"{x1:.3f} {y1:.3f} {x2 - x1:.3f} {y2 - y1:.3f} {score:.8f}\n"
        for x1, y1, x2, y2, score in faces[:, :5]
    )
    return f"{len(faces)}\n{''.join(rows)}"
