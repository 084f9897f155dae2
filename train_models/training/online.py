"""Online sampling: a net's samples are cut anew for each step, and its hard negatives are mined in rounds."""

import contextlib
import functools
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from Detection.cascade.assembly import cascade_of
from Detection.runtimes.networks import LeanNet
from prepare_data.online import negatives, placing
from prepare_data.online.image_cache import ImageCache
from prepare_data.online.stream import LandmarkSet, Mix, OnlineBatches, OnlineSampler
from prepare_data.online.views import upright_views
from prepare_data.pipeline import Preparation
from prepare_data.read_tfrecord_v2 import Batch, queue_samples
from prepare_data.samples import BACKGROUND, FACE, KINDS, LANDMARK, PART, mirror_order
from tensorvision.annotations.checks import decodable
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.support.boxes import iou
from tensorvision.support.files import fingerprint
from tensorvision.support.parallel import parallel_map
from train_models.MTCNN_config import config
from train_models.nets.architectures import FACE_LANDMARKS
from train_models.nets.defaults import ONLINE, ORIGINAL_BATCH_SIZE
from train_models.nets.net_weights import NetWeights
from train_models.training.schedule import Schedule

CACHED_BYTES, CACHED_LANDMARK_BYTES = 1.6e9, 0.3e9
_MOST_LANDMARK_IMAGES = 20_000  # A run draws too few landmark samples to repay the decoding of more.
_MINING_THRESHOLDS, _FRAMING_THRESHOLDS = (0.3, 0.05), (0.6, 0.5)
_FRAMING_IOU = 0.4

logger = logging.getLogger(__name__)


def whole_images(
    images: Sequence[AnnotatedImage], earlier_problems: Sequence[str] = ()
) -> list[AnnotatedImage]:
    """The images that decode. The others are reported, with any earlier problems."""
    problems = Problems(lines=list(earlier_problems))
    whole = decodable(images, problems)
    if images:
        problems.refuse_if_most(images[0].path.parent, "images", len(whole), len(images))
    if problems.lines:
        logger.warning(problems.summary())
    return whole


