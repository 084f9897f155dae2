"""The steps of MTCNN-Tensorflow's `MtcnnDetector` that users' scripts call one by one.

Boxes are rows of `x1 y1 x2 y2 score`, with both ends included. Overriding these does not change `detect`.
"""

from typing import Any

import cv2
import numpy as np

from Detection.cascade.candidates import convert_to_square, sizes
from train_models.nets.architectures import ARCHITECTURES, PIXEL_MEAN, PIXEL_SCALE


class OldMethods:
    """A base class of `MtcnnDetector`."""

    def detect_single_image(self: Any, im: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """`detect`'s boxes and landmarks, each in a list of one."""
        boxes, landmarks = self.detect(im)
        return [boxes], [landmarks]

    def convert_to_square(self, bbox: np.ndarray) -> np.ndarray:
        """A copy with each box made square about its centre."""
        return convert_to_square(bbox)

    def calibrate_box(self, bbox: np.ndarray, reg: np.ndarray) -> np.ndarray:
        """A copy with the N×4 offsets `reg`, which are fractions of each box's sides, added."""
        moved = np.array(bbox, np.float64)
        moved[:, :4] += np.tile(sizes(moved), 2) * reg
        return moved

    def processed_image(self, img: np.ndarray, scale: float) -> np.ndarray:
        """One level of the pyramid, as PNet takes it."""
        height, width = img.shape[:2]
        return (cv2.resize(img, (int(width * scale), int(height * scale))) - PIXEL_MEAN) / PIXEL_SCALE

    def generate_bbox(
        self, cls_map: np.ndarray, reg: np.ndarray, scale: float, threshold: float
    ) -> np.ndarray:
        """N×9: the window, score and offsets of each cell of PNet's H×W face map that exceeds the threshold."""
        faces = cls_map > threshold
        pnet = ARCHITECTURES["PNet"]
        corners = pnet.stride * np.argwhere(faces)[:, ::-1]
        windows = np.round(np.hstack([corners, corners + pnet.side]) / scale)
        return np.column_stack([windows, cls_map[faces], reg[faces]])

    def pad(self, bboxes: np.ndarray, w: int, h: int) -> list[np.ndarray]:
        """Clip the boxes to an image of `w` by `h` in place, and give `dy, edy, dx, edx, y, ey, x, ex, tmpw, tmph`.

        These are the first and last row and column of each box's part inside the image, counted within the box
        and then within the image, and the box's size before clipping.
        """
        size, corner = sizes(bboxes), bboxes[:, :2].copy()
        bboxes[:, :2] = np.maximum(corner, 0)
        bboxes[:, 2:4] = np.minimum(bboxes[:, 2:4], (w - 1, h - 1))
        rows_then_columns = [1, 3, 0, 2]
        in_box = bboxes[:, :4] - np.tile(corner, 2)
        columns = np.hstack([in_box[:, rows_then_columns], bboxes[:, rows_then_columns], size])
        return list(columns.T.astype(np.int32))
