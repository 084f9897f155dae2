"""Views: squares of an image, which may be turned, squeezed and mirrored. They become crops and their targets.

A view maps a crop's coordinates, from -0.5 to 0.5, to the image's: `centre + axes @ point`.
"""

import functools

import cv2
import numpy as np

VIEW = np.dtype(
    [
        ("image", "<i4"),
        ("centre", "<f4", 2),
        ("side", "<f4"),
        ("angle", "<f4"),
        ("squeeze", "<f4"),
        ("mirrored", "?"),
    ]
)
_MOST_ROWS = 32_000  # Of one call of cv2.remap.


def upright_views(images: np.ndarray | int, boxes: np.ndarray) -> np.ndarray:
    """The squares around N×4 boxes, of which both ends are pixels."""
    views = np.zeros(len(boxes), VIEW)
    views["image"], views["squeeze"] = images, 1
    views["centre"], views["side"] = (
        (boxes[:, :2] + boxes[:, 2:4]) / 2,
        (boxes[:, 2:4] - boxes[:, :2] + 1).max(axis=1),
    )
    return views


def squares_of(views: np.ndarray) -> np.ndarray:
    """The N×4 upright squares of the views' places and sides."""
    reach = (views["side"][:, None] - 1) / 2
    return np.hstack([views["centre"] - reach, views["centre"] + reach])


def axes_of(views: np.ndarray) -> np.ndarray:
    """N×2×2: the crop's x and y axes, as columns."""
    cos, sin = np.cos(views["angle"]), np.sin(views["angle"])
    across = views["side"] * views["squeeze"] * np.where(views["mirrored"], np.float32(-1), np.float32(1))
    down = views["side"] / views["squeeze"]
    return np.stack([cos * across, -sin * down, sin * across, cos * down], axis=1).reshape(-1, 2, 2)


def in_crop(views: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where N×K×2 points of the image lie in the N crops."""
    return (points - views["centre"][:, None]) @ np.linalg.inv(axes_of(views)).transpose(0, 2, 1)


def box_offsets(views: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The N×4 targets for N boxes. A box that is turned a little keeps its size, as the box of an oval does."""
    centres = in_crop(views, (boxes[:, None, :2] + boxes[:, None, 2:]) / 2)[:, 0]
    sides = views["side"][:, None] * np.column_stack([views["squeeze"], 1 / views["squeeze"]])
    reach = (boxes[:, 2:] - boxes[:, :2] + 1) / sides / 2
    return np.hstack([centres - reach + 0.5, centres + reach - 0.5])


def landmark_fractions(views: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The N×2K targets for N×K×2 points, such that the detector's `x1 + width × value - 1` gives them back."""
    return (in_crop(views, points) + 0.5 + 0.5 / views["side"][:, None, None]).reshape(len(views), -1)


@functools.cache
def _grid(side: int) -> np.ndarray:
    y, x = (np.mgrid[:side, :side].reshape(2, -1) + 0.5) / side - 0.5
    return np.stack([x, y, np.ones_like(x)]).astype(np.float32)


def cut(pixels: np.ndarray, views: np.ndarray, side: int) -> np.ndarray:
    """The N×side×side×3 crops of one image, black beyond its edge, and as sharp as the detector's."""
    crops = np.empty((len(views), side * side, 3), np.uint8)
    matrices = np.concatenate([axes_of(views), views["centre"][..., None]], axis=2)
    for start in range(0, len(views), _MOST_ROWS):
        rows = slice(start, start + _MOST_ROWS)
        # Not a matrix product, which would start threads of its own beside the training's.
        x, y = (np.einsum("nk,kp->np", matrices[rows, axis], _grid(side)) for axis in (0, 1))
        cv2.remap(pixels, x, y, cv2.INTER_LINEAR, crops[rows])
    return crops.reshape(-1, side, side, 3)
