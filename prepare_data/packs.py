"""Packs: files that each hold the samples of a run of images. They are the unit of resuming and of sharding.

`<folder>/<number>.npy` is an array of `sample_dtype`. `<number>.skipped.txt`, if there is one, lists the images
of the run that gave nothing. The folder's name begins with the format's version.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from Detection.stretch import stretched, stretched_labels
from prepare_data.samples import sample_dtype
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.errors import UserError
from tensorvision.images import read_bgr
from tensorvision.support.console import progress
from tensorvision.support.files import atomic_path, read_text, write_text
from tensorvision.support.parallel import parallel_map
from tensorvision.support.shards import Shard
from train_models.nets.architectures import FACE_LANDMARKS

FOLDER_PREFIX = "packs-v1-"

Sampler = Callable[[np.ndarray, AnnotatedImage, np.random.Generator], np.ndarray]


def read_pack(path: Path) -> np.ndarray:
    """Map a pack's samples, without reading them."""
    if not path.parent.name.startswith(FOLDER_PREFIX):
        raise UserError(f"{path}: this release reads only packs in folders named {FOLDER_PREFIX}*")
    try:
        return np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise UserError(f"{path}: is cut short or damaged; delete it, and it will be made again") from error


@dataclass(frozen=True)
class PackFolder:
    """The packs of `images`. An image's samples depend only on the seed and its place in that list."""

    folder: Path
    images: Sequence[AnnotatedImage]
    images_per_pack: int
    side: int
    points: int = FACE_LANDMARKS
    stretch: float = 1.0

    def paths(self) -> list[Path]:
        count = -(-len(self.images) // self.images_per_pack)
        return [self.folder / f"{number:05}.npy" for number in range(count)]

    def missing(self) -> list[Path]:
        return [path for path in self.paths() if not path.exists()]

    def _image_indices(self, pack: Path) -> range:
        start = int(pack.stem) * self.images_per_pack
        return range(start, min(start + self.images_per_pack, len(self.images)))

    def fill(
        self, make_sampler: Callable[[], Sampler], seed: Sequence[int], shard: Shard, description: str
    ) -> None:
        """Write those of the shard's packs that are not there yet."""
        packs = [path for path in shard.select(self.paths()) if not path.exists()]
        if not packs:
            return
        sampler = make_sampler()

        def sample(index: int) -> np.ndarray | str:
            image = self.images[index]
            try:
                pixels = stretched(read_bgr(image.path), self.stretch)
                return sampler(
                    pixels, stretched_labels(image, self.stretch), np.random.default_rng([*seed, index])
                )
            except UserError as error:
                return f"{image.origin}: {error}"

        indices = [index for pack in packs for index in self._image_indices(pack)]
        results = iter(progress(parallel_map(sample, indices), description, len(indices), unit="image"))
        for pack in packs:
            self._write(pack, list(itertools.islice(results, len(self._image_indices(pack)))))
        next(results, None)  # Ends the threads and the bar.

    def _write(self, pack: Path, results: list[np.ndarray | str]) -> None:
        if skipped := [result for result in results if isinstance(result, str)]:
            write_text(pack.with_suffix(".skipped.txt"), "\n".join(skipped) + "\n")
        arrays = [result for result in results if not isinstance(result, str)]
        dtype = sample_dtype(self.side, self.points)
        header = {"descr": dtype.descr, "fortran_order": False, "shape": (sum(map(len, arrays)),)}
        with atomic_path(pack) as partial, partial.open("wb") as file:
            # Writing the arrays in turn spares joining them, which would double the memory.
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(array.tobytes() for array in arrays)

    def report_skipped(self, problems: Problems) -> None:
        """Add the images that could not be decoded, and refuse if they are most of the set."""
        lines = [
            line
            for file in sorted(self.folder.glob("*.skipped.txt"))
            for line in read_text(file).splitlines()
        ]
        if lines:
            Problems(lines=lines).refuse_if_most(
                self.folder, "images", len(self.images) - len(lines), len(self.images)
            )
        problems.lines += lines
