"""A set's images, made ready for a course of fresh samples."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from prepare_data.online.pictures import Pictures
from prepare_data.online.placing import LEAST_FACE, face_chances
from prepare_data.pipeline import Preparation
from tensorvision.annotations.checks import decodable
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.errors import UserError
from tensorvision.support.files import fingerprint

_MOST_MARKED = 5000

logger = logging.getLogger(__name__)


def whole_images(
    images: Sequence[AnnotatedImage], earlier_problems: Sequence[str] = ()
) -> list[AnnotatedImage]:
    """Those that decode. The others are reported, with any earlier problems."""
    problems = Problems(lines=list(earlier_problems))
    whole = decodable(images, problems)
    if images:
        problems.refuse_if_most(images[0].path.parent, "images", len(whole), len(images))
    if problems.lines:
        logger.warning(problems.summary())
    return whole


@dataclass(frozen=True)
class Material:
    """It is read when first needed, and once for all the nets."""

    preparation: Preparation

    @functools.cached_property
    def pictures(self) -> Pictures:
        source = self.preparation.boxes
        images = whole_images(source.images, source.problems.lines)
        pictures = Pictures(images, self.preparation.stretch)
        usable = face_chances(pictures) > 0
        if not usable.any():
            raise UserError(
                f"None of the {len(usable):,} boxes can give a sample: all are under {LEAST_FACE} pixels"
            )
        if not usable.all():
            logger.info(
                f"{(~usable).sum():,} of {len(usable):,} boxes are under {LEAST_FACE} pixels, and give no sample."
            )
        return pictures

    @functools.cached_property
    def marked(self) -> Pictures | None:
        """The images with landmarks, or an even part of a very large set of them."""
        source = self.preparation.landmarks
        images = source.images[:: len(source.images) // _MOST_MARKED + 1]
        images = whole_images(images, source.problems.lines)
        pictures = Pictures(images, self.preparation.stretch)
        return pictures if pictures.points is not None and face_chances(pictures).any() else None

    @property
    def points(self) -> int | None:
        return self.preparation.landmarks.points

    @property
    def digest(self) -> str:
        preparation = self.preparation
        return fingerprint(
            preparation.boxes.fingerprint, preparation.landmarks.fingerprint, preparation.stretch
        )
