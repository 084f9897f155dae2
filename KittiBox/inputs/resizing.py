"""The size at which the net sees an image, for training and detection alike."""

import cv2
import numpy as np
from PIL import Image

from tensorvision.hypes import Hypes

SIDE_STEP = 32  # the encoders' greatest stride


def net_size(hypes: Hypes, size: tuple[int, ...]) -> tuple[int, int]:
    """The hypes' width and height or, with ``keep_shape``, as many pixels in the shape of an image of ``size``."""
    stated = hypes["image_width"], hypes["image_height"]
    if not hypes.get("keep_shape"):
        return stated
    steps = stated[0] * stated[1] / SIDE_STEP**2
    scale = (steps / (size[0] * size[1])) ** 0.5
    # The upper bound is for a strip that is too thin to keep its shape.
    width, height = (SIDE_STEP * max(round(min(side * scale, steps)), 1) for side in size)
    return width, height


def resize_for_net(hypes: Hypes, rgb: np.ndarray) -> np.ndarray:
    """A uint8 RGB image at its ``net_size``."""
    width, height = net_size(hypes, rgb.shape[1::-1])
    if not hypes.get("keep_shape"):
        return np.asarray(Image.fromarray(rgb).resize((width, height), Image.Resampling.BICUBIC))
    # Bilinear resizing skips pixels if it shrinks by more than half.
    while rgb.shape[0] > 2 * height and rgb.shape[1] > 2 * width:
        rgb = cv2.resize(rgb, (rgb.shape[1] // 2, rgb.shape[0] // 2))
    return cv2.resize(rgb, (width, height))


def describe_resizing(keep_shape: bool) -> str:
    """What a program in another language needs to do the work of ``resize_for_net``."""
    if not keep_shape:
        return "Pillow bicubic, stretched"
    return (
        f"Keep the shape: scale to the area of image_size, and round each side to a multiple of {SIDE_STEP}. "
        "OpenCV bilinear, after halving for as long as both sides are over twice that size"
    )
