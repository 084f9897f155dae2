"""Image loading, as in MTCNN-Tensorflow's `prepare_data/loader.py`."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from tensorvision.images import read_bgr
from tensorvision.support.files import PathLike


class TestLoader:
    """An iterator over the images at the paths `imdb`, each decoded as H×W×3 uint8 BGR when its turn comes.

    Images come one at a time, whatever the `batch_size`. With `shuffle`, each `reset` shuffles the list in place,
    so that it still names the images in the order in which they come.
    """

    __test__ = False  # The name would make pytest collect it from users' tests.

    def __init__(self, imdb: Iterable[PathLike], batch_size: int = 1, shuffle: bool = False) -> None:
        self.imdb = imdb if isinstance(imdb, list) else list(imdb)
        self.size, self.batch_size, self.shuffle = len(self.imdb), batch_size, shuffle
        self.reset()

    def reset(self) -> None:
        """Start again."""
        if self.shuffle:
            self.imdb[:] = [self.imdb[index] for index in np.random.permutation(self.size)]
        self._waiting = iter(self.imdb)

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> np.ndarray:
        return read_bgr(next(self._waiting))

    next = __next__
