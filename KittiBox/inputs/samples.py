"""Training samples, in an order that follows from the seed and the step alone."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from KittiBox.inputs.augmentation import View, augment
from KittiBox.inputs.grid import at_size, encode, mirror
from KittiBox.inputs.resizing import net_size, resize_for_net
from KittiBox.settings import OBJECT_SIZE, class_numbers, sample_size, type_key
from tensorvision.annotations.labels import AnnotatedImage, Label
from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, lookup, seed_of
from tensorvision.images import read_rgb

CACHED_BYTES = 25 * 10**8  # as many resized images as fit in this are decoded only once
HELD_SHARE, CROP_STEP = 0.9, 32

logger = logging.getLogger(__name__)


def trained_labels(hypes: Hypes, frame: AnnotatedImage) -> list[Label]:
    """The labels that are not plain background: the classes' objects, and DontCare."""
    wanted = {*class_numbers(hypes), "dontcare"}
    return [label for label in frame.labels if type_key(label.name) in wanted]


def _labels_for_net(hypes: Hypes, frame: AnnotatedImage) -> tuple[np.ndarray, np.ndarray]:
    """A ``View``'s boxes and classes, for the whole frame at the net's size."""
    labels, numbers = trained_labels(hypes, frame), class_numbers(hypes)
    scale = np.divide(net_size(hypes, frame.size or ()), np.array(frame.size))
    boxes = np.reshape([label.box for label in labels], (-1, 4)) * np.tile(scale, 2)
    return boxes, np.array([0 if label.ignored else numbers.get(type_key(label.name), 0) for label in labels])


def fit_crop(hypes: Hypes, frames: Sequence[AnnotatedImage]) -> None:
    """Let an automatic crop hold most objects of each class. A net that sees only parts learns boxes too small."""
    if lookup(hypes, "augment.crop") != "auto":
        return
    boxes, classes = map(
        np.concatenate, zip(*(_labels_for_net(hypes, frame) for frame in frames), strict=True)
    )
    sizes = boxes[:, 2:] - boxes[:, :2]
    usual = [np.quantile(sizes[classes == number], HELD_SHARE, axis=0) for number in set(classes) - {0}]
    hypes[OBJECT_SIZE] = (np.ceil(np.max(usual, axis=0) / CROP_STEP) * CROP_STEP).tolist()
    logger.info("Training on crops of %d x %d pixels.", *sample_size(hypes))


class Samples:
    """Endless streams of the frames, shuffled and mirrored anew in each epoch."""

    def __init__(self, hypes: Hypes, frames: Sequence[AnnotatedImage]) -> None:
        self._hypes, self._frames = hypes, frames
        self._seed = 0 if lookup(hypes, "data.truncate_data") else seed_of(hypes)
        paths = list(dict.fromkeys(frame.path for frame in frames))  # a list may repeat a frame to weigh it
        self._cached_paths = set(paths[: CACHED_BYTES // (3 * hypes["image_height"] * hypes["image_width"])])
        self._cached_image = functools.cache(self._read_image)
        self._damaged: set[int] = set()
        self._epoch = functools.lru_cache(4)(self._draw_epoch)

    def at(self, position: int, stream: int = 0) -> tuple[np.ndarray, ...]:
        """The sample at a position of a stream."""
        epoch, place = divmod(position, len(self._frames))
        order, mirrored = self._epoch(stream, epoch)
        hypes, keeps_classes = self._hypes, self._hypes["solver"]["use_jitter"]
        is_mirrored = mirrored[place] and (keeps_classes or lookup(hypes, "augment.classless_mirror", False))
        view = self._whole_view(order, place, is_mirrored)
        if hypes.get("augment") or hypes.get("keep_shape"):
            view = augment(hypes, view, np.random.default_rng([self._seed, stream, epoch, place + 1]))
        if is_mirrored and not keeps_classes:  # A left arrow has become a right one.
            view = view._replace(classes=np.where(view.classes > 0, hypes["num_classes"], 0))
        return self._encoded(view)

    def sample(self, index: int, mirrored: bool) -> tuple[np.ndarray, ...]:
        """A whole frame, without ``augment``: float32 RGB from 0 to 255, and its ``Targets``."""
        return self._encoded(self._view(index, mirrored))

    def _encoded(self, view: View) -> tuple[np.ndarray, ...]:
        sized, objects = at_size(self._hypes, *view.image.shape[:2]), view.classes > 0
        targets = encode(sized, view.boxes[objects], view.classes[objects], view.boxes[~objects])
        return view.image.astype(np.float32), *targets

    def _whole_view(self, order: list[int], place: int, mirrored: bool) -> View:
        """The frame at a place in an epoch or, if its file turns out to be damaged, the next whole one."""
        for step in range(len(order)):
            index = order[(place + step) % len(order)]
            try:
                if index not in self._damaged:
                    return self._view(index, mirrored)
            except UserError as error:
                self._damaged.add(index)
                # A file that has gone, or most of the set, is more likely a fault of the disk.
                if not self._frames[index].path.is_file() or 2 * len(self._damaged) > len(order):
                    raise
                logger.warning("%s. Training skips it.", error)
        raise UserError("None of the training images can be read.")

    def _view(self, index: int, mirrored: bool) -> View:
        hypes, frame = self._hypes, self._frames[index]
        image = (self._cached_image if frame.path in self._cached_paths else self._read_image)(frame.path)
        boxes, classes = _labels_for_net(hypes, frame)
        if mirrored:
            image, boxes = cv2.flip(image, 1), mirror(boxes, image.shape[1])
        return View(image, boxes, classes)

    def _read_image(self, path: Path) -> np.ndarray:
        return resize_for_net(self._hypes, read_rgb(path))

    def _draw_epoch(self, stream: int, epoch: int) -> tuple[list[int], list[bool]]:
        generator = np.random.default_rng([self._seed, stream, epoch])
        count = len(self._frames)
        return generator.permutation(count).tolist(), (generator.random(count) < 0.5).tolist()
