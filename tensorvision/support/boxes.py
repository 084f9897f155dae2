"""Overlaps between boxes, which are rows that begin `x1 y1 x2 y2`.

With `inclusive`, both ends are pixels of the box and a width is `x2 - x1 + 1`, as in MTCNN.
Without it the axis is continuous, as in KITTI.
"""

import numpy as np


def area(boxes: np.ndarray, inclusive: bool = False) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0] + inclusive) * (boxes[..., 3] - boxes[..., 1] + inclusive)


def _paired_intersection(first: np.ndarray, second: np.ndarray, inclusive: bool) -> np.ndarray:
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0]) + inclusive
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1]) + inclusive
    return np.maximum(width, 0) * np.maximum(height, 0)


def intersection(first: np.ndarray, second: np.ndarray, inclusive: bool = False) -> np.ndarray:
    """The N×M areas that each of N boxes shares with each of M."""
    return _paired_intersection(first[:, None], second, inclusive)


def paired_iou(first: np.ndarray, second: np.ndarray, inclusive: bool = False) -> np.ndarray:
    """The intersection over union of each box with its partner, by broadcasting; 0 where they share nothing."""
    shared = _paired_intersection(first, second, inclusive)
    union = area(first, inclusive) + area(second, inclusive) - shared
    return shared / np.where(shared > 0, union, 1)


def iou(first: np.ndarray, second: np.ndarray, inclusive: bool = False) -> np.ndarray:
    """The N×M intersections over unions of N boxes with M."""
    return paired_iou(first[:, None], second, inclusive)
