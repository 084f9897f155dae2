"""The original's interface to label encoding, for users' plug-ins.

Follows ``utils/data_utils.py`` of MarvinTeichmann/KittiBox (MIT licence).
"""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from KittiBox.inputs.augmentation import View, warp
from KittiBox.inputs.grid import encode
from KittiBox.utils.annolist.AnnotationLib import AnnoRect, Annotation
from KittiBox.utils.drawing import WHITE, draw_boxes, draw_targets
from tensorvision.hypes import Hypes


def annotation_to_h5(
    H: Hypes, a: Any, cell_width: int, cell_height: int, max_len: int
) -> tuple[np.ndarray, np.ndarray]:
    """The targets of ``a.rects`` on a grid of ``cell_width`` columns and ``cell_height`` rows.

    Returns the boxes, 1 x cells x 4 x 1 x 1, and the flags of the cells that have one, 1 x cells x 1 x 1 x 1.
    """
    if max_len != 1:
        raise ValueError(f"FastBox has one box in a cell, so max_len must be 1, not {max_len}.")
    boxes, grid = _corners(a.rects), {"grid_width": cell_width, "grid_height": cell_height, "use_mask": False}
    targets = encode(H | grid, boxes, np.ones(len(boxes), int), np.empty((0, 4)))
    return targets.boxes.reshape(1, -1, 4, 1, 1), targets.confidences.reshape(1, -1, 1, 1, 1)


def draw_encoded(
    image: np.ndarray,
    confs: np.ndarray,
    mask: np.ndarray | None = None,
    rects: Iterable[AnnoRect] | None = None,
    cell_size: int = 32,
) -> np.ndarray:
    """A uint8 picture with the cells of ``confs`` tinted, those that ``mask`` hides crossed out, and ``rects``."""
    grid = (image.shape[0] // cell_size, image.shape[1] // cell_size)
    weights = np.ones(grid) if mask is None else np.reshape(mask, grid)
    picture, boxes = draw_targets(image, np.reshape(confs, grid), weights, cell_size), _corners(rects or [])
    return draw_boxes(picture, boxes, [WHITE] * len(boxes))


def annotation_jitter(
    I: np.ndarray,  # noqa: E741 (the original's name)
    a_in: Annotation,
    min_box_width: float = 20,
    jitter_scale_min: float = 0.9,
    jitter_scale_max: float = 1.1,
    jitter_offset: int = 16,
    target_width: int = 640,
    target_height: int = 480,
) -> tuple[np.ndarray, Annotation]:
    """Zoom the image at random, centre it in the target's size, and shift it by up to ``jitter_offset`` pixels.

    Returns it, and a copy of the annotation with the moved boxes that are at least ``min_box_width`` wide.
    """
    zoom, size = (
        np.random.uniform(jitter_scale_min, jitter_scale_max),
        np.array([target_width, target_height]),
    )
    shift = np.random.randint(-jitter_offset, jitter_offset + 1, 2)
    offset = (size - zoom * np.array(I.shape[1::-1])) / 2 + shift
    moved = copy.deepcopy(a_in)
    for rect, box in zip(moved.rects, _corners(moved.rects) * zoom + np.tile(offset, 2), strict=True):
        rect.x1, rect.y1, rect.x2, rect.y2 = box.tolist()
    moved.rects[:] = [rect for rect in moved.rects if rect.x2 - rect.x1 >= min_box_width]
    return warp(View(I, np.empty((0, 4)), np.empty(0, int)), np.full(2, zoom), offset, size).image, moved


def _corners(rects: Iterable[AnnoRect]) -> np.ndarray:
    return np.array([(rect.x1, rect.y1, rect.x2, rect.y2) for rect in rects], float).reshape(-1, 4)
