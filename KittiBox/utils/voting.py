"""From one box in every cell to one for every object, to a fraction of a pixel. The original has no such file."""

import cv2
import numpy as np

from tensorvision.support.boxes import iou

LEAST_SCORE = 0.05
VOTING_IOU = 0.6
WINNERS_AT_ONCE = 32  # which bounds the table of overlaps
DESCRIPTION = {
    "method": "voting",
    "least_score": LEAST_SCORE,
    "voting_iou": VOTING_IOU,
    "steps": (
        "Give each cell its best class but the background, and clip its box to the input. "
        "Take those above least_score. Until none is left: the best one left is an "
        "object, and removes those of its class with an IoU above stitching_iou; its box is the mean of its own "
        "and of the removed ones with an IoU above voting_iou, weighted by the squares of their scores"
    ),
}


def vote(
    boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, tau: float, min_score: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the boxes that no better one of their class overlaps by more than ``tau``, best first.

    Also returns their new corners: the mean of the boxes that each has removed and that agree with it closely,
    weighted by the squares of their scores (after Gidaris and Komodakis, 2015). Boxes below ``min_score`` only vote.
    """
    left = np.flatnonzero(scores > LEAST_SCORE)
    sized = np.hstack([boxes[left, :2], boxes[left, 2:] - boxes[left, :2]])
    kept = cv2.dnn.NMSBoxesBatched(sized.tolist(), scores[left].tolist(), classes[left].tolist(), 0, tau)
    winners = left[list(kept)]
    winners = winners[scores[winners] >= min_score]
    corners = np.empty((len(winners), 4))
    for start in range(0, len(winners), WINNERS_AT_ONCE):
        some = winners[start : start + WINNERS_AT_ONCE]
        overlap = iou(boxes[some], boxes[left]) * (classes[some, None] == classes[left])
        removed = overlap > tau
        voting = removed & (removed.cumsum(axis=0) == 1) & (overlap > VOTING_IOU) | (some[:, None] == left)
        weights = voting * scores[left].astype(float) ** 2
        # Not a matrix product, which would start threads beside the net's.
        corners[start : start + len(some)] = (
            np.einsum("wb,bk->wk", weights, boxes[left]) / weights.sum(1)[:, None]
        )
        # OpenCV compares in float32, so it may have kept a box that counts as removed here.
        left = left[~removed.any(axis=0) | np.isin(left, winners[start + len(some) :])]
    return winners, corners
