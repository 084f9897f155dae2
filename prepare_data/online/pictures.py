"""A set's images as fresh samples are cut from them: decoded once, stretched, and of a bounded size."""

import functools
import math
from collections.abc import Sequence

import cv2
import numpy as np

from Detection.cascade.stretch import stretched_size
from prepare_data.samples import boxes_of
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.images import read_bgr

MOST_PIXELS = 2_000_000  # Of one image.
CACHED_BYTES = 2 * 10**9


class Pictures:
    """Boxes and points are in the pixels that `pixels` gives.

    Attributes:
        sizes: Each image's width and height.
        all_boxes: For each image, the N×4 boxes that no background may overlap.
        ignored: Those of them that are no example. They may be whole crowds, so no background may lie in one either.
        owners, boxes, points: For each example, its image, its box, and its K×2 landmarks if the set has them.
        groups: Each image's group. The images of a group fit in memory together.
    """

    def __init__(self, images: Sequence[AnnotatedImage], stretch: float = 1.0) -> None:
        self.images = images
        source_sizes = [image.size or (1, 1) for image in images]
        self.sizes = np.array([_bounded(stretched_size(size, stretch)) for size in source_sizes]).reshape(
            -1, 2
        )
        scales = self.sizes / np.reshape(source_sizes, (-1, 2))
        labelled = [(boxes_of(image), np.tile(scale, 2)) for image, scale in zip(images, scales, strict=True)]
        self.all_boxes = [boxes * scale for (boxes, _), scale in labelled]
        self.ignored = [boxes[~is_example] * scale for (boxes, is_example), scale in labelled]
        examples = [
            (n, label) for n, image in enumerate(images) for label in image.labels if not label.ignored
        ]
        self.owners = np.array([number for number, _ in examples], int)
        self.boxes = np.reshape([label.box for _, label in examples], (-1, 4)) * np.tile(
            scales[self.owners], 2
        )
        self.points = None
        if examples and all(label.landmarks for _, label in examples):
            points = np.reshape([label.landmarks or () for _, label in examples], (len(examples), -1, 2))
            self.points = points * scales[self.owners, None]
        self.group_count = max(math.ceil(3 * self.sizes.prod(axis=1).sum() / CACHED_BYTES), 1)
        self.groups = np.arange(len(images)) % self.group_count
        self.pixels = functools.lru_cache(math.ceil(len(images) / self.group_count))(self._read)

    def __len__(self) -> int:
        return len(self.images)

    def _read(self, number: int) -> np.ndarray:
        pixels, size = read_bgr(self.images[number].path), tuple(self.sizes[number].tolist())
        return (
            pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        )


def _bounded(size: tuple[int, int]) -> tuple[int, int]:
    # cv2.remap takes no side over 32,767.
    scale = min(1, math.sqrt(MOST_PIXELS / (size[0] * size[1])), 32_000 / max(size))
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
