"""The cascade's later stages: RNet or ONet on a crop of each candidate."""

from typing import Any

import numpy as np

from Detection.cascade.candidates import Candidates, convert_to_square, sizes
from Detection.cascade.crops import cut_crops
from Detection.cascade.workers import share_out
from Detection.detector import Detector
from Detection.runtimes.networks import OnnxNet, normalise

BATCH_PIXELS = 32 * 24 * 24  # What stays in a core's cache.
LEAST_BATCHES = 8  # With fewer, batches are made smaller, so that cores share them evenly.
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
    """The windows, clipped, in which `detector`, a `Detector` or anything with its `predict`, sees a face.

    `side` is that of the crops, unless the detector has a `data_size`.
    """
    if not len(windows):
        return Candidates.none(detector)
    side = getattr(detector, "data_size", side)
    largest = max(BATCH_PIXELS // side**2, 1)
    batch_size = min(max(len(windows) // LEAST_BATCHES, largest // 2, 1), largest)
    from_top = np.argsort(windows[:, 1], kind="stable")  # Crops that lie together are cut sooner.
    batches = [windows[from_top[start : start + batch_size]] for start in range(0, len(windows), batch_size)]

    def inputs_for(batch: np.ndarray) -> np.ndarray:
        crops = np.empty((len(batch), side, side, 3), np.uint8)
        cut_crops(image, batch, crops)
        return normalise(crops)

    if type(detector) is Detector and isinstance(net := detector.net, OnnxNet):
        heads = share_out(lambda batch: net.predict(inputs_for(batch)), batches)
    else:
        heads = [detector.predict(inputs_for(batch)) for batch in batches]
    places = np.argsort(from_top)
    classes, offsets, shapes = (
        np.concatenate(each).take(places, axis=0) for each in zip(*heads, strict=True)
    )
    faces = np.flatnonzero(classes[:, 1] > np.float32(threshold))
    height, width = image.shape[:2]
    clipped = np.minimum(np.maximum(windows[faces], 0), (width - 1, height - 1) * 2)
    return Candidates(clipped, classes[faces, 1], offsets[faces], shapes[faces])
