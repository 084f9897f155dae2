"""Which samples a step trains on, and whether they are mirrored: a function of the seed and the step alone."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from prepare_data.samples import FACE_MIRROR_ORDER

_SHUFFLE_STREAM, _MIRROR_STREAM = 0, 1


@dataclass(frozen=True)
class SampleOrder:
    """Every pass over a file is a new shuffle of all of it. The workers take its batches in turn."""

    seed: int = 0
    first_step: int = 0
    mirrors: bool = False
    worker: int = 0
    workers: int = 1
    mirror_order: Sequence[int] | None = FACE_MIRROR_ORDER

    def batches(self, file_number: int, size: int, batch_size: int) -> Iterator[tuple[np.ndarray, bool]]:
        """From `first_step` on, the rows to take from a file of `size` samples, and whether to mirror them."""

        @functools.lru_cache(maxsize=2)
        def shuffle(number: int) -> np.ndarray:
            return np.random.default_rng([self.seed, _SHUFFLE_STREAM, file_number, number]).permutation(size)

        turn = self.first_step * self.workers + self.worker
        while True:
            start, end = turn * batch_size, (turn + 1) * batch_size
            passes = range(start // size, (end - 1) // size + 1)
            rows = [shuffle(number)[max(start - number * size, 0) : end - number * size] for number in passes]
            # One draw for the whole batch, so it does not depend on the file.
            mirrored = (
                self.mirrors and np.random.default_rng([self.seed, _MIRROR_STREAM, turn]).random() < 0.5
            )
            yield np.concatenate(rows), mirrored
            turn += self.workers
