"""Turning and mirroring one face, as in MTCNN-Tensorflow's `prepare_data/Landmark_utils.py`."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from Detection.cascade.crops import cut_crops
from prepare_data.BBox_utils import BBox
from prepare_data.samples import mirrored_landmarks


def rotate(img: np.ndarray, bbox: BBox, landmark: ArrayLike, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Turn the image by `alpha` degrees anticlockwise about the box's centre.

    Returns the box's pixels, with both ends and black beyond the image, and the N×2 landmarks in the image's pixels.
    """
    turn = cv2.getRotationMatrix2D(((bbox.left + bbox.right) / 2, (bbox.top + bbox.bottom) / 2), alpha, 1)
    window = np.array([[bbox.left, bbox.top, bbox.right, bbox.bottom]], int)
    width, height = window[0, 2:] - window[0, :2] + 1
    crops = np.empty((1, height, width, *img.shape[2:]), img.dtype)
    cut_crops(cv2.warpAffine(img, turn, img.shape[1::-1]), window, crops)
    return crops[0], np.asarray(landmark, float) @ turn[:, :2].T + turn[:, 2]


def flip(face: np.ndarray, landmark: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The mirrored face, and its 5×2 landmarks, which are fractions of it."""
    return face[:, ::-1].copy(), mirrored_landmarks(np.asarray(landmark, float).reshape(10)).reshape(5, 2)
