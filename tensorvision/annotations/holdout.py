"""The images that training is validated on, and never trained on."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labels import AnnotatedImage, Problems

AUTOMATIC, FOR_TUNING, NOTHING = "auto", "auto, for fine-tuning", "none"
_SHARE, _MOST_HELD_OUT = 10, 200
# Whether fine-tuned weights are better than their start cannot be told from a tenth of a small set.
_TUNING_SHARE, _LEAST_FOR_TUNING, _ENOUGH_FOR_TUNING = 0.3, 5, 40

logger = logging.getLogger(__name__)


def validation_images(faces: FaceSet, val: str) -> list[AnnotatedImage]:
    """Those of the path `val`; or with `AUTOMATIC` the set's own validation part, or else a tenth of its images.

    `FOR_TUNING` is the same, but keeps more of a small set out: that tenth, and others.
    """
    is_automatic = val in (AUTOMATIC, FOR_TUNING)
    if val == NOTHING or (is_automatic and faces.box_file() is None):
        return []
    if part := faces.validation_part() if is_automatic else faces.at(Path(val)):
        found = part.read_boxes(problems := Problems())
        if problems.lines:
            logger.warning(problems.summary())
        if found or not is_automatic:  # It may have held only copies of training images.
            return found
    images = faces.read_boxes(Problems())
    count = min(len(images) // _SHARE, _MOST_HELD_OUT)
    if count and val == FOR_TUNING:
        count = max(count, _LEAST_FOR_TUNING, min(round(len(images) * _TUNING_SHARE), _ENOUGH_FOR_TUNING))
    if held_out := shuffled_by_name(images)[:count]:
        logger.info("%d of the %s images are kept out for validation.", len(held_out), f"{len(images):,}")
    return held_out


def shuffled_by_name(images: Sequence[AnnotatedImage]) -> list[AnnotatedImage]:
    """An order that does not hang on the seed, and mostly stays when images are added."""
    return sorted(images, key=lambda image: hashlib.sha256(image.path.name.encode(errors="replace")).digest())


def without(images: Sequence[AnnotatedImage], held_out: Sequence[AnnotatedImage]) -> list[AnnotatedImage]:
    paths = {image.path.resolve() for image in held_out}
    names = {path.name for path in paths} | {image.path.name for image in held_out}
    return [image for image in images if image.path.name not in names or image.path.resolve() not in paths]
