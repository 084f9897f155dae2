"""Detections against any labelled set: average precision at IoU 0.5, and where the misses and false positives are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.support.boxes import best_iou, mostly_inside

MATCHING_IOU = 0.5
TRUE_POSITIVE, FALSE_POSITIVE, IGNORED = 1, -1, 0
SCORES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
SIZES = (0, 20, 40, 80, 160, np.inf)  # Of a box's longer side.


def longer_sides(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:4] - boxes[:, :2]).max(axis=1, initial=0)


@dataclass(frozen=True)
class GroundTruth:
    """One image's N×4 objects to find, and its M×4 regions in which detections are ignored."""

    objects: np.ndarray
    ignored: np.ndarray

    @classmethod
    def of(cls, image: AnnotatedImage) -> GroundTruth:
        kinds = ([label.box for label in image.labels if label.ignored == kind] for kind in (False, True))
        return cls(*(np.reshape(boxes, (-1, 4)).astype(float) for boxes in kinds))

    def ignoring_under(self, side: float) -> GroundTruth:
        """A copy in which the objects whose longer side is under `side` are ignored regions."""
        small = longer_sides(self.objects) < side
        return GroundTruth(self.objects[~small], np.vstack([self.ignored, self.objects[small]]))

    def covered_by(self, boxes: np.ndarray, least_iou: float = MATCHING_IOU) -> np.ndarray:
        """A mask of the objects that some box overlaps by `least_iou` or more."""
        return best_iou(self.objects, boxes, inclusive=True)[0] >= least_iou


@dataclass(frozen=True)
class Matches:
    """One image's detections, matched to its ground truth."""

    truth: GroundTruth
    boxes: np.ndarray  # N×5, by falling score.
    status: np.ndarray  # Of each detection: TRUE_POSITIVE, FALSE_POSITIVE or IGNORED.
    targets: np.ndarray  # Of each detection: the index of the object that it lies on, or -1.
    found_at: np.ndarray  # Of each object: the score of its true positive, or -inf if it was missed.

    @classmethod
    def of(cls, truth: GroundTruth, boxes: np.ndarray) -> Matches:
        """As in Pascal VOC: a detection belongs to the object that it overlaps most, and only the first is true."""
        boxes = boxes[np.argsort(-boxes[:, 4], kind="stable"), :5]
        status, found_at = np.full(len(boxes), FALSE_POSITIVE), np.full(len(truth.objects), -np.inf)
        overlaps, nearest = best_iou(boxes, truth.objects, inclusive=True)
        hits = overlaps >= MATCHING_IOU
        objects, first = np.unique(nearest[hits], return_index=True)
        status[np.flatnonzero(hits)[first]], found_at[objects] = TRUE_POSITIVE, boxes[hits][first, 4]
        status[~hits & mostly_inside(boxes, truth.ignored, inclusive=True)] = IGNORED
        return cls(truth, boxes, status, np.where(hits, nearest, -1), found_at)


def _joined(images: Sequence[Matches], field: str) -> np.ndarray:
    return np.concatenate([getattr(image, field) for image in images])


def curve(images: Sequence[Matches]) -> tuple[np.ndarray, np.ndarray]:
    """Recall and precision after each detection, by falling score."""
    status = _joined(images, "status")[np.argsort(-_joined(images, "boxes")[:, 4], kind="stable")]
    true = np.cumsum(status[status != IGNORED] == TRUE_POSITIVE)
    return true / max(len(_joined(images, "found_at")), 1), true / np.arange(1, len(true) + 1)


def average_precision(recall: np.ndarray, precision: np.ndarray) -> float:
    """The area under the curve, with each precision raised to the largest at any higher recall."""
    return float(np.diff(recall, prepend=0) @ np.maximum.accumulate(precision[::-1])[::-1])


def ap50(images: Sequence[Matches]) -> float:
    return average_precision(*curve(images))


def _rates(status: np.ndarray, found: np.ndarray) -> dict[str, Any]:
    counted = status[status != IGNORED]
    return {
        "precision": float((counted == TRUE_POSITIVE).mean()) if len(counted) else None,
        "recall": float(found.mean()) if len(found) else None,
        "false_finds": int((counted == FALSE_POSITIVE).sum()),
    }


def rates_above(images: Sequence[Matches], score: float = -1) -> dict[str, Any]:
    """Precision, recall and false positives of the detections above a score. A rate of 0 in 0 is None."""
    status = _joined(images, "status")[_joined(images, "boxes")[:, 4] > score]
    return _rates(status, _joined(images, "found_at") > score)


def figures_of(images: Sequence[Matches]) -> dict[str, Any]:
    status, found = _joined(images, "status"), np.isfinite(_joined(images, "found_at"))
    detected = np.digitize(longer_sides(_joined(images, "boxes")), SIZES[1:])
    labelled = np.digitize(longer_sides(np.concatenate([image.truth.objects for image in images])), SIZES[1:])
    by_size = [
        {"from": least, "boxes": int((labelled == number).sum())}
        | _rates(status[detected == number], found[labelled == number])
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
