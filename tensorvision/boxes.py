"""Overlaps between boxes, which are rows that begin `x1 y1 x2 y2`.

With `inclusive`, both ends are pixels of the box and a width is `x2 - x1 + 1`, as in MTCNN.
Without it the axis is continuous, as in KITTI.
"""

import numpy as np


def area(boxes: np.ndarray, inclusive: bool = False) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0] + inclusive) * (boxes[..., 3] - boxes[..., 1] + inclusive)


def intersection(first: np.ndarray, second: np.ndarray, inclusive: bool = False) -> np.ndarray:
    """The N×M areas that each of N boxes shares with each of M."""
    first = first[:, None]
    width = np.minimum(first[..., 2], second[:, 2]) - np.maximum(first[..., 0], second[:, 0]) + inclusive
    height = np.minimum(first[..., 3], second[:, 3]) - np.maximum(first[..., 1], second[:, 1]) + inclusive
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: np.ndarray, second: np.ndarray, inclusive: bool = False) -> np.ndarray:
    """The N×M intersections over unions; 0 where two boxes share nothing."""
    shared = intersection(first, second, inclusive)
    union = area(first, inclusive)[:, None] + area(second, inclusive) - shared
    return shared / np.where(shared > 0, union, 1)
