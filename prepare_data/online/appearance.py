"""Random changes to what crops show: other light and colour, and things in the way."""

import cv2
import numpy as np

_GREY = np.array([0.114, 0.587, 0.299])  # Of blue, green and red.
_LEVELS = np.linspace(0, 1, 256)
_SHARE_UNCHANGED, _SHARE_GREY = 0.15, 0.15
# Stage light, water and paint. Without these, a net that has seen few photos relies on the colour of skin.
_SHARE_GARISH = 0.25
_SHARE_OCCLUDED = 0.15
_EDGE_DISTANCES = (0.05, 0.3)  # From a crop's centre to what hides it, in sides.


def recoloured(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """uint8 BGR pixels of any shape, all with one random change."""
    kind = rng.random()
    if kind < _SHARE_UNCHANGED:
        return pixels
    is_garish = kind < _SHARE_UNCHANGED + _SHARE_GARISH
    saturation = 0 if kind > 1 - _SHARE_GREY else rng.uniform(0.5, 2.5 if is_garish else 1.4)
    cast = np.exp(rng.normal(0, 0.4 if is_garish else 0.08, (3, 1)))
    mixed = cv2.transform(
        pixels.reshape(1, -1, 3), cast * (saturation * np.eye(3) + (1 - saturation) * _GREY)
    )
    gamma, contrast, brightness = np.exp(rng.normal(0, 0.3)), rng.uniform(0.6, 1.25), rng.normal(0, 0.06)
    curve = 255 * ((_LEVELS**gamma - 0.45) * contrast + 0.45 + brightness)
    return cv2.LUT(mixed, curve.clip(0, 255).round().astype(np.uint8)).reshape(pixels.shape)


def occlude(crops: np.ndarray, rng: np.random.Generator) -> None:
    """Hide some of the N×side×side×3 crops beyond a straight edge, behind another of them. Their centres stay."""
    rows, side = np.flatnonzero(rng.random(len(crops)) < _SHARE_OCCLUDED), crops.shape[1]
    y, x = ((np.mgrid[:side, :side] + 0.5) / side - 0.5).astype(np.float32)
    angle = rng.uniform(0, 2 * np.pi, (len(rows), 1, 1)).astype(np.float32)
    distance = rng.uniform(*_EDGE_DISTANCES, angle.shape).astype(np.float32)
    is_hidden = np.cos(angle) * x + np.sin(angle) * y > distance
    crops[rows] = np.where(is_hidden[..., None], crops[rng.integers(len(crops), size=len(rows))], crops[rows])
