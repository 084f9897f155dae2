"""A detector on a labelled set of the user's: its figures, each stage's recall, and pictures of its worst mistakes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from Detection.scoring.benchmark import Score
from Detection.scoring.boxes import FALSE, Judged, Truth, curve, figures_of
from Detection.settings import NETS
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.errors import UserError
from tensorvision.images import read_bgr, write_bgr
from tensorvision.support.console import progress
from tensorvision.support.outputs import OutputFolder
from tensorvision.support.parallel import parallel_map

if TYPE_CHECKING:
    from Detection.MtcnnDetector import MtcnnDetector

MISTAKES_SHOWN = 20  # Of each kind.
_PICTURE_SIDE, _SURROUNDINGS = 320, 3
_LABEL_COLOUR, _FOUND_COLOUR, _MISTAKE_COLOUR = (255, 160, 0), (80, 220, 60), (0, 0, 255)

logger = logging.getLogger(__name__)


def stage_boxes(detector: "MtcnnDetector", stage: int, pixels: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """The N×5 boxes of one stage, from those of the stage before."""
    if stage == 0:
        return detector.detect_pnet(pixels)[1]
    return (detector.detect_rnet, detector.detect_onet)[stage - 1](pixels, earlier)[1]


def every_stage(detector: "MtcnnDetector", depth: int, pixels: np.ndarray) -> list[np.ndarray]:
    """The N×5 boxes that each of the first `depth` nets passes on."""
    boxes = [np.empty((0, 5))]
    for stage in range(depth):
        boxes.append(stage_boxes(detector, stage, pixels, boxes[-1]))
    return boxes[1:]


@dataclass(frozen=True)
class Outcome:
    """One image's judged detections, and for each stage how many boxes it passed on and how many examples in them."""

    image: AnnotatedImage
    judged: Judged
    passed: list[tuple[int, int]]


def run_on(
    detector: "MtcnnDetector", depth: int, images: Sequence[AnnotatedImage], framed: bool
) -> list[Outcome]:
    """If the detector is `framed`, as by turning or padding, its stages are counted on the plain image besides."""

    def outcome(image: AnnotatedImage) -> Outcome | None:
        truth = Truth.of(image)
        try:
            stages = every_stage(detector, depth, pixels := read_bgr(image.path))
            found = detector.detect(pixels)[0] if framed else stages[-1]
        except UserError as error:
            logger.warning(f"Skipped {image.path}: {str(error).removeprefix(f'{image.path}: ')}")
            return None
        return Outcome(
            image, Judged.of(truth, found), [(len(b), int(truth.covered_by(b).sum())) for b in stages]
        )

    outcomes = progress(parallel_map(outcome, images), "Detecting", len(images), unit=" images")
    return [each for each in outcomes if each]


def score_of(outcomes: Sequence[Outcome]) -> Score:
    judged = [outcome.judged for outcome in outcomes]
    figures = figures_of(judged)
    totals = np.sum([outcome.passed for outcome in outcomes], axis=0).tolist()
    figures["stages"] = {
        net: {"recall": covered / max(figures["boxes"], 1), "boxes_per_image": passed / len(outcomes)}
        for net, (passed, covered) in zip(NETS, totals, strict=False)
    }
    title = f"{figures['boxes']:,} boxes in {len(outcomes):,} images"
    return Score(figures, {f"AP at IoU 0.5: {figures['ap50']:.3f}": curve(judged)}, {"title": title})


def draw_mistakes(outcomes: Sequence[Outcome], folder: OutputFolder) -> None:
    """Save the largest examples that were missed and the most confident false finds, each in its surroundings."""
    misses = [
        (float((box[2:] - box[:2]).max()), outcome, box)
        for outcome in outcomes
        for box in outcome.judged.truth.examples[np.isinf(outcome.judged.found_at)]
    ]
    false_finds = [
        (float(box[4]), outcome, box[:4])
        for outcome in outcomes
        for box in outcome.judged.boxes[outcome.judged.verdicts == FALSE]
    ]
    for stale in folder.path.glob("*.jpg"):
        if folder.made(stale) and folder.is_free(stale):
            stale.unlink()
    for kind, mistakes, caption in (
        ("missed", misses, "missed, {:.0f} px"),
        ("false", false_finds, "score {:.3f}"),
    ):
        worst = sorted(mistakes, key=lambda mistake: -mistake[0])[:MISTAKES_SHOWN]
        for rank, (badness, outcome, box) in enumerate(worst, 1):
            path = folder.reserve(folder.path / f"{kind}_{rank:02}_{outcome.image.path.stem[:50]}.jpg")
            with folder.writing(path) as partial:
                write_bgr(partial, _picture(outcome, box, caption.format(badness)))


def _picture(outcome: Outcome, box: np.ndarray, caption: str) -> np.ndarray:
    side = _SURROUNDINGS * max((box[2:] - box[:2]).max(), 1)
    scale, corner = _PICTURE_SIDE / side, (box[:2] + box[2:] - side) / 2
    pixels = read_bgr(outcome.image.path)
    start = np.clip(corner, 0, np.array(pixels.shape[1::-1]) - 1).astype(int)
    part = pixels[start[1] : start[1] + int(side) + 2, start[0] : start[0] + int(side) + 2]
    placing = np.column_stack([scale * np.eye(2), scale * (start - corner)])
    picture = cv2.warpAffine(part, placing, (_PICTURE_SIDE, _PICTURE_SIDE))
    judged = outcome.judged
    for boxes, colour in (
        (judged.truth.examples, _LABEL_COLOUR),
        (judged.boxes, _FOUND_COLOUR),
        (box[None], _MISTAKE_COLOUR),
    ):
        for first, last in (
            ((boxes[:, :4].reshape(-1, 2, 2) - corner) * scale).clip(-1e4, 1e4).astype(int).tolist()
        ):
            cv2.rectangle(picture, first, last, colour, 2 if colour == _MISTAKE_COLOUR else 1)
    cv2.rectangle(picture, (0, 0), (_PICTURE_SIDE, 22), (0, 0, 0), -1)
    cv2.putText(picture, caption, (4, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    return picture
