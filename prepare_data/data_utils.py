"""WIDER FACE's annotations, as in MTCNN-Tensorflow's `prepare_data/data_utils.py`."""

import os

import cv2
import numpy as np

from prepare_data.utils import IoU
from tensorvision.annotations.labels import Problems
from tensorvision.annotations.wider import read_wider
from tensorvision.support.files import PathLike

# Old scripts take the three libraries from a star import of this module.
__all__ = ["IoU", "cv2", "get_path", "np", "os", "read_annotation"]


def read_annotation(base_dir: PathLike, label_path: PathLike) -> dict[str, list]:
    """The `images` of WIDER's text, under `base_dir`, and for each its `bboxes` as lists of `x1 y1 x2 y2`."""
    images = read_wider(label_path, Problems(strict=True))
    return {
        "images": [get_path(base_dir, f"WIDER_train/images/{image.path.as_posix()}") for image in images],
        "bboxes": [[list(label.box) for label in image.labels] for image in images],
    }


def get_path(base_dir: PathLike, filename: PathLike) -> str:
    return os.path.join(base_dir, filename)
