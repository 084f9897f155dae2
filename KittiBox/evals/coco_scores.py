"""COCO's scores for KittiBox's detections. TensorFlow is not needed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from KittiBox.detector import SHOWN_SCORE, CarDetector
from KittiBox.evals.metric import NEUTRAL_TYPES
from KittiBox.settings import type_key
from KittiBox.utils.stitching import Detections
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.scoring.coco_metrics import CocoScores, Predictions, score_detections
from tensorvision.support.console import progress


def detect_all(detector: CarDetector, frames: Sequence[AnnotatedImage]) -> list[Detections]:
    """Each frame's detections, down to the lowest score that stitching keeps."""
    found = detector.detect_stream(frame.path for frame in frames)
    return list(progress(found, "Detecting", len(frames), unit="image", leave=False))


def coco_scores(
    frames: Sequence[AnnotatedImage],
    detections: Sequence[Detections],
    class_names: Sequence[str],
    min_score: float = SHOWN_SCORE,
) -> CocoScores:
    """The scores of some or all of the detector's classes. Labels match their names in any case.

    As in KITTI, a van counts neither for nor against cars, unless vans are a class too.
    """
    keys = set(map(type_key, class_names))
    neutral = {other: key for key, other in NEUTRAL_TYPES.items() if key in keys and other not in keys}

    def with_neutral_ignored(frame: AnnotatedImage) -> AnnotatedImage:
        labels = [
            label._replace(name=key, ignored=True) if (key := neutral.get(type_key(label.name))) else label
            for label in frame.labels
        ]
        return replace(frame, labels=labels)

    numbers = {name: number for number, name in enumerate(class_names)}

    def of_these_classes(found: Detections) -> Predictions:
        classes = np.array([numbers.get(name, -1) for name in found.names], int)
        return Predictions(*(field[classes >= 0] for field in (found.boxes, found.scores, classes)))

    images, predictions = list(map(with_neutral_ignored, frames)), list(map(of_these_classes, detections))
    return score_detections(images, predictions, class_names, min_score, type_key)
