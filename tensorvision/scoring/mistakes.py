"""What a detector got wrong, in each image and between classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorvision.scoring.coco_metrics import ImageMatches
from tensorvision.support.boxes import iou

MATCHING_IOU = 0.5


class Mistakes(NamedTuple):
    """One image's, as indices into its matches. An object that is taken for another class counts once."""

    misses: np.ndarray
    false_positives: np.ndarray
    confusions: np.ndarray  # N×2: an object, and the detection of another class on it


def mistakes_in(image: ImageMatches) -> Mistakes:
    """Pair missed objects with the false positives that lie on them, the most confident first."""
    missed, false, found = image.misses, image.false_positives, image.found
    confusions = []
    for detection in sorted(np.flatnonzero(false), key=lambda index: -found.scores[index]):
        overlaps = iou(found.boxes[[detection]], image.objects)[0] * missed
        if overlaps.max(initial=0) >= MATCHING_IOU:
            confusions.append((overlaps.argmax(), detection))
            missed[overlaps.argmax()] = false[detection] = False
    return Mistakes(np.flatnonzero(missed), np.flatnonzero(false), np.array(confusions, int).reshape(-1, 2))


def confusion_matrix(images: Sequence[ImageMatches], class_count: int) -> np.ndarray:
    """Counts by the labelled class (rows) and the detected one (columns). The last of each is the background."""
    counts = np.zeros((class_count + 1, class_count + 1), int)
    for image in images:
        labelled, detected = image.object_classes, image.found.classes
        misses, false_positives, confusions = mistakes_in(image)
        np.add.at(counts, (labelled[~image.misses],) * 2, 1)
        np.add.at(counts, (labelled[confusions[:, 0]], detected[confusions[:, 1]]), 1)
        np.add.at(counts[:, -1], labelled[misses], 1)
        np.add.at(counts[-1], detected[false_positives], 1)
    return counts
