"""Greedy non-maximum suppression, with the results of MTCNN-Tensorflow's Detection/nms.py.

The usual loop compares each kept box with all the others. This one lists the few pairs that overlap too
much, by a sweep along x, and then settles whole rounds of boxes at once.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

MODES = ("Union", "Minimum")
PAIRS_AT_ONCE = 1 << 18


def py_nms(dets: ArrayLike, thresh: float, mode: str = "Union") -> list[int]:
    """Return the indices of the boxes to keep, best first. Of equal scores the earlier row wins.

    Args:
        dets: N×5 rows of `x1 y1 x2 y2 score`, both ends included. Further columns are ignored.
        thresh: A box is dropped if it overlaps a better, kept one by more than this.
        mode: The intersection is divided by the "Union" or by the "Minimum" of the two areas.
    """
    if mode not in MODES:
        raise ValueError(f"mode must be one of {MODES}, not {mode!r}")
    rows = np.asarray(dets, np.float64)
    return suppress(rows[:, :4], rows[:, 4], thresh, mode).tolist() if rows.size else []


def suppress(boxes: np.ndarray, scores: np.ndarray, threshold: float, mode: str = "Union") -> np.ndarray:
    """`py_nms` for N×4 float64 boxes and N scores, giving an array."""
    order = np.argsort(-scores, kind="stable")
    better, worse = _conflicts(boxes[order], threshold, mode)
    alive = np.ones(len(order), bool)
    while len(better):
        threatened = np.zeros(len(order), bool)
        threatened[worse] = True
        # A box that no living box threatens is kept for good, so whatever it threatens is dropped.
        alive[worse[~threatened[better]]] = False
        unsettled = alive[better] & alive[worse]
        better, worse = better[unsettled], worse[unsettled]
    return order[alive]


def _conflicts(boxes: np.ndarray, threshold: float, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows that overlap by more than the threshold: the lower indices, and the higher."""
    by_left = np.argsort(boxes[:, 0])
    left, top, right, bottom = np.ascontiguousarray(boxes[by_left].T)
    width, height = right - left + 1, bottom - top + 1
    area = width * height
    # An IoU above t needs more than t of either box's width in common.
    reach = right + 1 - (threshold * width if mode == "Union" else 0)
    found = [np.empty((2, 0), np.intp)]
    for a, b in _index_pairs(np.searchsorted(left, reach, side="right")):
        shared_height = np.minimum(bottom[a], bottom[b]) - np.maximum(top[a], top[b]) + 1
        near = np.flatnonzero(shared_height > 0)
        a, b = a[near], b[near]
        shared = np.maximum(np.minimum(right[a], right[b]) - left[b] + 1, 0) * shared_height[near]
        whole = area[a] + area[b] - shared if mode == "Union" else np.minimum(area[a], area[b])
        overlap = np.divide(shared, whole, out=np.zeros_like(shared), where=shared > 0)
        too_close = overlap > threshold
        found.append(by_left[np.stack([a[too_close], b[too_close]])])
    first, second = np.concatenate(found, axis=1)
    return np.minimum(first, second), np.maximum(first, second)


def _index_pairs(stops: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every (a, b) with a < b < stops[a], in portions of bounded size."""
    rows = np.arange(len(stops))
    counts = np.maximum(stops - rows - 1, 0)
    cuts = np.flatnonzero(np.diff(np.cumsum(counts) // PAIRS_AT_ONCE)) + 1
    for portion in np.split(rows, cuts):
        lengths = counts[portion]
        a = np.repeat(portion, lengths)
        yield a, np.arange(len(a)) + np.repeat(portion + 1 - (np.cumsum(lengths) - lengths), lengths)
