"""Stitching: from one box in every cell to one box for every object.

Follows ``utils/stitch_rects.cpp`` of MarvinTeichmann/KittiBox (MIT licence). Its truncations and float32
comparisons are kept, since they define the detector's scores.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from KittiBox.inputs.grid import cell_centres
from KittiBox.utils import voting
from tensorvision.hypes import Hypes

# A pass visits the candidates above its first bound, and lets those up to its second replace a rival.
PASSES = np.array(
    [
        (0.8, 1.0),
        (0.7, 0.9),
        (0.6, 0.8),
        (0.5, 0.7),
        (0.4, 0.6),
        (0.3, 0.5),
        (0.2, 0.4),
        (0.1, 0.3),
        (0.05, 0.2),
        (0.02, 0.1),
        (0.005, 0.4),
        (0.001, 0.01),
    ],
    np.float32,
)
REPLACING_IOU = np.float32(0.7)
ROWS_AT_ONCE = 128  # of the table of pairs, which bounds its memory on large grids


class Detections(NamedTuple):
    """The objects of one image. With none, the arrays have no rows."""

    boxes: np.ndarray  # n x 4: x1 y1 x2 y2
    scores: np.ndarray  # n
    classes: np.ndarray  # n class numbers, from 1
    confidences: np.ndarray  # n: a box's own probability; its score may be that of a box that it replaced
    class_names: Sequence[str] = ()  # of the classes 1, 2 and so on; the detector adds them

    @property
    def names(self) -> list[str]:
        """The name of each box's class."""
        return [self.class_names[number - 1] for number in self.classes]

    def select(self, which: np.ndarray) -> Detections:
        """Those picked by a mask or by indices."""
        boxes, scores, classes, confidences = (field[which] for field in self[:4])
        return Detections(boxes, scores, classes, confidences, self.class_names)


def candidates(
    hypes: Hypes, probabilities: np.ndarray, boxes: np.ndarray, whole_sides: bool, above: float | None = None
) -> Detections:
    """Every cell's box in the net's pixels, in row-major order. Only the original's stitching truncates them.

    Args:
        probabilities: One image's ``pred_confidences``, cells x 1 x classes.
        boxes: Its boxes, cells x 1 x 4: dx, dy, w, h.
        whole_sides: Truncate the sides as well as the centres.
        above: Leave out the cells whose score is not above this.
    """
    cells = np.arange(hypes["grid_height"] * hypes["grid_width"])
    foreground = np.asarray(probabilities, np.float32).reshape(len(cells), -1)[:, 1:]
    boxes = np.reshape(boxes, (len(cells), 4))
    if above is not None:
        cells = np.unique(np.nonzero(foreground > above)[0])
    centres = cell_centres(hypes).reshape(-1, 2)[cells]
    foreground, boxes = foreground[cells], boxes[cells].astype(np.float64)
    centres = centres + (boxes[:, :2] if _votes(hypes) else np.trunc(boxes[:, :2]))
    sides = np.trunc(boxes[:, 2:]) if whole_sides else boxes[:, 2:]
    corners = np.hstack([centres - sides / 2, centres + sides / 2])
    confidences = foreground.max(axis=1)
    return Detections(corners, confidences, foreground.argmax(axis=1) + 1, confidences)


def stitch(
    hypes: Hypes, probabilities: np.ndarray, boxes: np.ndarray, tau: float, min_score: float = 0.0
) -> Detections:
    """The objects in one image's grid (see ``candidates``); boxes with an IoU above ``tau`` are one object."""
    if not _votes(hypes):
        found = _stitch_as_original(hypes, probabilities, boxes, tau)
        return found.select(found.scores >= min_score)
    cells = candidates(hypes, probabilities, boxes, whole_sides=False, above=voting.LEAST_SCORE)
    inside = np.clip(cells.boxes, 0, [hypes["image_width"], hypes["image_height"]] * 2)
    winners, corners = voting.vote(inside, cells.scores, cells.classes, tau, min_score)
    return cells.select(winners)._replace(boxes=corners)


