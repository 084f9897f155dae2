"""Box helpers, as in MTCNN-Tensorflow's `prepare_data/utils.py`. Both ends of a box are in it."""

import numpy as np

from Detection.cascade.candidates import convert_to_square
from tensorvision.support.boxes import iou

__all__ = ["IoU", "convert_to_square"]


def IoU(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The intersection over union of one box `x1 y1 x2 y2 ...` with each of N."""
    if not len(boxes):
        return np.empty(0)
    return iou(np.asarray(box, float)[None], np.asarray(boxes, float), inclusive=True)[0]
