"""Random changes of light and colour, such as other cameras and other days would make."""

import cv2
import numpy as np

_GREY = np.array([0.114, 0.587, 0.299])  # Of blue, green and red.
_LEVELS = np.linspace(0, 1, 256)
_SHARE_UNCHANGED, _SHARE_GREY = 0.15, 0.1


def recoloured(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """uint8 BGR pixels of any shape, all with one random change."""
    kind = rng.random()
    if kind < _SHARE_UNCHANGED:
        return pixels
    saturation = 0 if kind > 1 - _SHARE_GREY else rng.uniform(0.5, 1.4)
    cast = np.exp(rng.normal(0, 0.08, (3, 1)))
    mixed = cv2.transform(
        pixels.reshape(1, -1, 3), cast * (saturation * np.eye(3) + (1 - saturation) * _GREY)
    )
    gamma, contrast, brightness = np.exp(rng.normal(0, 0.25)), rng.uniform(0.6, 1.25), rng.normal(0, 0.06)
    curve = 255 * ((_LEVELS**gamma - 0.45) * contrast + 0.45 + brightness)
    return cv2.LUT(mixed, curve.clip(0, 255).round().astype(np.uint8)).reshape(pixels.shape)
