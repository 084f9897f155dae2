"""A detector on a labelled set of the user's: its figures, each stage's recall, and pictures of its worst mistakes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from Detection.scoring.benchmark import Score
from Detection.scoring.boxes import FALSE_POSITIVE, GroundTruth, Matches, curve, figures_of
from Detection.settings import NETS
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.errors import UserError
from tensorvision.images import read_bgr, write_bgr
from tensorvision.scoring.coco_metrics import Predictions, score_detections
from tensorvision.support.console import progress
from tensorvision.support.outputs import OutputFolder
from tensorvision.support.parallel import parallel_map

if TYPE_CHECKING:
    from Detection.MtcnnDetector import MtcnnDetector

MISTAKES_SHOWN = 20  # Of each kind.
_PICTURE_SIDE, _SURROUNDINGS = 320, 3
_LABEL_COLOUR, _FOUND_COLOUR, _MISTAKE_COLOUR = (255, 160, 0), (80, 220, 60), (0, 0, 255)

logger = logging.getLogger(__name__)


def stage_boxes(detector: MtcnnDetector, stage: int, pixels: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """The N×5 boxes of one stage, from those of the stage before."""
    if stage == 0:
        return detector.detect_pnet(pixels)[1]
    return (detector.detect_rnet, detector.detect_onet)[stage - 1](pixels, earlier)[1]


def every_stage(detector: MtcnnDetector, depth: int, pixels: np.ndarray) -> list[np.ndarray]:
    """The N×5 boxes that each of the first `depth` nets passes on."""
    boxes = [np.empty((0, 5))]
    for stage in range(depth):
        boxes.append(stage_boxes(detector, stage, pixels, boxes[-1]))
    return boxes[1:]


@dataclass(frozen=True)
class ImageResult:
    """One image's matches, and for each stage how many boxes it passed on and how many objects those cover."""

    image: AnnotatedImage
    matches: Matches
    passed: list[tuple[int, int]]


def run_on(
    detector: MtcnnDetector, depth: int, images: Sequence[AnnotatedImage], framed: bool
) -> list[ImageResult]:
    """Detect in each image, and leave out those that cannot be read.

    A detector is `framed` if it turns or pads the image. Its stages' recall is then that on the plain image.
    """

    def result(image: AnnotatedImage) -> ImageResult | None:
        truth = GroundTruth.of(image)
        try:
            stages = every_stage(detector, depth, pixels := read_bgr(image.path))
            found = detector.detect(pixels)[0] if framed else stages[-1]
        except UserError as error:
            logger.warning(f"Skipped {image.path}: {str(error).removeprefix(f'{image.path}: ')}")
            return None
        return ImageResult(
            image, Matches.of(truth, found), [(len(b), int(truth.covered_by(b).sum())) for b in stages]
        )

    results = progress(parallel_map(result, images), "Detecting", len(images), unit=" images")
    return [each for each in results if each]


def score_of(results: Sequence[ImageResult], settings: dict[str, Any]) -> Score:
    """The figures, with the `settings` that they were measured at."""
    matches = [result.matches for result in results]
    found = [
        Predictions(each.boxes[:, :4], each.boxes[:, 4], np.zeros(len(each.boxes), int)) for each in matches
    ]
    # The cascade has one class, whatever the labels are called.
    coco = score_detections([result.image for result in results], found, [""], name_key=lambda _: "")
    figures = {"map": coco.map, "map50": coco.map50, **figures_of(matches)}
    totals = np.sum([result.passed for result in results], axis=0).tolist()
    figures["stages"] = {
        net: {"recall": covered / max(figures["boxes"], 1), "boxes_per_image": passed / len(results)}
        for net, (passed, covered) in zip(NETS, totals, strict=False)
    }
    figures["settings"] = settings
    title = f"{figures['boxes']:,} boxes in {len(results):,} images"
    return Score(figures, {f"AP at IoU 0.5: {figures['ap50']:.3f}": curve(matches)}, {"title": title})


def draw_mistakes(results: Sequence[ImageResult], folder: OutputFolder) -> None:
    """Save the largest objects that were missed and the most confident false positives, each in its surroundings."""
    misses = [
        (float((box[2:] - box[:2]).max()), result, box)
        for result in results
        for box in result.matches.truth.objects[np.isinf(result.matches.found_at)]
    ]
    false_positives = [
        (float(box[4]), result, box[:4])
        for result in results
        for box in result.matches.boxes[result.matches.status == FALSE_POSITIVE]
    ]
    for stale in folder.path.glob("*.jpg"):
        if folder.made(stale) and folder.is_free(stale):
            stale.unlink()
    for kind, mistakes, caption in (
        ("missed", misses, "missed, {:.0f} px"),
        ("false", false_positives, "score {:.3f}"),
    ):
        worst = sorted(mistakes, key=lambda mistake: -mistake[0])[:MISTAKES_SHOWN]
        for rank, (badness, result, box) in enumerate(worst, 1):
            path = folder.reserve(folder.path / f"{kind}_{rank:02}_{result.image.path.stem[:50]}.jpg")
            with folder.writing(path) as partial:
                write_bgr(partial, _picture(result, box, caption.format(badness)))


def _picture(result: ImageResult, box: np.ndarray, caption: str) -> np.ndarray:
    side = _SURROUNDINGS * max((box[2:] - box[:2]).max(), 1)
    scale, corner = _PICTURE_SIDE / side, (box[:2] + box[2:] - side) / 2
    pixels = read_bgr(result.image.path)
    start = np.clip(corner, 0, np.array(pixels.shape[1::-1]) - 1).astype(int)
    part = pixels[start[1] : start[1] + int(side) + 2, start[0] : start[0] + int(side) + 2]
    placing = np.column_stack([scale * np.eye(2), scale * (start - corner)])
    picture = cv2.warpAffine(part, placing, (_PICTURE_SIDE, _PICTURE_SIDE))
    matches = result.matches
    for boxes, colour in (
        (matches.truth.objects, _LABEL_COLOUR),
        (matches.boxes, _FOUND_COLOUR),
        (box[None], _MISTAKE_COLOUR),
    ):
        for first, last in (
            ((boxes[:, :4].reshape(-1, 2, 2) - corner) * scale).clip(-1e4, 1e4).astype(int).tolist()
        ):
            cv2.rectangle(picture, first, last, colour, 2 if colour == _MISTAKE_COLOUR else 1)
    cv2.rectangle(picture, (0, 0), (_PICTURE_SIDE, 22), (0, 0, 0), -1)
    cv2.putText(picture, caption, (4, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    return picture
