"""Random views of a frame, as the hypes' ``augment`` section describes them. The original has no such file."""

from typing import NamedTuple

import cv2
import numpy as np

from KittiBox.settings import sample_size
from tensorvision.hypes import Hypes, lookup
from tensorvision.support.boxes import area

LEAST_VISIBLE = 0.25  # of an object's area; with less in view it is ignored
OBJECT_SHARE = 0.7  # of the crops are placed on an object, and the others anywhere
BORDER = (124, 116, 104)  # ImageNet's mean colour
LUMA = np.array([0.299, 0.587, 0.114])


class View(NamedTuple):
    """An image with its labels."""

    image: np.ndarray  # uint8 RGB
    boxes: np.ndarray  # n x 4: x1 y1 x2 y2
    classes: np.ndarray  # n class numbers; 0 is a region to ignore


def augment(hypes: Hypes, frame: View, generator: np.random.Generator) -> View:
    """A view of the size of a training sample: zoomed, stretched, moved and recoloured."""
    size = np.array(sample_size(hypes))
    zoom = _log_uniform(generator, *lookup(hypes, "augment.zoom", (1, 1)))
    most_stretch = lookup(hypes, "augment.stretch", 1)
    scale = zoom * _log_uniform(generator, 1 / most_stretch, most_stretch) ** np.array([0.5, -0.5])
    zoomed = scale * frame.image.shape[1::-1]
    if lookup(hypes, "augment.crop") or hypes.get("keep_shape"):
        wanted = frame.classes > 0
        if lookup(hypes, "augment.balance_classes") and wanted.any():
            wanted = frame.classes == generator.choice(np.unique(frame.classes[wanted]))
        corner = _crop_corner(zoomed, size, frame.boxes[wanted] * np.tile(scale, 2), generator)
    else:
        corner = (zoomed - size) / 2
    shift = generator.uniform(-1, 1, 2) * lookup(hypes, "augment.shift", (0, 0))
    view = warp(frame, scale, shift - corner, size, lookup(hypes, "augment.least_visible", LEAST_VISIBLE))
    return view._replace(image=_recolour(hypes, view.image, generator))


def warp(
    frame: View, scale: np.ndarray, offset: np.ndarray, size: np.ndarray, least_visible: float = LEAST_VISIBLE
) -> View:
    """The view of ``size`` in which the frame's point p lies at ``p * scale + offset``; each is an x and a y."""
    # OpenCV counts from a pixel's centre, and boxes from its corner.
    matrix = np.column_stack([np.diag(scale), offset + (scale - 1) / 2])
    image = cv2.warpAffine(frame.image, matrix, size.tolist(), flags=cv2.INTER_LINEAR, borderValue=BORDER)
    moved = frame.boxes * np.tile(scale, 2) + np.tile(offset, 2)
    boxes = np.clip(moved, 0, np.tile(size, 2))
    classes = np.where(area(boxes) >= least_visible * area(moved), frame.classes, 0)
    in_view = area(boxes) > 0
    return View(image, boxes[in_view], classes[in_view])


def _log_uniform(generator: np.random.Generator, least: float, most: float) -> float:
    return float(np.exp(generator.uniform(np.log(least), np.log(most))))


def _crop_corner(
    frame: np.ndarray, crop: np.ndarray, objects: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Where a crop begins, such that it lies within the frame, or else holds all of it."""
    least, most = np.minimum(frame - crop, 0), np.maximum(frame - crop, 0)
    if len(objects) and generator.random() < OBJECT_SHARE:
        box = objects[generator.integers(len(objects))]
        ends = np.clip([box[:2], box[2:] - crop], least, most)
        least, most = ends.min(axis=0), ends.max(axis=0)
    return generator.uniform(least, most)


def _recolour(hypes: Hypes, image: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    if lookup(hypes, "augment.swap_channels") and generator.random() < 0.5:
        mixing = np.eye(3)[generator.permutation(3)]
    else:
        mixing = np.eye(3)
    most = lookup(hypes, "augment.colour", 1)
    saturation, gain, gamma = (_log_uniform(generator, 1 / most, most) for _ in range(3))
    mixing = saturation * mixing + (1 - saturation) * LUMA
    curve = np.clip(255 * gain * np.linspace(0, 1, 256) ** gamma, 0, 255)
    haze = generator.uniform() ** 2 * lookup(hypes, "augment.haze", 0)
    curve += haze * (generator.uniform(0, 255) - curve)
    return cv2.LUT(cv2.transform(image, mixing), curve.round().astype(np.uint8))
