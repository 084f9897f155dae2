"""The cascade's later stages: RNet or ONet on a crop of each candidate."""

from typing import Any

import numpy as np

from Detection.candidates import Candidates, convert_to_square, sizes
from Detection.crops import cut_crops
from Detection.detector import Detector
from Detection.networks import LeanNet, normalise
from Detection.workers import share_out

BATCH_PIXELS = 48 * 24 * 24  # What stays in a core's cache.
BATCH_SHAPES = 8  # oneDNN compiles kernels for each batch size, so there are only this many.
WILD_SIDE = 4  # Times the image's longer side. Only a net that has not learnt proposes such a box.


def crop_windows(boxes: np.ndarray, height: int, width: int) -> np.ndarray:
    """The whole-pixel squares around boxes, without those inside out, outside the image or absurdly large."""
    boxes = boxes[np.isfinite(boxes[:, :4]).all(axis=1), :4]
    squares = np.round(convert_to_square(boxes))
    size = sizes(squares)
    usable = (size >= 1) & (size <= WILD_SIDE * max(height, width))
    usable &= (squares[:, :2] < (width, height)) & (squares[:, 2:] >= 0)
    return squares[usable.all(axis=1)]


def refine(detector: Any, side: int, image: np.ndarray, windows: np.ndarray, threshold: float) -> Candidates:
    """The windows, clipped, in which `detector`, a `Detector` or anything with its `predict`, sees a face."""
    if not len(windows):
        return Candidates.none()
    batch_size = BATCH_PIXELS // side**2
    step = max(batch_size // BATCH_SHAPES, 1)
    starts = range(0, len(windows), batch_size)

    def crops_from(start: int, multiple: int) -> np.ndarray:
        batch = windows[start : start + batch_size]
        crops = np.zeros((-(-len(batch) // multiple) * multiple, side, side, 3), np.uint8)
        cut_crops(image, batch, crops)
        return crops

    if type(detector) is Detector and isinstance(net := detector.net, LeanNet):
        batches = share_out(lambda start: net.predict_pixels(crops_from(start, step)), starts)
    else:
        batches = [detector.predict(normalise(crops_from(start, 1))) for start in starts]
    classes, offsets, shapes = (np.concatenate(head)[: len(windows)] for head in zip(*batches, strict=True))
    clipped = np.clip(windows, 0, np.tile(image.shape[1::-1], 2) - 1)
    return Candidates(clipped, classes[:, 1], offsets, shapes)[classes[:, 1] > np.float32(threshold)]