def describe_stitching(hypes: Hypes) -> dict[str, Any]:
    """What a program in another language needs, besides ``tau``, to do the work of ``stitch``."""
    return voting.DESCRIPTION if _votes(hypes) else {"method": "original"}


def _votes(hypes: Hypes) -> bool:
    return hypes.get("stitching") == "voting"


def _stitch_as_original(hypes: Hypes, probabilities: np.ndarray, boxes: np.ndarray, tau: float) -> Detections:
    cells = candidates(hypes, probabilities, boxes, whole_sides=True)
    has_area = (cells.boxes[:, 2:] > cells.boxes[:, :2]).all(axis=1) & np.isfinite(cells.boxes).all(axis=1)
    cells = cells.select(has_area & (cells.confidences > PASSES[-1, 0]))
    meetings = _Meetings(cells.boxes, tau)
    confidences = cells.confidences.tolist()

    accepted: dict[int, tuple[int, float]] = {}  # candidate and score, by a ticket that gives their order
    rivals: list[dict[int, tuple[int, int, bool]]] = [{} for _ in confidences]  # the accepted that each meets
    ticket = 0
    for low, high in PASSES.tolist():
        for candidate in np.flatnonzero(cells.confidences > low).tolist():
            score = confidence = confidences[candidate]
            if rivals[candidate]:
                if confidence > high:
                    continue
                _, rival_ticket, replaceable = min(rivals[candidate].values())
                rival = accepted[rival_ticket][0]
                score = confidences[rival]
                if not replaceable or confidence <= score:
                    continue
                del accepted[rival_ticket]
                for other, _, _ in meetings.of(rival):
                    del rivals[other][rival_ticket]
            ticket += 1
            accepted[ticket] = (candidate, score)
            for other, distance, replaceable in meetings.of(candidate):
                rivals[other][ticket] = (distance, ticket, replaceable)

    chosen = cells.select(np.array([candidate for candidate, _ in accepted.values()], int))
    return chosen._replace(scores=np.array([score for _, score in accepted.values()], np.float32))


class _Meetings:
    """Which boxes meet, worked out for all pairs at once."""

    def __init__(self, boxes: np.ndarray, tau: float) -> None:
        left, top, right, bottom = np.ascontiguousarray(np.trunc(boxes).T)
        x, y = np.ascontiguousarray((boxes[:, :2] + boxes[:, 2:]).T / 2)
        width, height = np.ascontiguousarray((boxes[:, 2:] - boxes[:, :2]).T)
        area = width * height
        self._pairs: list[tuple[Any, ...]] = []
        for start in range(0, len(boxes), ROWS_AT_ONCE):
            rows = np.s_[start : start + ROWS_AT_ONCE, None]
            across = np.minimum(right[rows], right) - np.maximum(left[rows], left)
            down = np.minimum(bottom[rows], bottom) - np.maximum(top[rows], top)
            shared = np.maximum(across, 0) * np.maximum(down, 0)
            iou = shared.astype(np.float32) / (area[rows] + area - shared).astype(np.float32)
            # Boxes that share any area also pass the original's tests of the distance between centres.
            row, other = np.nonzero(iou > np.float32(tau))
            distance = sum(np.abs(value[start + row] - value[other]) for value in (x, y, width, height)) // 10
            bounds = np.searchsorted(row, np.arange(ROWS_AT_ONCE + 1)).tolist()
            self._pairs.append((bounds, other, distance, iou[row, other] > REPLACING_IOU))

    def of(self, box: int) -> zip[tuple[int, int, bool]]:
        """For each box that this one meets: its index, their distance, and if one may replace the other."""
        block, row = divmod(box, ROWS_AT_ONCE)
        bounds, *columns = self._pairs[block]
        other, distance, replaceable = (column[bounds[row] : bounds[row + 1]].tolist() for column in columns)
        return zip(other, distance, replaceable, strict=True)
