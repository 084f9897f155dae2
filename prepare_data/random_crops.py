"""PNet's samples: random squares on and off the faces, following MTCNN-Tensorflow's `gen_12net_data.py`."""

import numpy as np

from Detection.cascade.candidates import sizes
from prepare_data.samples import (
    BACKGROUND,
    BACKGROUND_IOU,
    PART_IOU,
    boxes_of,
    cut_samples,
    label_by_overlap,
    squares_near,
)
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.support.boxes import best_iou, paired_iou

SIDE = 12
LEAST_FACE = 20
_LEAST_SHORTER_SIDE = 5
_BACKGROUNDS = 50
_BACKGROUND_ROUNDS = 20
_TRIES_BESIDE_FACE = 5
_TRIES_ON_FACE = 20


def _background_sides(image_size: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(SIDE, max(image_size.min() // 2, SIDE + 1), (count, 1))


def _clear_of(boxes: np.ndarray, squares: np.ndarray, image_size: np.ndarray) -> np.ndarray:
    squares = squares[(squares[:, 2:] <= image_size).all(axis=1)]
    return squares[best_iou(squares, boxes, inclusive=True)[0] < BACKGROUND_IOU]


def _backgrounds_anywhere(boxes: np.ndarray, image_size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    found = np.empty((0, 4), int)
    # The rounds are limited because in some images no square qualifies.
    for _ in range(_BACKGROUND_ROUNDS):
        side = _background_sides(image_size, 2 * _BACKGROUNDS, rng)
        corner = rng.integers(0, np.maximum(image_size - side, 1))
        found = np.concatenate([found, _clear_of(boxes, np.hstack([corner, corner + side]), image_size)])
        if len(found) >= _BACKGROUNDS:
            break
    return found[:_BACKGROUNDS]


def _backgrounds_beside(
    faces: np.ndarray, boxes: np.ndarray, image_size: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    faces = np.repeat(faces, _TRIES_BESIDE_FACE, axis=0)
    side = _background_sides(image_size, len(faces), rng)
    origin = faces[:, :2].astype(int)
    corner = origin + rng.integers(np.maximum(-side, -origin), sizes(faces).astype(int))
    return _clear_of(boxes, np.hstack([corner, corner + side]), image_size)


def random_backgrounds(
    pixels: np.ndarray, image: AnnotatedImage, rng: np.random.Generator, side: int
) -> np.ndarray:
    """Only the background samples of one BGR image, at any net's size."""
    squares = _backgrounds_anywhere(boxes_of(image)[0], np.array(pixels.shape[1::-1]), rng)
    return cut_samples(pixels, squares - [0, 0, 1, 1], side, BACKGROUND)


def large_enough(boxes: np.ndarray, least_side: int) -> np.ndarray:
    """Which boxes give samples: those that start inside the image, are not too thin, and reach `least_side`."""
    size = sizes(boxes)
    return (size.max(1) >= least_side) & (size.min(1) >= _LEAST_SHORTER_SIDE) & (boxes[:, :2] >= 0).all(1)


def random_samples(pixels: np.ndarray, image: AnnotatedImage, rng: np.random.Generator) -> np.ndarray:
    """The background, face and part samples of one BGR image."""
    image_size = np.array(pixels.shape[1::-1])
    boxes, is_example = boxes_of(image)
    faces = boxes[is_example & large_enough(boxes, LEAST_FACE)]
    backgrounds = np.concatenate(
        [_backgrounds_anywhere(boxes, image_size, rng), _backgrounds_beside(faces, boxes, image_size, rng)]
    )

    squares = squares_near(faces, _TRIES_ON_FACE, rng).reshape(-1, 4)
    faces = np.repeat(faces, _TRIES_ON_FACE, axis=0)
    overlap = paired_iou(squares, faces, inclusive=True)
    kept = (overlap >= PART_IOU) & (squares[:, 2:] <= image_size).all(axis=1)
    squares, faces = squares[kept], faces[kept]

    # As in the original, a square is scored with its far edge, and cut without it.
    windows = np.concatenate([squares, backgrounds]) - [0, 0, 1, 1]
    samples = cut_samples(pixels, windows, SIDE, BACKGROUND)
    samples["label"][: len(squares)] = label_by_overlap(overlap[kept])
    samples["roi"][: len(squares)] = (faces - squares) / (squares[:, 2:3] - squares[:, :1])
    return samples
