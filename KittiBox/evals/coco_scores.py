"""COCO's scores for KittiBox's detections. TensorFlow is not needed."""

from collections.abc import Sequence
from dataclasses import replace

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
    """Names match in any case. As in KITTI, a van counts neither for nor against cars, unless vans are a class too."""
    keys = set(map(type_key, class_names))
    neutral = {other: key for key, other in NEUTRAL_TYPES.items() if key in keys and other not in keys}

    def with_neutral_ignored(frame: AnnotatedImage) -> AnnotatedImage:
        labels = [
            replace(label, name=key, ignored=True) if (key := neutral.get(type_key(label.name))) else label
            for label in frame.labels
        ]
        return replace(frame, labels=labels)

    predictions = [Predictions(found.boxes, found.scores, found.classes - 1) for found in detections]
    return score_detections(
        list(map(with_neutral_ignored, frames)), predictions, class_names, min_score, type_key
    )
