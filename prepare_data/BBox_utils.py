"""Boxes and landmark lists, as in MTCNN-Tensorflow's `prepare_data/BBox_utils.py`."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tensorvision.annotations.rows import numbers, read_rows, split_name
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike


class BBox:
    """A box of `left, top, right, bottom`. Its `w` is right less left, and `h` likewise."""

    def __init__(self, bbox: Sequence[Any]) -> None:
        self.left, self.top, self.right, self.bottom = bbox[:4]
        self.x, self.y = self.left, self.top
        self.w, self.h = self.right - self.left, self.bottom - self.top

    def project(self, point: ArrayLike) -> np.ndarray:
        """A point in the image's pixels, or N×2 of them, as fractions of the box."""
        return (np.asarray(point, float) - (self.x, self.y)) / (self.w, self.h)

    def reproject(self, point: ArrayLike) -> np.ndarray:
        """The inverse of `project`."""
        return np.asarray(point, float) * (self.w, self.h) + (self.x, self.y)

    projectLandmark = project
    reprojectLandmark = reproject


def getDataFromTxt(txt: PathLike, data_path: PathLike, with_landmark: bool = True) -> list[tuple[Any, ...]]:
    """For each row of an LFW list: the image's path, its `BBox` of ints and, if wanted, 5×2 landmarks in pixels."""
    faces = []
    for origin, row in read_rows(txt):
        name, fields = split_name(row)
        try:
            left, right, top, bottom, *points = numbers(fields)
            landmarks = [np.reshape(points, (5, 2))] if with_landmark else []
        except ValueError as error:
            expected = "an image, its box as x1 x2 y1 y2" + ", and five x y pairs" * with_landmark
            raise UserError(f"{origin}: expected {expected}") from error
        box = BBox([int(edge) for edge in (left, top, right, bottom)])
        faces.append((os.path.join(data_path, name.replace("\\", "/")), box, *landmarks))
    return faces
