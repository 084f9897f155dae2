"""Greedy non-maximum suppression, with the results of MTCNN-Tensorflow's Detection/nms.py.

The usual loop compares each kept box with all the others. This one lists the few pairs that overlap too
much, by a sweep along x in each horizontal band, and then settles whole rounds of boxes at once.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

MODES = ("Union", "Minimum")
PAIRS_AT_ONCE = 1 << 16
BAND_REACHES = 3  # A band's height, in mean reaches of a box.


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
    edges = np.ascontiguousarray(boxes.T)
    sides = edges[2:] - edges[:2] + 1
    # An IoU above t needs more than t of either box's width in common, and of its height.
    reach = edges[2:] + 1 - (threshold * sides if mode == "Union" else 0)
    rows, stops = _sweep_by_bands(edges[:2], reach)
    (left, top, right, bottom), area = edges.take(rows, axis=1), (sides[0] * sides[1])[rows]
    found = []
    for a, b in _index_pairs(stops):
        shared_height = np.minimum(bottom[a], bottom[b]) - np.maximum(top[a], top[b]) + 1
        (near,) = (shared_height > 0).nonzero()
        a, b = a[near], b[near]
        shared = np.maximum(np.minimum(right[a], right[b]) - left[b] + 1, 0) * shared_height[near]
        whole = area[a] + area[b] - shared if mode == "Union" else np.minimum(area[a], area[b])
        (too_close,) = (shared / np.where(shared > 0, whole, 1) > threshold).nonzero()
        found.append((rows[a[too_close]], rows[b[too_close]]))
    first, second = np.concatenate(found, axis=1)
    return np.minimum(first, second), np.maximum(first, second)


def _sweep_by_bands(corners: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each horizontal band from left to right, and for each entry where those in its reach stop.

    `corners` and `reach` are 2×N. A row is entered in every band that it reaches.
    Places are ranks, so that nothing is rounded.
    """
    count = corners.shape[1]
    by_left = np.argsort(corners[0])
    x_stops = np.searchsorted(corners[0][by_left], reach[0][by_left], side="right")
    if (x_stops - np.arange(count)).sum() <= PAIRS_AT_ONCE:
        return by_left, x_stops  # So few pairs are tried sooner than they are put in bands.
    by_top = np.argsort(corners[1])
    y_starts, y_stops = np.empty((2, count), np.intp)
    y_starts[by_top] = np.arange(count)
    y_stops[by_top] = np.searchsorted(corners[1][by_top], reach[1][by_top], side="right")
    y_starts, y_stops = y_starts[by_left], np.maximum(y_stops, y_starts + 1)[by_left]
    band_size = BAND_REACHES * (y_stops - y_starts).sum() // count + 1
    ranks, bands = _ranges(y_starts // band_size, (y_stops - 1) // band_size + 1)
    places = np.sort(bands * count + ranks)
    ranks = places % count
    return by_left[ranks], np.searchsorted(places, places - ranks + x_stops[ranks])


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with starts[i] <= j < stops[i]."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) + np.repeat(stops - np.cumsum(lengths), lengths)


def _index_pairs(stops: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every (a, b) with a < b < stops[a], in portions of bounded size."""
    starts = np.arange(1, len(stops) + 1)
    stops = np.maximum(stops, starts)
    totals = (stops - starts).cumsum()
    cuts = totals.searchsorted(np.arange(PAIRS_AT_ONCE, totals.max(initial=0), PAIRS_AT_ONCE)).tolist()
    for first, end in itertools.pairwise([0, *cuts, len(stops)]):
        a, b = _ranges(starts[first:end], stops[first:end])
        yield a + first, b
