"""The grid of cells, and boxes as FastBox's targets on it."""

from typing import NamedTuple

import numpy as np

from tensorvision.hypes import Hypes

MASK_MARGIN = 2  # pixels by which an ignored region must reach into a cell
FULL_WEIGHT_CELLS = 4  # an object with more cells than this weighs by the root of their number


class Targets(NamedTuple):
    """One image's labels, in float32, each rows x columns."""

    confidences: np.ndarray  # 0 for background, else the class's number; `num_classes` if that is unknown
    boxes: np.ndarray  # x 4: dx and dy from the cell's centre, w, h
    mask: np.ndarray  # the cell's weight; 0 where the class losses are to ignore it


def at_size(hypes: Hypes, height: int, width: int) -> Hypes:
    """The hypes of a net whose input has this size, as a training crop has."""
    cells = {"grid_height": height // hypes["region_size"], "grid_width": width // hypes["region_size"]}
    return hypes | {"image_height": height, "image_width": width} | cells


def cell_centres(hypes: Hypes) -> np.ndarray:
    """Rows x columns x 2: each cell's x and y in the net's pixels."""
    columns, rows = np.meshgrid(np.arange(hypes["grid_width"]), np.arange(hypes["grid_height"]))
    return np.stack([columns, rows], axis=-1) * hypes["region_size"] + hypes["region_size"] // 2


def mirror(boxes: np.ndarray, width: int) -> np.ndarray:
    """``x1 y1 x2 y2`` boxes as they lie in the mirrored image."""
    return np.stack([width - boxes[:, 2], boxes[:, 1], width - boxes[:, 0], boxes[:, 3]], axis=1)


def encode(hypes: Hypes, boxes: np.ndarray, classes: np.ndarray, ignored: np.ndarray) -> Targets:
    """Give each cell a box or none: by ``centre_radius`` if the hypes have it, else by the original's rule.

    Args:
        boxes: n x 4, ``x1 y1 x2 y2`` in the net's pixels.
        classes: Their n class numbers, from 1.
        ignored: m x 4, regions such as KITTI's DontCare.
    """
    assign = _by_focus if hypes.get("centre_radius") is None else _by_centre
    return assign(hypes, boxes, classes, _mask(hypes, ignored))


def _by_focus(hypes: Hypes, boxes: np.ndarray, classes: np.ndarray, mask: np.ndarray) -> Targets:
    """A cell takes the first box that overlaps it and passes the focus test."""
    centres, side = cell_centres(hypes), hypes["region_size"]
    confidences = np.zeros(centres.shape[:2], np.float32)
    targets = np.zeros((*centres.shape[:2], 4), np.float32)
    for box, number in zip(boxes, classes, strict=True):
        offset, size = (box[:2] + box[2:]) / 2 - centres, box[2:] - box[:2]
        overlaps = np.minimum(centres + side / 2, box[2:]) > np.maximum(centres - side / 2, box[:2])
        in_focus = (np.abs(offset) < hypes["focus_size"] * side) & (size < hypes["biggest_box_px"])
        taken = (overlaps & in_focus).all(axis=-1) & (confidences == 0)
        confidences[taken] = number
        targets[taken, :2], targets[taken, 2:] = offset[taken], size
    return Targets(confidences, targets, mask)


def _by_centre(hypes: Hypes, boxes: np.ndarray, classes: np.ndarray, mask: np.ndarray) -> Targets:
    """A box claims the cells in an ellipse around its centre; a cell takes the claim that it is most central to."""
    confidences, targets = np.zeros_like(mask), np.zeros((*mask.shape, 4), np.float32)
    if len(boxes):
        sizes = boxes[:, 2:] - boxes[:, :2]
        offsets = (boxes[:, :2] + boxes[:, 2:]) / 2 - cell_centres(hypes)[:, :, None]
        # The least radius reaches a cell's centre from anywhere.
        radii = np.maximum(hypes["centre_radius"] * sizes, hypes["region_size"] * 0.75)
        distances = np.square(offsets / radii).sum(axis=-1)
        rows, columns = np.nonzero(distances.min(axis=-1) <= 1)
        owners = distances[rows, columns].argmin(axis=-1)
        confidences[rows, columns] = classes[owners]
        targets[rows, columns] = np.hstack([offsets[rows, columns, owners], sizes[owners]])
        mask[rows, columns] = np.sqrt(np.minimum(FULL_WEIGHT_CELLS / np.bincount(owners)[owners], 1))
    return Targets(confidences, targets, mask)


def _mask(hypes: Hypes, ignored: np.ndarray) -> np.ndarray:
    mask = np.ones((hypes["grid_height"], hypes["grid_width"]), np.float32)
    if hypes["use_mask"]:
        image, grid = (hypes["image_width"], hypes["image_height"]), mask.shape[::-1]
        for region in ignored:
            left, top = np.maximum(((region[:2] + MASK_MARGIN) / image * grid).astype(int), 0)
            right, bottom = np.maximum(((region[2:] - MASK_MARGIN) / image * grid).astype(int) + 1, 0)
            mask[top:bottom, left:right] = 0
    return mask
