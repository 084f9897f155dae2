"""Face crops, turned and scaled so that their five landmarks lie on a template."""

import cv2
import numpy as np

from Detection.settings import CROP_SIZE

# The five points of a 112×112 crop, as ArcFace-style recognisers are trained on them.
TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


def similarity_transform(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The 2×3 rotation, scale and shift that takes K×2 points closest to K×2 others, by least squares."""
    start, end = source @ [1, 1j], target @ [1, 1j]
    centred = start - start.mean()
    turn = np.vdot(centred, end) / np.vdot(centred, centred)
    shift = end.mean() - turn * start.mean()
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def align_face(
    image: np.ndarray, box: np.ndarray, landmarks: np.ndarray, size: int = CROP_SIZE
) -> np.ndarray:
    """A size×size crop of one face, black beyond the image's edge.

    Args:
        image: H×W×3 pixels in any channel order.
        box: `x1 y1 x2 y2`. Without five landmarks, the crop is the upright square around it.
        landmarks: Its x y pairs, or NaN.
        size: The side of the crop. The template is scaled with it.
    """
    points = np.reshape(landmarks, (-1, 2))
    if points.shape == TEMPLATE.shape and np.isfinite(points).all() and np.ptp(points, axis=0).any():
        matrix = similarity_transform(points, TEMPLATE * size / CROP_SIZE)
    else:
        corners = np.reshape(box[:4], (2, 2))
        half_side = (np.ptp(corners, axis=0).max() + 1) / 2
        square = corners.mean(axis=0) + np.array([[-half_side], [half_side]])
        matrix = similarity_transform(square, np.array([[-0.5, -0.5], [size - 0.5, size - 0.5]]))
    # warpAffine takes no side over 32,767, so it gets only the part of a panorama that it needs.
    footprint = (
        np.array([[0, 0, 1], [size, 0, 1], [0, size, 1], [size, size, 1]])
        @ cv2.invertAffineTransform(matrix).T
    )
    last = np.array(image.shape[1::-1]) - 1
    left, top = np.clip(footprint.min(axis=0) - 2, 0, last).astype(int)
    right, bottom = np.clip(footprint.max(axis=0) + 2, 0, last).astype(int) + 1
    matrix[:, 2] += matrix[:, :2] @ [left, top]
    return cv2.warpAffine(image[top:bottom, left:right], matrix, (size, size))
