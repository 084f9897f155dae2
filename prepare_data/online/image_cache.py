"""A set's images and boxes as online sampling needs them: stretched, of a bounded size, and decoded once a turn."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from Detection.cascade.stretch import stretched_size
from prepare_data.samples import boxes_of
from tensorvision.annotations.labels import AnnotatedImage
from tensorvision.images import read_bgr

MOST_PIXELS = 2_000_000  # Of one image.
_CHUNKS_PER_TURN = 16  # Decoding an image costs little beside training on so many chunks of samples.


class ImageCache:
    """Holds the whole set if it has at most `most_bytes` of pixels, and else half as many.

    Boxes and points are in the pixels that `pixels` gives.

    Attributes:
        sizes: Each image's width and height.
        all_boxes: For each image, the N×4 boxes that no negative may overlap.
        ignored: Those of them that are no example. They may be whole crowds, so no negative may lie in one either.
        owners, boxes, points: For each example, its image, its box, and its K×2 landmarks if the set has them.
        capacity: How many images it holds at once.
    """

    def __init__(self, images: Sequence[AnnotatedImage], stretch: float, most_bytes: float) -> None:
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
        share = most_bytes / max(3 * self.sizes.prod(axis=1).sum(), 1)
        # Images that come and go fragment the memory, so then fewer are held.
        self.capacity = len(images) if share >= 1 else max(int(len(images) * share / 2), 1)
        # Each image's place in the order of turns. It is random, since sets are often sorted by scene.
        self._places = np.random.default_rng(0).permutation(len(images))
        self._held: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.images)

    def in_turn(self, steps: range, total_steps: int, steps_per_chunk: int) -> np.ndarray:
        """A mask of the images that these steps of a run draw from.

        If the set does not fit, a window of the cache's capacity slides over it, at least once in the run.
        """
        if self.capacity >= len(self):
            return np.ones(len(self), bool)
        per_chunk = max(self.capacity / _CHUNKS_PER_TURN, len(self) * steps_per_chunk / total_steps)
        first, last = (per_chunk * step / steps_per_chunk for step in (steps.start, steps.stop))
        window = np.arange(int(first), last + max(self.capacity - per_chunk, 0))
        return np.isin(self._places, window.astype(int) % len(self))

    def keep_only(self, wanted: np.ndarray) -> None:
        """Make room by dropping the images outside a mask."""
        self._held = {number: pixels for number, pixels in self._held.items() if wanted[number]}

    def pixels(self, number: int) -> np.ndarray:
        if (pixels := self._held.get(number)) is None:
            pixels = self._read(number)
            if len(self._held) < self.capacity:
                self._held[number] = pixels
        return pixels

    def _read(self, number: int) -> np.ndarray:
        pixels, size = read_bgr(self.images[number].path), tuple(self.sizes[number].tolist())
        return (
            pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        )


def _bounded(size: tuple[int, int]) -> tuple[int, int]:
    # cv2.remap takes no side over 32,767.
    scale = min(1, math.sqrt(MOST_PIXELS / (size[0] * size[1])), 32_000 / max(size))
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
