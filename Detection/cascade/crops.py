"""Cuts windows out of an image at a net's size, for detection and for training alike."""

import cv2
import numpy as np


def cut_crops(image: np.ndarray, windows: np.ndarray, crops: np.ndarray) -> None:
    """Resize each window of the image, black beyond its edge, into the next of the uint8 `crops`."""
    height, width = image.shape[:2]
    size = crops.shape[2:0:-1]
    for crop, (x1, y1, x2, y2) in zip(crops, windows.astype(int).tolist(), strict=False):
        if x1 >= 0 and y1 >= 0 and x2 < width and y2 < height:
            patch = image[y1 : y2 + 1, x1 : x2 + 1]
        else:
            border = max(-y1, 0), max(y2 + 1 - height, 0), max(-x1, 0), max(x2 + 1 - width, 0)
            inside = image[max(y1, 0) : y2 + 1, max(x1, 0) : x2 + 1]
            patch = cv2.copyMakeBorder(inside, *border, cv2.BORDER_CONSTANT | cv2.BORDER_ISOLATED)
        cv2.resize(patch, size, crop)
