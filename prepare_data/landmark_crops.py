"""Landmark samples: shifted, mirrored and turned crops, following MTCNN-Tensorflow's `gen_landmark_aug_*.py`."""

from collections.abc import Sequence

import cv2
import numpy as np

from prepare_data.random_crops import large_enough
from prepare_data.samples import (
    FACE_IOU,
    FACE_MIRROR_ORDER,
    LANDMARK,
    boxes_of,
    cut_samples,
    mirror,
    sample_dtype,
    squares_near,
)
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.support.boxes import paired_iou

LEAST_FACE = 40
_TRIES = 10
_TURNS_IN_DEGREES = np.array([5.0, -5.0])


def _turned_samples(
    pixels: np.ndarray, windows: np.ndarray, points: np.ndarray, degrees: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Samples of the windows after the image is turned about each one's centre, and where the points go."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
    centre = (windows[:, None, :2] + windows[:, None, 2:]) / 2
    # One warp from the crop's pixels back to the image's, instead of turning the whole image.
    back = turn.transpose(0, 2, 1) * (windows[:, None, 2:] - windows[:, None, :2] + 1) / side
    shift = centre[:, 0] - back.sum(axis=2) * (side - 1) / 2
    samples = np.zeros(len(windows), sample_dtype(side, points.shape[1]))
    for crop, matrix in zip(samples["pixels"], np.dstack([back, shift]), strict=True):
        cv2.warpAffine(pixels, matrix, (side, side), crop, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return samples, (points - centre) @ turn.transpose(0, 2, 1) + centre


def landmark_samples(
    pixels: np.ndarray,
    image: AnnotatedImage,
    rng: np.random.Generator,
    side: int,
    order: Sequence[int] | None = FACE_MIRROR_ORDER,
) -> np.ndarray:
    """The samples of one BGR image, whose labels all have landmarks. Without a mirror's `order`, none is mirrored."""
    boxes, is_example = boxes_of(image)
    boxes = boxes.round()
    used = is_example & large_enough(boxes, LEAST_FACE)
    points = np.array([face.landmarks for face in image.labels]).reshape(len(boxes), -1, 2)
    boxes, points, count = boxes[used], points[used], points.shape[1]

    squares = squares_near(boxes, _TRIES, rng)
    inside = (squares[..., 2:] < pixels.shape[1::-1]).all(axis=2)
    kept = inside & (paired_iou(squares, boxes[:, None], inclusive=True) > FACE_IOU)
    squares, square_points = squares[kept], points[np.nonzero(kept)[0]]
    gets_mirror = rng.random(len(squares)) < 0.5
    to_turn, turn = np.nonzero(rng.random((len(squares), len(_TURNS_IN_DEGREES))) < 0.5)

    upright = np.concatenate([boxes, squares])
    turned, turned_points = _turned_samples(
        pixels, squares[to_turn], square_points[to_turn], _TURNS_IN_DEGREES[turn], side
    )
    samples = np.concatenate(
        [cut_samples(pixels, upright, side, LANDMARK, count), turned], dtype=turned.dtype
    )
    windows = np.concatenate([upright, squares[to_turn]])[:, None]
    points = np.concatenate([points, square_points, turned_points])
    samples["label"] = LANDMARK
    samples["landmark"] = ((points - windows[..., :2]) / (windows[..., 2:] - windows[..., :2])).reshape(
        -1, 2 * count
    )

    whole = ((samples["landmark"] > 0) & (samples["landmark"] < 1)).all(axis=1)
    mirrored = np.concatenate([np.zeros(len(boxes), bool), gets_mirror, np.ones(len(turned), bool)])
    mirrored &= order is not None
    samples = samples[np.concatenate([np.flatnonzero(whole), np.flatnonzero(whole & mirrored)])]
    mirror(samples, np.arange(len(samples)) >= whole.sum(), order)
    return samples
