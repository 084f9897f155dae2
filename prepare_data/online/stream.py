"""The endless stream of fresh samples. A step's batch follows from the seed, the step and the mined pool alone."""

import functools
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from prepare_data.online import placing
from prepare_data.online.colours import recoloured
from prepare_data.online.pictures import Pictures
from prepare_data.online.placing import FACE_IOU, PART_IOU, Spread
from prepare_data.online.views import box_offsets, cut, landmark_fractions, upright_views
from prepare_data.samples import BACKGROUND, FACE, LANDMARK, PART, sample_dtype
from train_models.nets.architectures import FACE_LANDMARKS

_CHUNK_BYTES = 48 * 2**20
_CHUNKS_PER_GROUP = 8
_PART_SPREAD, _BESIDE_SPREAD, _MINED_SPREAD = Spread(0.2, 0.28), Spread(0.45, 0.6), Spread(0.05, 0.08)
_LANDMARK_SPREAD = Spread(0.07, 0.13)
_LEAST_CHANCE = 0.03  # Of a mined background that the net gets right, where one that it is sure of has 1.


@dataclass(frozen=True)
class Mix:
    """What a net's batches are made of.

    Attributes:
        counts: The samples of each label in a batch.
        spread: Of the face samples.
        mined: The share of the backgrounds that comes from the pool. Of the rest, a third lies beside faces.
    """

    counts: Mapping[int, int]
    spread: Spread
    mined: float


