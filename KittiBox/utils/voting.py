"""From one box in every cell to one for every object, to a fraction of a pixel. The original has no such file."""

import numpy as np

from tensorvision.support.boxes import paired_iou

LEAST_SCORE = 0.05
VOTING_IOU = 0.6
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
    left = left[np.argsort(-scores[left], kind="stable")]
    winners: list[int] = []
    corners = []
    while len(left) and scores[left[0]] >= min_score:
        overlap = paired_iou(boxes[left[0]], boxes[left]) * (classes[left] == classes[left[0]])
        removed = overlap > tau
        voting = removed & (overlap > VOTING_IOU)
        removed[0] = voting[0] = True
        weights = scores[left[voting]].astype(float) ** 2
        winners.append(left[0])
        corners.append(weights @ boxes[left[voting]] / weights.sum())
        left = left[~removed]
    return np.array(winners, int), np.reshape(corners, (-1, 4))
