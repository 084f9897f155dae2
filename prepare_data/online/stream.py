"""The endless stream of online samples. A step's batch follows from the seed, the step and the mined pool alone."""

import functools
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from prepare_data.online import placing
from prepare_data.online.appearance import occlude, recoloured
from prepare_data.online.image_cache import ImageCache
from prepare_data.online.placing import FACE_IOU, PART_IOU, Spread
from prepare_data.online.views import box_offsets, cut, landmark_fractions, upright_views
from prepare_data.samples import BACKGROUND, FACE, LANDMARK, PART, sample_dtype

_CHUNK_BYTES = 48 * 2**20
_PART_SPREAD, _BESIDE_SPREAD, _MINED_SPREAD = Spread(0.2, 0.28), Spread(0.45, 0.6), Spread(0.05, 0.08)
_LANDMARK_SPREAD = Spread(0.07, 0.13)
_LEAST_CHANCE = 0.03  # Of a mined negative that the net gets right, where one that it is sure of has 1.


@dataclass(frozen=True)
class Mix:
    """What a net's batches are made of.

    Attributes:
        counts: The samples of each label in a batch.
        spread: Of the face samples.
        mined: The share of the negatives that comes from the pool. Of the rest, a third lies beside faces.
    """

    counts: Mapping[int, int]
    spread: Spread
    mined: float

    def steps_per_chunk(self, side: int, points: int) -> int:
        return max(_CHUNK_BYTES // (sum(self.counts.values()) * sample_dtype(side, points).itemsize), 1)


@dataclass(frozen=True)
class LandmarkSet:
    """Images with landmarks.

    Attributes:
        squares: The views that a detector has of their faces.
        mirror_order: Which point becomes which in a mirror; without it, the samples are not mirrored.
    """

    images: ImageCache
    squares: np.ndarray
    mirror_order: Sequence[int] | None


@dataclass(frozen=True, kw_only=True)
class OnlineSampler:
    """The samples of `steps`, which are one mining round of a run of `total_steps`.

    They are made a chunk of steps at a time, since each image is then visited once for many crops.
    """

    side: int
    points: int
    mix: Mix
    images: ImageCache
    landmarks: LandmarkSet | None
    pool: np.ndarray
    steps: range
    total_steps: int
    seed: Sequence[int]

    @property
    def steps_per_chunk(self) -> int:
        return min(self.mix.steps_per_chunk(self.side, self.points), len(self.steps))

    @functools.cached_property
    def _faces(self) -> tuple[np.ndarray, np.ndarray]:
        return upright_views(self.images.owners, self.images.boxes), placing.face_chances(self.images)

    def _take_turn(self, images: ImageCache, chunk: int) -> np.ndarray:
        """A mask of the images that a chunk is cut from. The cache drops the others."""
        steps = self.steps[chunk * self.steps_per_chunk :][: self.steps_per_chunk]
        in_turn = images.in_turn(steps, self.total_steps, self.mix.steps_per_chunk(self.side, self.points))
        images.keep_only(in_turn)
        return in_turn

    def chunk(self, number: int) -> dict[int, np.ndarray]:
        """For each label, the samples of `steps_per_chunk` steps."""
        rng, steps = np.random.default_rng([*self.seed, number]), self.steps_per_chunk
        wanted = {label: count * steps for label, count in self.mix.counts.items()}
        squares, chances = self._faces
        in_turn = self._take_turn(self.images, number)
        chances = _among(chances, in_turn[self.images.owners])

        faces = placing.on_faces(squares, chances, wanted[FACE], self.mix.spread, (FACE_IOU, np.inf), rng)
        parts = placing.on_faces(squares, chances, wanted[PART], _PART_SPREAD, (PART_IOU, FACE_IOU), rng)
        negatives = self._negatives(wanted[BACKGROUND], in_turn, chances, rng)
        samples = self._cut(self.images, np.concatenate([faces[0], parts[0], negatives]), rng)
        occlude(samples["pixels"], rng)
        kinds = dict(
            zip(
                (FACE, PART, BACKGROUND),
                np.split(samples, np.cumsum([wanted[FACE], wanted[PART]])),
                strict=True,
            )
        )
        for label, (views, which) in {FACE: faces, PART: parts}.items():
            kinds[label]["roi"] = box_offsets(views, self.images.boxes[which])
        if self.landmarks:
            kinds[LANDMARK] = self._landmark_samples(self.landmarks, wanted[LANDMARK], number, rng)
        for label, of_kind in kinds.items():
            of_kind["label"] = label
        return {label: of_kind.reshape(steps, -1) for label, of_kind in kinds.items()}

    def _negatives(
        self, count: int, in_turn: np.ndarray, face_chances: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        drawn, pool = count * 5 // 4 + 100, self.pool[in_turn[self.pool["view"]["image"]]]
        pool_chances = pool["score"].astype(float) + _LEAST_CHANCE

        def propose() -> np.ndarray:
            mined = pool["view"][placing.draw(pool_chances, int(drawn * self.mix.mined), rng)]
            beside = self._faces[0][placing.draw(face_chances, (drawn - len(mined)) // 3, rng)]
            return np.concatenate(
                [
                    placing.jittered(mined, _MINED_SPREAD, rng),
                    placing.jittered(beside, _BESIDE_SPREAD, rng),
                    placing.anywhere(
                        self.images, in_turn.astype(float), drawn - len(mined) - len(beside), rng
                    ),
                ]
            )

        return placing.off_faces(self.images, propose, count, rng)

    def _landmark_samples(
        self, landmarks: LandmarkSet, count: int, chunk: int, rng: np.random.Generator
    ) -> np.ndarray:
        images = landmarks.images
        assert images.points is not None
        chances = _among(placing.face_chances(images), self._take_turn(images, chunk)[images.owners])
        views, faces = placing.on_faces(
            landmarks.squares, chances, count, _LANDMARK_SPREAD, (0.55, np.inf), rng
        )
        points = images.points[faces]
        if landmarks.mirror_order is None:
            views["mirrored"] = False
        else:
            points[views["mirrored"]] = points[views["mirrored"]][:, landmarks.mirror_order]
        samples = self._cut(images, views, rng)
        samples["landmark"] = landmark_fractions(views, points)
        return samples

    def _cut(self, images: ImageCache, views: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        samples = np.zeros(len(views), sample_dtype(self.side, self.points))
        for number, rows in placing.by_image(views):
            samples["pixels"][rows] = recoloured(cut(images.pixels(number), views[rows], self.side), rng)
        return samples


def _among(chances: np.ndarray, in_turn: np.ndarray) -> np.ndarray:
    """The chances of the faces in turn alone; or of all, if none of those can be drawn."""
    return chances * in_turn if (chances * in_turn).any() else chances


class OnlineBatches:
    """A sampler's batches from `first_step` on, for several queues that draw side by side.

    As a context manager it makes the next chunk while the present one is trained on.
    """

    def __init__(self, sampler: OnlineSampler, first_step: int) -> None:
        self._sampler, self._skipped = sampler, first_step - sampler.steps.start
        self._steps = sampler.steps_per_chunk
        self._last_chunk = (len(sampler.steps) - 1) // self._steps
        self._chunks: dict[int, Future[dict[int, np.ndarray]]] = {}
        self._maker, self._lock = ThreadPoolExecutor(1, "online samples"), threading.Lock()

    def __enter__(self) -> OnlineBatches:
        return self

    def __exit__(self, *_: object) -> None:
        self._maker.shutdown(cancel_futures=True)

    def _chunk(self, number: int) -> dict[int, np.ndarray]:
        with self._lock:
            # The queues read ahead, also beyond the end, where anything will do.
            number = min(number, self._last_chunk)
            for each in sorted({number, min(number + 1, self._last_chunk)} - self._chunks.keys()):
                self._chunks[each] = self._maker.submit(self._sampler.chunk, each)
            self._chunks.pop(number - 2, None)
            wanted = self._chunks[number]
        return wanted.result()

    def of(self, labels: Sequence[int]) -> Iterator[np.ndarray]:
        """Each step's samples of these labels."""
        for step in itertools.count(self._skipped):
            chunk = self._chunk(step // self._steps)
            yield np.concatenate([chunk[label][step % self._steps] for label in labels])