@dataclass(frozen=True)
class Dataset:
    """The training images, and those with landmarks. All the nets of a command share them."""

    images: ImageCache
    landmarks: ImageCache | None
    mirror_order: Sequence[int] | None
    digest: str

    @classmethod
    def read(cls, preparation: Preparation) -> Dataset:
        """A set that can give no positive or no negative sample is refused."""
        boxes, stretch = preparation.boxes, preparation.stretch
        images = ImageCache(whole_images(boxes.images, boxes.problems.lines), stretch, CACHED_BYTES)
        small, least = placing.face_chances(images) == 0, placing.LEAST_FACE
        if small.all():
            raise UserError(
                f"None of the {len(small):,} boxes can give a sample: all are under {least} pixels"
            )
        if small.any():
            logger.info(
                f"{small.sum():,} of {len(small):,} boxes are under {least} pixels, and give no sample."
            )
        rng = np.random.default_rng(0)
        placing.off_faces(images, lambda: placing.anywhere(images, np.ones(len(images)), 100, rng), 1, rng)

        source = preparation.landmarks
        part = source.images[:: len(source.images) // _MOST_LANDMARK_IMAGES + 1]
        landmarks = ImageCache(whole_images(part, source.problems.lines), stretch, CACHED_LANDMARK_BYTES)
        is_usable = landmarks.points is not None and placing.face_chances(landmarks).any()
        return cls(
            images,
            landmarks if is_usable else None,
            mirror_order(source.points if is_usable else None, preparation.mirror_swaps),
            fingerprint(boxes.fingerprint, source.fingerprint, stretch),
        )

    @property
    def faces(self) -> float:
        """How many boxes there are to learn from. Small and crowded ones count for less."""
        return float(placing.face_chances(self.images).sum())


@dataclass(frozen=True)
class OnlineSamples:
    """A net's crops of `side` pixels. `earlier` are the nets before it, whose false positives are its negatives."""

    net: str
    side: int
    dataset: Dataset
    earlier: Sequence[NetWeights]

    def __str__(self) -> str:
        return f"online samples of {len(self.dataset.images):,} images"

    @property
    def points(self) -> int | None:
        """How many landmarks a landmark sample has, if there are any."""
        landmarks = self.dataset.landmarks
        return None if landmarks is None or landmarks.points is None else landmarks.points.shape[1]

    @functools.cached_property
    def digest(self) -> str:
        return fingerprint(self.dataset.digest, [net.digest() for net in self.earlier])

    @property
    def settings(self) -> dict[str, Any]:
        """What the batches follow from besides the images, for the recipe."""
        return {"mirror": list(self.dataset.mirror_order or ())}

    @functools.cached_property
    def _mix(self) -> Mix:
        usual = ONLINE[self.net]
        size = usual.batch_size if config.BATCH_SIZE == ORIGINAL_BATCH_SIZE else config.BATCH_SIZE
        faces, parts, landmarks = (max(round(size * share), 1) for share in usual.shares)
        counts = {FACE: faces, PART: parts, BACKGROUND: max(size - faces - parts - landmarks, 1)}
        if self.points:
            counts[LANDMARK] = landmarks
        else:
            counts[FACE] += landmarks // 2
        return Mix(counts, placing.Spread(*usual.spread), usual.mined)

    @property
    def steps_per_chunk(self) -> int:
        return self._mix.steps_per_chunk(self.side, self.points or FACE_LANDMARKS)

    def mine(
        self, pool: np.ndarray, own: NetWeights | None, schedule: Schedule, mining_round: int, seed: int
    ) -> np.ndarray:
        """The last round's pool with new false positives, scored by `own`, which is this net as far as it has come.

        Only images that have their turn in the round are mined, and in a short round no more than it has steps.
        """
        images, steps = self.dataset.images, schedule.steps_of(mining_round)
        in_turn = images.in_turn(steps, schedule.steps, self.steps_per_chunk)
        if miners := self.earlier or ([own] if own else []):
            numbers = np.flatnonzero(in_turn)
            numbers = numbers[:: math.ceil(len(numbers) / max(len(steps), images.capacity))]
            # An image that was mined before would show the same mistakes again.
            varied = images.in_turn(range(steps.start), schedule.steps, self.steps_per_chunk) & (
                len(pool) > 0
            )
            detector, seeds = cascade_of(miners, _MINING_THRESHOLDS), [seed, len(self.earlier), mining_round]
            pool = np.concatenate([pool, negatives.false_positives(detector, images, numbers, varied, seeds)])
        if own and len(rows := np.flatnonzero(in_turn[pool["view"]["image"]])):
            pool[rows] = negatives.scored_again(pool[rows], images, LeanNet(own).predict, self.side)
            wrong = int((pool["score"][rows] > 0.5).sum())
            logger.info(f"Of {len(rows):,} mined negatives, {self.net} takes {wrong:,} for faces.")
        return pool

    @contextlib.contextmanager
    def batches(self, seed: int, first_step: int, schedule: Schedule, pool: np.ndarray) -> Iterator[Batch]:
        """Add the queues of the round that `first_step` is in to the default graph."""
        mining_round, counts = schedule.round_at(first_step), self._mix.counts
        sampler = OnlineSampler(
            side=self.side,
            points=self.points or FACE_LANDMARKS,
            mix=self._mix,
            images=self.dataset.images,
            landmarks=self._landmark_set,
            pool=pool,
            steps=schedule.steps_of(mining_round),
            total_steps=schedule.steps,
            seed=[seed, self.side, mining_round, current_cluster().index],
        )
        labels = [label for label in KINDS.values() if label in counts]
        queues = [labels] if self.net == "PNet" else [[label] for label in labels]
        with OnlineBatches(sampler, first_step) as batches:
            sources = [(batches.of(each), sum(counts[label] for label in each)) for each in queues]
            yield queue_samples(sources, sampler.side, sampler.points)

    @functools.cached_property
    def _landmark_set(self) -> LandmarkSet | None:
        """A landmark list draws its boxes in its own way, so its faces are framed as the earlier nets frame them."""
        if (images := self.dataset.landmarks) is None:
            return None
        boxes = images.boxes.copy()
        if self.earlier:
            detector = cascade_of(self.earlier, _FRAMING_THRESHOLDS)

            def reframe(number: int) -> None:
                rows = np.flatnonzero(images.owners == number)
                found = detector.detect(images.pixels(number))[0]
                for row, overlaps in zip(rows, iou(boxes[rows], found, inclusive=True), strict=True):
                    if len(near := np.flatnonzero(overlaps > _FRAMING_IOU)):
                        boxes[row] = found[near[0], :4]

            list(parallel_map(reframe, range(len(images))))
        return LandmarkSet(images, upright_views(images.owners, boxes), self.dataset.mirror_order)
