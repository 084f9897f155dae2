"""Training samples: crops with their label and targets, held as NumPy structured arrays."""

import functools
from collections.abc import Sequence

import numpy as np

from Detection.cascade.candidates import sizes
from Detection.cascade.crops import cut_crops
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.errors import UserError
from train_models.nets.architectures import FACE_LANDMARKS, FACE_MIRROR_ORDER

FACE, BACKGROUND, PART, LANDMARK = 1, 0, -1, -2
# The names of the kinds in file names, in the order in which a batch joins them.
KINDS = {"pos": FACE, "part": PART, "neg": BACKGROUND, "landmark": LANDMARK}

BACKGROUND_IOU, PART_IOU, FACE_IOU = 0.3, 0.4, 0.65


def mirror_order(points: int | None, swaps: Sequence[Sequence[int]] | None) -> tuple[int, ...] | None:
    """The landmarks' order after mirroring, from `swaps` of points numbered from 1. None if it is not known."""
    if swaps is None or points is None:
        return FACE_MIRROR_ORDER if points in (None, FACE_LANDMARKS) else None
    named = [point for pair in swaps for point in pair]
    if len(set(named)) < len(named) or not set(named) <= set(range(1, points + 1)):
        raise UserError(f"--mirror must name each point at most once, by a number from 1 to {points}")
    order = list(range(points))
    for one, other in swaps:
        order[one - 1], order[other - 1] = other - 1, one - 1
    return tuple(order)


@functools.cache
def sample_dtype(side: int, points: int = FACE_LANDMARKS) -> np.dtype:
    """BGR pixels, the label, box offsets `dx1 dy1 dx2 dy2`, and landmarks as fractions of the crop."""
    return np.dtype(
        [
            ("pixels", "u1", (side, side, 3)),
            ("label", "<i4"),
            ("roi", "<f4", 4),
            ("landmark", "<f4", 2 * points),
        ]
    )


def cut_samples(
    image: np.ndarray, windows: np.ndarray, side: int, label: np.ndarray | int, points: int = FACE_LANDMARKS
) -> np.ndarray:
    """Samples, as yet without targets, of N windows `x1 y1 x2 y2` with both ends included."""
    samples = np.zeros(len(windows), sample_dtype(side, points))
    cut_crops(image, windows, samples["pixels"])
    samples["label"] = label
    return samples


def boxes_of(image: AnnotatedImage) -> tuple[np.ndarray, np.ndarray]:
    """The image's N×4 boxes, and a mask of those to learn. The others are only kept out of the negatives."""
    boxes = np.array([label.box for label in image.labels], float).reshape(-1, 4)
    return boxes, np.array([not label.ignored for label in image.labels], bool)


def label_by_overlap(overlap: np.ndarray) -> np.ndarray:
    """FACE or PART, for IoUs of at least `PART_IOU`."""
    return np.where(overlap >= FACE_IOU, FACE, PART)


def squares_near(boxes: np.ndarray, tries: int, rng: np.random.Generator) -> np.ndarray:
    """For each of N boxes, `tries` squares of about its size and place: N×tries×4, with `x2 = x1 + side`."""
    size = sizes(boxes)[:, None]
    least = np.maximum(0.8 * size.min(axis=2), 1).astype(int)
    side = rng.integers(least, np.ceil(1.25 * size.max(axis=2)).astype(int), (len(boxes), tries))[..., None]
    reach = np.maximum(0.2 * size, 1).astype(int)
    centre = boxes[:, None, :2] + size / 2 + rng.integers(-reach, reach, (len(boxes), tries, 2))
    corner = np.maximum(centre - side / 2, 0).astype(int)
    return np.concatenate([corner, corner + side], axis=2)


def mirrored_offsets(offsets: np.ndarray) -> np.ndarray:
    return offsets[..., [2, 1, 0, 3]] * np.array([-1, 1, -1, 1], offsets.dtype)


def mirrored_landmarks(landmarks: np.ndarray, order: Sequence[int] = FACE_MIRROR_ORDER) -> np.ndarray:
    mirrored = landmarks[..., [2 * point + axis for point in order for axis in (0, 1)]]
    mirrored[..., ::2] = 1 - mirrored[..., ::2]
    return mirrored


def mirror(samples: np.ndarray, chosen: np.ndarray, order: Sequence[int] | None = FACE_MIRROR_ORDER) -> None:
    """Mirror the samples of the mask `chosen` in place, with the targets that their labels have.

    Without an `order` of the points, landmark samples stay as they are.
    """
    if order is None:
        chosen = chosen & (samples["label"] != LANDMARK)
    samples["pixels"][chosen] = samples["pixels"][chosen][:, :, ::-1]
    with_box = chosen & (np.abs(samples["label"]) == 1)
    samples["roi"][with_box] = mirrored_offsets(samples["roi"][with_box])
    if (with_points := chosen & (samples["label"] == LANDMARK)).any():
        samples["landmark"][with_points] = mirrored_landmarks(samples["landmark"][with_points], order or ())
