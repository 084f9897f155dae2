"""Stretching images so that objects which are far from square, such as number plates, fill the nets' square windows."""

import math
from dataclasses import replace

import cv2
import numpy as np

from tensorvision.annotations.labels import AnnotatedImage

# The median width over height at which a set is left as it is. Faces have about 0.8.
_SQUARE_ENOUGH = (0.7, 1.4)


def stretch_for(boxes: np.ndarray) -> float:
    """How many times as wide, for their height, images must become for the median of N×4 boxes to be square."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    shape = float(np.median(sizes[:, 0] / sizes[:, 1])) if len(boxes) else 1.0
    return 1.0 if _SQUARE_ENOUGH[0] <= shape <= _SQUARE_ENOUGH[1] else round(1 / shape, 2)


def stretched_size(size: tuple[int, int], stretch: float) -> tuple[int, int]:
    """The width and height after stretching, which keeps the area."""
    return max(round(size[0] * math.sqrt(stretch)), 1), max(round(size[1] / math.sqrt(stretch)), 1)


def stretched(image: np.ndarray, stretch: float) -> np.ndarray:
    if stretch == 1:
        return image
    return cv2.resize(
        image, stretched_size((image.shape[1], image.shape[0]), stretch), interpolation=cv2.INTER_AREA
    )


def stretched_labels(image: AnnotatedImage, stretch: float) -> AnnotatedImage:
    """An image's boxes, landmarks and size as they are after stretching."""
    if stretch == 1 or image.size is None:
        return image
    size = stretched_size(image.size, stretch)

    def scaled(coordinates: tuple[float, ...]) -> tuple[float, ...]:
        return tuple((np.reshape(coordinates, (-1, 2)) * size / image.size).ravel().tolist())

    labels = [
        label._replace(box=scaled(label.box), landmarks=label.landmarks and scaled(label.landmarks))
        for label in image.labels
    ]
    return replace(image, labels=labels, size=size)