@dataclass(frozen=True)
class FreshSamples:
    """Samples are made a chunk of steps at a time, since each image is then visited once for many crops.

    Attributes:
        marked: The images with landmarks, if any, and `marked_squares` the views that a detector has of their faces.
        mirror_order: Which point becomes which in a mirror; without it, landmark samples are not mirrored.
    """

    side: int
    mix: Mix
    pictures: Pictures
    pool: np.ndarray
    marked: Pictures | None
    marked_squares: np.ndarray
    mirror_order: Sequence[int] | None
    seed: Sequence[int]

    @property
    def points(self) -> int:
        return (
            FACE_LANDMARKS
            if self.marked is None or self.marked.points is None
            else self.marked.points.shape[1]
        )

    @property
    def steps_per_chunk(self) -> int:
        return max(
            _CHUNK_BYTES // (sum(self.mix.counts.values()) * sample_dtype(self.side, self.points).itemsize), 1
        )

    @functools.cached_property
    def _faces(self) -> tuple[np.ndarray, np.ndarray]:
        return upright_views(self.pictures.owners, self.pictures.boxes), placing.face_chances(self.pictures)

    def chunk(self, number: int, steps: int) -> dict[int, np.ndarray]:
        """For each label, the samples of so many steps."""
        rng = np.random.default_rng([*self.seed, number])
        wanted = {label: count * steps for label, count in self.mix.counts.items()}
        squares, chances = self._faces
        at_hand = _in_turn(self.pictures, number)
        chances = _among(chances, at_hand[self.pictures.owners])

        faces = placing.on_faces(squares, chances, wanted[FACE], self.mix.spread, (FACE_IOU, np.inf), rng)
        parts = placing.on_faces(squares, chances, wanted[PART], _PART_SPREAD, (PART_IOU, FACE_IOU), rng)
        backgrounds = self._backgrounds(wanted[BACKGROUND], at_hand, chances, rng)
        samples = self._cut(self.pictures, np.concatenate([faces[0], parts[0], backgrounds]), rng)
        kinds = dict(
            zip(
                (FACE, PART, BACKGROUND),
                np.split(samples, np.cumsum([wanted[FACE], wanted[PART]])),
                strict=True,
            )
        )
        for label, (views, which) in {FACE: faces, PART: parts}.items():
            kinds[label]["roi"] = box_offsets(views, self.pictures.boxes[which])
        if LANDMARK in wanted:
            kinds[LANDMARK] = self._landmark_samples(wanted[LANDMARK], number, rng)
        for label, of_kind in kinds.items():
            of_kind["label"] = label
        return {label: of_kind.reshape(steps, -1) for label, of_kind in kinds.items()}

    def _backgrounds(
        self, count: int, at_hand: np.ndarray, face_chances: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        drawn = count * 5 // 4 + 100
        pool_chances = (self.pool["score"].astype(float) + _LEAST_CHANCE) * at_hand[
            self.pool["view"]["image"]
        ]
        mined = self.pool["view"][placing.draw(pool_chances, int(drawn * self.mix.mined), rng)]
        beside = self._faces[0][placing.draw(face_chances, (drawn - len(mined)) // 3, rng)]
        views = np.concatenate(
            [
                placing.jittered(mined, _MINED_SPREAD, rng),
                placing.jittered(beside, _BESIDE_SPREAD, rng),
                placing.anywhere(self.pictures, at_hand.astype(float), drawn - len(mined) - len(beside), rng),
            ]
        )
        clear = np.zeros(len(views), bool)
        for number, rows in placing.by_image(views):
            clear[rows] = placing.clear_of_faces(views[rows], self.pictures, number)
        return views[np.resize(rng.permutation(np.flatnonzero(clear)), count)]

    def _landmark_samples(self, count: int, number: int, rng: np.random.Generator) -> np.ndarray:
        assert self.marked is not None and self.marked.points is not None
        chances = _among(placing.face_chances(self.marked), _in_turn(self.marked, number)[self.marked.owners])
        views, faces = placing.on_faces(
            self.marked_squares, chances, count, _LANDMARK_SPREAD, (0.55, np.inf), rng
        )
        points = self.marked.points[faces]
        if self.mirror_order is None:
            views["mirrored"] = False
        else:
            points[views["mirrored"]] = points[views["mirrored"]][:, self.mirror_order]
        samples = self._cut(self.marked, views, rng)
        samples["landmark"] = landmark_fractions(views, points)
        return samples

    def _cut(self, pictures: Pictures, views: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        samples = np.zeros(len(views), sample_dtype(self.side, self.points))
        for number, rows in placing.by_image(views):
            samples["pixels"][rows] = recoloured(cut(pictures.pixels(number), views[rows], self.side), rng)
        return samples


def _in_turn(pictures: Pictures, chunk: int) -> np.ndarray:
    return pictures.groups == chunk // _CHUNKS_PER_GROUP % pictures.group_count


def _among(chances: np.ndarray, at_hand: np.ndarray) -> np.ndarray:
    return chances * at_hand if (chances * at_hand).any() else chances


class FreshBatches:
    """The batches of the steps `start` to `end`, from `first_step` on, for several queues that draw side by side.

    As a context manager it makes the next chunk while the present one is trained on.
    """

    def __init__(self, samples: FreshSamples, start: int, end: int, first_step: int) -> None:
        self._samples, self._start, self._first_step = samples, start, first_step
        self._steps = min(samples.steps_per_chunk, end - start)
        self._last_chunk = (end - 1 - start) // self._steps
        self._chunks: dict[int, Future[dict[int, np.ndarray]]] = {}
        self._maker, self._lock = ThreadPoolExecutor(1, "fresh samples"), threading.Lock()

    def __enter__(self) -> "FreshBatches":
        return self

    def __exit__(self, *_: object) -> None:
        self._maker.shutdown(cancel_futures=True)

    def _chunk(self, number: int) -> dict[int, np.ndarray]:
        with self._lock:
            # The queues read ahead, also beyond the end, where anything will do.
            number = min(number, self._last_chunk)
            for each in {number, min(number + 1, self._last_chunk)} - self._chunks.keys():
                self._chunks[each] = self._maker.submit(self._samples.chunk, each, self._steps)
            self._chunks.pop(number - 2, None)
            wanted = self._chunks[number]
        return wanted.result()

    def of(self, labels: Sequence[int]) -> Iterator[np.ndarray]:
        """Each step's samples of these labels."""
        for step in itertools.count(self._first_step - self._start):
            chunk = self._chunk(step // self._steps)
            yield np.concatenate([chunk[label][step % self._steps] for label in labels])
