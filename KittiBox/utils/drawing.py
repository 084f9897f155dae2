"""Boxes and grid cells drawn on RGB images."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from KittiBox.utils.stitching import Detections
from tensorvision.runs.segmentation import fast_overlay
from tensorvision.support.captions import draw_caption

GREEN, WHITE, GREY = (0, 255, 0), (255, 255, 255), (128, 128, 128)
CLASS_COLOURS = (GREEN, (255, 64, 64), (0, 192, 255), (255, 224, 0), (255, 0, 255), (255, 144, 0))
LINE_WIDTH = 2
TEXT_SIZE = 12


def draw_boxes(image: np.ndarray, boxes: np.ndarray, colours: Sequence[Sequence[int]]) -> np.ndarray:
    """A uint8 copy of ``image`` (height x width x 3, 0 to 255) with ``x1 y1 x2 y2`` outlines."""
    canvas = Image.fromarray(np.clip(image, 0, 255).astype(np.uint8))
    pen = ImageDraw.Draw(canvas)
    # Far-off edges stay out of sight, but within the integers that Pillow takes.
    boxes = np.clip(np.nan_to_num(boxes), -2 * LINE_WIDTH, max(canvas.size) + 2 * LINE_WIDTH).astype(int)
    for (x1, y1, x2, y2), colour in zip(boxes.tolist(), colours, strict=True):
        if x2 >= x1 and y2 >= y1:
            pen.rectangle((x1, y1, x2, y2), outline=tuple(colour), width=LINE_WIDTH)
    return np.array(canvas)


def draw_detections(image: np.ndarray, found: Detections) -> np.ndarray:
    """``image`` with each box in its class's colour; the first class is green."""
    return draw_boxes(image, found.boxes, _colours(found))


def draw_named(image: np.ndarray, found: Detections) -> np.ndarray:
    """``draw_detections`` with each box's class and score above it. The best are on top."""
    picture, colours, names = draw_detections(image, found), _colours(found), found.names
    corners = np.clip(np.nan_to_num(found.boxes[:, :2]), 0, max(picture.shape)).astype(int).tolist()
    for index in np.argsort(found.scores):
        left, top = corners[index]
        draw_caption(picture, f"{names[index]} {found.scores[index]:.2f}", left, top, colours[index])
    return picture


def _colours(found: Detections) -> list[tuple[int, int, int]]:
    return [CLASS_COLOURS[(number - 1) % len(CLASS_COLOURS)] for number in found.classes]


def draw_review(
    image: np.ndarray, found: Detections, labels: np.ndarray, uncounted: np.ndarray
) -> np.ndarray:
    """``image`` with the boxes ``labels`` in white and ``uncounted`` in grey, under the detections and their scores."""
    colours = [GREY] * len(uncounted) + [WHITE] * len(labels)
    canvas = Image.fromarray(
        draw_detections(draw_boxes(image, np.vstack([uncounted, labels]), colours), found)
    )
    pen = ImageDraw.Draw(canvas)
    corners = np.clip(found.boxes[:, :2] - (0, TEXT_SIZE + LINE_WIDTH), 0, canvas.size)
    for corner, score in zip(corners.tolist(), found.scores, strict=True):
        pen.text(corner, f"{score:.2f}", WHITE, font_size=TEXT_SIZE, stroke_width=1, stroke_fill=(0, 0, 0))
    return np.array(canvas)


def draw_targets(image: np.ndarray, confidences: np.ndarray, mask: np.ndarray, side: int) -> np.ndarray:
    """``image`` with the objects' cells tinted green and the masked cells crossed out."""
    cells = np.kron(confidences > 0, np.ones((side, side), bool))
    canvas = Image.fromarray(fast_overlay(image, cells, (*GREEN, 100)))
    pen = ImageDraw.Draw(canvas)
    for top, left in (np.argwhere(mask == 0) * side).tolist():
        pen.line((left, top, left + side, top + side), fill=(0, 0, 0), width=LINE_WIDTH)
        pen.line((left, top + side, left + side, top), fill=(0, 0, 0), width=LINE_WIDTH)
    return np.array(canvas)
