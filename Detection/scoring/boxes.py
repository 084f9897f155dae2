"""Detections against any labelled set: average precision at IoU 0.5, and where the misses and false finds are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from Detection.scoring.wider import MATCHING_IOU, average_precision
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.support.boxes import best_iou, mostly_inside

TRUE, FALSE, EXCUSED = 1, -1, 0
SCORES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
SIZES = (0, 20, 40, 80, 160, np.inf)  # Of a box's longer side.


def longer_sides(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:4] - boxes[:, :2]).max(axis=1, initial=0)


@dataclass(frozen=True)
class Truth:
    """One image's N×4 examples, and its M×4 regions that count neither way."""

    examples: np.ndarray
    ignored: np.ndarray

    @classmethod
    def of(cls, image: AnnotatedImage) -> "Truth":
        kinds = ([label.box for label in image.labels if label.ignored == kind] for kind in (False, True))
        return cls(*(np.reshape(boxes, (-1, 4)).astype(float) for boxes in kinds))

    def ignoring_under(self, side: float) -> "Truth":
        """The same, in which examples with a smaller longer side count neither way."""
        small = longer_sides(self.examples) < side
        return Truth(self.examples[~small], np.vstack([self.ignored, self.examples[small]]))

    def covered_by(self, boxes: np.ndarray, least_iou: float = MATCHING_IOU) -> np.ndarray:
        """Which examples any of the boxes overlaps that much."""
        return best_iou(self.examples, boxes, inclusive=True)[0] >= least_iou


@dataclass(frozen=True)
class Judged:
    """One image's N×5 detections, best first, with a verdict for each; and the score that each example is found at."""

    truth: Truth
    boxes: np.ndarray
    verdicts: np.ndarray
    found_at: np.ndarray  # -inf for one that is missed.

    @classmethod
    def of(cls, truth: Truth, boxes: np.ndarray) -> "Judged":
        """As in Pascal VOC: a detection belongs to the example that it overlaps most, and only the first is true."""
        boxes = boxes[np.argsort(-boxes[:, 4], kind="stable"), :5]
        verdicts, found_at = np.full(len(boxes), FALSE), np.full(len(truth.examples), -np.inf)
        overlaps, nearest = best_iou(boxes, truth.examples, inclusive=True)
        hits = overlaps >= MATCHING_IOU
        if hits.any():
            examples, first = np.unique(nearest[hits], return_index=True)
            verdicts[np.flatnonzero(hits)[first]], found_at[examples] = TRUE, boxes[hits][first, 4]
        verdicts[~hits & mostly_inside(boxes, truth.ignored, inclusive=True)] = EXCUSED
        return cls(truth, boxes, verdicts, found_at)


def _joined(images: Sequence[Judged], field: str) -> np.ndarray:
    return np.concatenate([getattr(image, field) for image in images])


def curve(images: Sequence[Judged]) -> tuple[np.ndarray, np.ndarray]:
    """Recall and precision after each detection, by falling score."""
    verdicts = _joined(images, "verdicts")[np.argsort(-_joined(images, "boxes")[:, 4], kind="stable")]
    true = np.cumsum(verdicts[verdicts != EXCUSED] == TRUE)
    return true / max(len(_joined(images, "found_at")), 1), true / np.arange(1, len(true) + 1)


def ap50(images: Sequence[Judged]) -> float:
    return average_precision(*curve(images))


def _rates(verdicts: np.ndarray, found: np.ndarray) -> dict[str, Any]:
    counted = verdicts[verdicts != EXCUSED]
    return {
        "precision": float((counted == TRUE).mean()) if len(counted) else None,
        "recall": float(found.mean()) if len(found) else None,
        "false_finds": int((counted == FALSE).sum()),
    }


def rates_above(images: Sequence[Judged], score: float = -1) -> dict[str, Any]:
    """Precision, recall and the number of false finds, of the detections above a score. None stands for 0 of 0."""
    verdicts = _joined(images, "verdicts")[_joined(images, "boxes")[:, 4] > score]
    return _rates(verdicts, _joined(images, "found_at") > score)


def figures_of(images: Sequence[Judged]) -> dict[str, Any]:
    verdicts, found = _joined(images, "verdicts"), np.isfinite(_joined(images, "found_at"))
    detected = np.digitize(longer_sides(_joined(images, "boxes")), SIZES[1:])
    labelled = np.digitize(
        longer_sides(np.concatenate([image.truth.examples for image in images])), SIZES[1:]
    )
    by_size = [
        {"from": least, "boxes": int((labelled == number).sum())}
        | _rates(verdicts[detected == number], found[labelled == number])
        for number, least in enumerate(SIZES[:-1])
    ]
    return {
        "images": len(images),
        "boxes": len(found),
        "ap50": ap50(images),
        **rates_above(images),
        "by_score": [{"above": score} | rates_above(images, score) for score in SCORES],
        "by_size": by_size,
    }
