"""Overlaps between boxes, which are rows that begin `x1 y1 x2 y2`.

With `inclusive`, both ends are pixels of the box and a width is `x2 - x1 + 1`, as in MTCNN.
Without it the axis is continuous, as in KITTI.
"""

import numpy as np

_PAIRS_AT_ONCE = 2**16


def area(boxes: np.ndarray, inclusive: bool = False) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0] + inclusive) * (boxes[..., 3] - boxes[..., 1] + inclusive)


def _paired_intersection(first: np.ndarray, second: np.ndarray, inclusive: bool) -> np.ndarray:
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0]) + inclusive
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1]) + inclusive
    return np.maximum(width, 0) * np.maximum(height, 0)


def intersection(first: np.ndarray, second: np.ndarray, inclusive: bool = False) -> np.ndarray:
    """The N×M areas that each of N boxes shares with each of M."""
    return _paired_intersection(first[:, None], second, inclusive)


def mostly_inside(boxes: np.ndarray, regions: np.ndarray, inclusive: bool = False) -> np.ndarray:
    """Which of N boxes have half their area or more in any one of M regions."""
    shared = intersection(boxes, regions, inclusive).max(axis=1, initial=0)
    return (shared > 0) & (2 * shared >= area(boxes, inclusive))


def paired_iou(first: np.ndarray, second: np.ndarray, inclusive: bool = False) -> np.ndarray:
    """The intersection over union of each box with its partner, by broadcasting; 0 where they share nothing."""
    shared = _paired_intersection(first, second, inclusive)
    union = area(first, inclusive) + area(second, inclusive) - shared
    return shared / np.where(shared > 0, union, 1)


def iou(first: np.ndarray, second: np.ndarray, inclusive: bool = False) -> np.ndarray:
    """The N×M intersections over unions of N boxes with M."""
    return paired_iou(first[:, None], second, inclusive)


def best_iou(first: np.ndarray, second: np.ndarray, inclusive: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """For each of N boxes, its highest IoU with any of M (0 if M is) and with which, without an N×M table."""
    best, which = np.zeros(len(first)), np.zeros(len(first), int)
    rows = _PAIRS_AT_ONCE // max(len(second), 1) + 1
    for start in range(0, len(first) if len(second) else 0, rows):
        overlaps = iou(first[start : start + rows], second, inclusive)
        best[start : start + rows], which[start : start + rows] = (
            overlaps.max(axis=1),
            overlaps.argmax(axis=1),
        )
    return best, which
