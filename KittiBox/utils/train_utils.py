"""The original's interface to stitching and rezoom, for users' scripts and plug-ins.

Follows ``utils/train_utils.py`` of MarvinTeichmann/KittiBox (MIT licence).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from KittiBox.utils.annolist.AnnotationLib import AnnoRect as Rect
from KittiBox.utils.drawing import draw_boxes
from KittiBox.utils.rezoom import box_points, interpolate
from KittiBox.utils.stitching import Detections, candidates, stitch
from tensorvision.hypes import Hypes
from tensorvision.tf1 import tf


def add_rectangles(
    H: Hypes,
    orig_image: Sequence[np.ndarray] | np.ndarray,
    confidences: np.ndarray,
    boxes: np.ndarray,
    use_stitching: bool = False,
    rnn_len: int = 1,
    min_conf: float = 0.1,
    show_removed: bool = True,
    tau: float = 0.25,
    color_removed: Sequence[int] = (0, 0, 255),
    color_acc: Sequence[int] = (0, 0, 255),
) -> tuple[np.ndarray, list[Rect]]:
    """Turn the net's outputs for one image into rectangles, and draw them.

    Args:
        H: The hypes.
        orig_image: A list of one RGB image of the net's size, 0 to 255.
        confidences: ``pred_confidences``, cells x 1 x classes.
        boxes: ``pred_boxes_new`` (without rezoom, ``pred_boxes``), cells x 1 x 4.
        use_stitching: Without it, every cell's box comes back.
        rnn_len: The boxes in a cell, which is always 1.
        min_conf: Only boxes of higher confidence are drawn; all are returned.
        show_removed: First draw every cell's box, in ``color_removed``.

    Returns:
        The drawn image in float32, and the rectangles.
    """
    found = _detect(H, confidences, boxes, use_stitching, rnn_len, tau)
    layers = [(found, color_acc)]
    if show_removed:
        layers.insert(0, (candidates(H, confidences, boxes, whole_sides=False), color_removed))
    image = orig_image[0]
    for layer, colour in layers:
        shown = layer.boxes[layer.confidences > min_conf]
        image = draw_boxes(image, shown, [colour] * len(shown))
    rows = zip(found.boxes.tolist(), found.scores.tolist(), found.classes.tolist(), strict=True)
    return image.astype(np.float32), [Rect(x1, y1, x2, y2, *rest) for (x1, y1, x2, y2), *rest in rows]


def compute_rectangels(
    H: Hypes,
    confidences: np.ndarray,
    boxes: np.ndarray,
    use_stitching: bool = False,
    rnn_len: int = 1,
    min_conf: float = 0.1,
    show_removed: bool = True,
    tau: float = 0.25,
) -> None:
    """The work of ``add_rectangles`` without the drawing, for timing it. The spelling is the original's."""
    _detect(H, confidences, boxes, use_stitching, rnn_len, tau)


def rescale_boxes(current_shape: Sequence[int], anno: Any, target_height: int, target_width: int) -> Any:
    """Scale ``anno.rects`` in place, from an image of ``current_shape`` (height, width), and return ``anno``."""
    across, down = target_width / current_shape[1], target_height / current_shape[0]
    for rect in anno.rects:
        rect.x1, rect.x2 = rect.x1 * across, rect.x2 * across
        rect.y1, rect.y2 = rect.y1 * down, rect.y2 * down
    return anno


def bilinear_select(
    H: Hypes,
    pred_boxes: tf.Tensor,
    early_feat: tf.Tensor,
    early_feat_channels: int,
    w_offset: float,
    h_offset: float,
) -> tf.Tensor:
    """Rezoom's point in each box of ``H['batch_size']`` images, as cells x 3: the image's number, y and x."""
    cells = H["batch_size"] * H["grid_height"] * H["grid_width"]
    return box_points(H, tf.reshape(pred_boxes, [cells, 1, 4]), w_offset, h_offset)


def interp(w: tf.Tensor, i: tf.Tensor, channel_dim: int) -> tf.Tensor:
    """Bilinear samples of the N x H x W x C map ``w`` at the points ``i`` of ``bilinear_select``."""
    return interpolate(w, i, channel_dim)


def to_x1y1x2y2(box: tf.Tensor) -> tf.Tensor:
    """N x 4 centres and sizes as corners. A side is taken as at least 1."""
    half = tf.maximum(box[:, 2:4], 1.0) / 2
    return tf.concat([box[:, :2] - half, box[:, :2] + half], 1)


def iou(box1: tf.Tensor, box2: tf.Tensor) -> tf.Tensor:
    """The intersection over union of N x 4 corner boxes, row by row."""

    def area(first: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
        return tf.reduce_prod(tf.maximum(last - first, 0.0), 1)

    shared = area(tf.maximum(box1[:, :2], box2[:, :2]), tf.minimum(box1[:, 2:], box2[:, 2:]))
    return tf.div_no_nan(shared, area(box1[:, :2], box1[:, 2:]) + area(box2[:, :2], box2[:, 2:]) - shared)


def _detect(
    hypes: Hypes, confidences: np.ndarray, boxes: np.ndarray, use_stitching: bool, rnn_len: int, tau: float
) -> Detections:
    if rnn_len != 1:
        raise ValueError(f"FastBox has one box in a cell, so rnn_len must be 1, not {rnn_len}.")
    if use_stitching:
        return stitch(hypes, confidences, boxes, tau)
    return candidates(hypes, confidences, boxes, whole_sides=False)
