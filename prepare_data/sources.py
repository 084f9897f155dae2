"""The images that samples are made from, and how many of their boxes can give any."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from Detection.cascade.stretch import stretched_labels
from prepare_data.random_crops import LEAST_FACE, large_enough
from prepare_data.samples import FACE_IOU
from prepare_data.stamps import images_fingerprint
from tensorvision.annotations import holdout
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.errors import UserError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    images: list[AnnotatedImage]
    fingerprint: str
    problems: Problems

    @classmethod
    def read(
        cls, reader: Callable[[Problems], list[AnnotatedImage]], held_out: Sequence[AnnotatedImage]
    ) -> Source:
        problems = Problems()
        images = holdout.without(reader(problems), held_out)
        return cls(images, images_fingerprint(images), problems)

    @property
    def points(self) -> int | None:
        """How many landmarks its faces have, if they have any."""
        counts = (
            len(label.landmarks) // 2 for image in self.images for label in image.labels if label.landmarks
        )
        return next(counts, None)

    def examples(self, stretch: float = 1.0) -> np.ndarray:
        """The N×4 boxes that are to be learnt."""
        labels = (label for image in self.images for label in stretched_labels(image, stretch).labels)
        return np.reshape([label.box for label in labels if not label.ignored], (-1, 4))

    def require_boxes_for_squares(self, stretch: float) -> None:
        """Log how many boxes are too small or too oblong for a square sample, and refuse if all are."""
        boxes = self.examples(stretch)
        sizes = np.sort(boxes[:, 2:] - boxes[:, :2] + 1)
        # The square that overlaps a box most has the box's area.
        shape = np.sqrt(sizes[:, 0] / sizes[:, 1])
        small = ~large_enough(np.maximum(boxes, 0), LEAST_FACE)
        oblong = ~small & (shape / (2 - shape) < FACE_IOU)
        counts = f"{small.sum():,} are under {LEAST_FACE} pixels, and {oblong.sum():,} too far from square"
        if (small | oblong).all():
            raise UserError(f"None of the {len(boxes):,} boxes can give a sample: {counts}")
        if (small | oblong).any():
            logger.info(f"Of {len(boxes):,} boxes, some give no sample: {counts}.")
