"""Candidate faces between the stages of the cascade, and their geometry. Both ends of a box are in it."""

from dataclasses import dataclass

import numpy as np

from Detection.nms import suppress
from train_models.nets.architectures import FACE_LANDMARKS


@dataclass(frozen=True)
class Candidates:
    """N windows `x1 y1 x2 y2`, and what a net made of each: a score, 4 box offsets and 2n landmark fractions."""

    windows: np.ndarray
    scores: np.ndarray
    offsets: np.ndarray
    shapes: np.ndarray

    @classmethod
    def none(cls, detector: object) -> Candidates:
        """No candidates, with as many landmarks as `detector` gives."""
        landmarks = getattr(getattr(detector, "net", None), "landmarks", FACE_LANDMARKS)
        return cls(np.empty((0, 4)), np.empty(0), np.empty((0, 4)), np.empty((0, 2 * landmarks)))

    def __getitem__(self, rows: np.ndarray) -> Candidates:
        return Candidates(self.windows[rows], self.scores[rows], self.offsets[rows], self.shapes[rows])

    def suppressed(self, threshold: float) -> Candidates:
        """Those left by non-maximum suppression of the windows, best first."""
        return self[suppress(self.windows, self.scores, threshold)]

    def boxes_before(self) -> np.ndarray:
        """The windows and their scores, N×5."""
        return np.column_stack([self.windows, self.scores])

    def boxes(self) -> np.ndarray:
        """The boxes after regression and their scores, N×5."""
        return np.column_stack([self.windows + np.tile(sizes(self.windows), 2) * self.offsets, self.scores])

    def landmarks(self) -> np.ndarray:
        """The x y pairs in the image's pixels, N×2n."""
        count = self.shapes.shape[1] // 2
        return np.tile(self.windows[:, :2], count) + np.tile(sizes(self.windows), count) * self.shapes - 1


def sizes(boxes: np.ndarray) -> np.ndarray:
    """The N×2 widths and heights."""
    return boxes[:, 2:4] - boxes[:, :2] + 1


def convert_to_square(bbox: np.ndarray) -> np.ndarray:
    """Grow each of N boxes about its centre to a square. Columns after the fourth are kept."""
    squares = np.array(bbox, np.float64)
    size = sizes(squares)
    side = size.max(axis=1, keepdims=True)
    squares[:, :2] = squares[:, :2] + size * 0.5 - side * 0.5
    squares[:, 2:4] = squares[:, :2] + side - 1
    return squares
