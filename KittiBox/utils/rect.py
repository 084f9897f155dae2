"""A box by its centre, as in ``utils/rect.py`` of MarvinTeichmann/KittiBox (MIT licence)."""

from dataclasses import dataclass

import numpy as np

from tensorvision.support.boxes import paired_iou


@dataclass
class Rect:
    cx: float
    cy: float
    width: float
    height: float
    confidence: float

    def iou(self, other: Rect) -> float:
        """The intersection over union with another box."""
        return float(paired_iou(self._corners(), other._corners()))

    def _corners(self) -> np.ndarray:
        centre, half = np.array([self.cx, self.cy]), np.array([self.width, self.height]) / 2
        return np.concatenate([centre - half, centre + half])
