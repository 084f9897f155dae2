"""Image loading, as in MTCNN-Tensorflow's `prepare_data/loader.py`."""

from collections.abc import Iterable, Iterator

import numpy as np

from tensorvision.images import read_bgr
from tensorvision.support.files import PathLike


class TestLoader:
    """Iterates over the images at `paths`, decoding each as H×W×3 uint8 BGR when its turn comes."""

    __test__ = False  # The name would make pytest collect it from users' tests.

    def __init__(self, paths: Iterable[PathLike]) -> None:
        self.paths = list(paths)
        self.size = len(self.paths)

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(read_bgr, self.paths)
