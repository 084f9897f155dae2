"""Packs: files that each hold the samples of consecutive images. They are the unit of resuming and of sharding.

`<folder>/<number>.npy` is an array of `sample_dtype`. `<number>.skipped.txt`, if there is one, lists the
images that could not be used. The folder's name begins with the format's version.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from Detection.cascade.stretch import stretched, stretched_labels
from prepare_data.samples import sample_dtype
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.errors import UserError
from tensorvision.images import read_bgr
from tensorvision.support.console import progress
from tensorvision.support.files import atomic_path, read_text, write_text
from tensorvision.support.parallel import core_count, parallel_map
from tensorvision.support.shards import Shard
from train_models.nets.architectures import FACE_LANDMARKS

FOLDER_PREFIX = "packs-v1-"
_PIXELS_PER_TASK = 8_000_000
_MOST_DECODERS = 4  # Each holds two tasks' pictures, and more would only wait for the sampler.

Sampler = Callable[[np.ndarray, AnnotatedImage, np.random.Generator], np.ndarray]


def read_pack(path: Path) -> np.ndarray:
    """Map a pack's samples, without reading them."""
    if not path.parent.name.startswith(FOLDER_PREFIX):
        raise UserError(f"{path}: this release reads only packs in folders named {FOLDER_PREFIX}*")
    try:
        return np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise UserError(f"{path}: is cut short or damaged; delete it, and it will be made again") from error


def _or_cause(image: AnnotatedImage, work: Callable[[], np.ndarray]) -> np.ndarray | str:
    try:
        return work()
    except UserError as error:
        return f"{image.origin}: {error}"


@dataclass(frozen=True)
class PackFolder:
    """The packs of `images`. An image's samples depend only on the seed and its index in that list."""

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
        self,
        make_sampler: Callable[[], Sampler],
        seed: Sequence[int],
        shard: Shard,
        description: str,
        runs_nets: bool = False,
    ) -> None:
        """Write those of the shard's packs that are not there yet.

        Only a sampler that `runs_nets` gains from threads. The others would only compete for the GIL.
        """
        packs = [path for path in shard.select(self.paths()) if not path.exists()]
        if not packs:
            return
        sampler = make_sampler()

        def sample(index: int, pixels: np.ndarray | str) -> np.ndarray | str:
            if isinstance(pixels, str):
                return pixels
            image = stretched_labels(self.images[index], self.stretch)
            return _or_cause(image, lambda: sampler(pixels, image, np.random.default_rng([*seed, index])))

        indices = [index for pack in packs for index in self._image_indices(pack)]
        sampled = (
            parallel_map(lambda index: sample(index, self._picture(self.images[index])), indices)
            if runs_nets
            else map(sample, indices, self._pictures([self.images[index] for index in indices]), strict=True)
        )
        results = iter(progress(sampled, description, len(indices), unit="image"))
        for pack in packs:
            self._write(pack, list(itertools.islice(results, len(self._image_indices(pack)))))
        next(results, None)  # Ends the threads and the bar.

    def _picture(self, image: AnnotatedImage, contents: bytes | None = None) -> np.ndarray | str:
        return _or_cause(image, lambda: stretched(read_bgr(image.path, contents), self.stretch))

    def _pictures(self, images: list[AnnotatedImage]) -> Iterator[np.ndarray | str]:
        """The images, decoded ahead. A thread takes several and opens no file, so that it seldom needs the GIL."""
        ends = np.cumsum([math.prod(image.size or ()) for image in images])
        cuts = np.flatnonzero(np.diff(ends // _PIXELS_PER_TASK, prepend=-1, append=-1))
        tasks = (
            [(image, image.path.read_bytes()) for image in images[start:stop]]
            for start, stop in itertools.pairwise(cuts)
        )
        threads = min(core_count(), _MOST_DECODERS)
        for pictures in parallel_map(lambda task: [self._picture(*each) for each in task], tasks, threads):
            yield from pictures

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
