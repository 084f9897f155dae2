"""The images, folders and videos that a command is given, and where its pictures go."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tensorvision.errors import UserError
from tensorvision.images import IMAGE_SUFFIXES
from tensorvision.support.files import PathLike, atomic_path

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"})
_DEFAULT_FPS = 25.0
# These list their frames; for the others the count is a guess. A trimmed clip still lists some that it hides.
_INDEXED_SUFFIXES = (".avi", ".mp4", ".m4v", ".mov")
_LEAST_SHARE_OF_FRAMES = 0.75

# Failures are reported in one line of ours, not in the decoders' logs.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


@dataclass(frozen=True)
class MediaFile:
    """An input file, and its name below the folder that it was found in."""

    path: Path
    relative: Path

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


def find_media(inputs: Iterable[PathLike], skip: Iterable[PathLike] = ()) -> list[MediaFile]:
    """Expand folders, at any depth and in order of name, leaving out hidden files and the subfolders `skip`.

    Any other input is kept as it is, so that reading it can say what is wrong.
    """
    skipped = {Path(folder).resolve() for folder in skip}
    found = []
    for given in map(Path, inputs):
        if not given.is_dir():
            found.append(MediaFile(given, Path(given.name)))
            continue
        paths: list[Path] = []
        for parent, folders, names in os.walk(given):
            folders[:] = [f for f in folders if f[0] != "." and Path(parent, f).resolve() not in skipped]
            paths += (Path(parent, name) for name in names if name[0] != ".")
        paths = sorted(path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES)
        if not paths:
            raise UserError(f"{given}: holds no images or videos")
        found += (MediaFile(path, path.relative_to(given)) for path in paths)
    return found


def output_paths(wanted: Sequence[Path], inputs: Iterable[PathLike]) -> list[Path]:
    """The `wanted` paths, with `-2`, `-3`... added to any that would replace an input or another output."""

    def identity(path: PathLike) -> str:
        return str(Path(path).resolve()).casefold()  # Many file systems ignore case.

    taken = set(map(identity, inputs))
    numbers: dict[str, Iterator[int]] = {}
    chosen = []
    for path in wanted:
        candidate = path
        while identity(candidate) in taken:
            number = next(numbers.setdefault(identity(path), itertools.count(2)))
            candidate = path.with_stem(f"{path.stem}-{number}")
        taken.add(identity(candidate))
        chosen.append(candidate)
    return chosen


@contextlib.contextmanager
def _capture(path: PathLike) -> Iterator[cv2.VideoCapture]:
    if not Path(path).is_file():
        raise UserError(f"{path}: No such file or directory")
    # An absolute path cannot be taken for an address or a device.
    capture = cv2.VideoCapture(str(Path(path).resolve()))
    try:
        if not capture.isOpened():
            raise UserError(f"{path}: not a video that can be read, or cut short")
        yield capture
    finally:
        capture.release()


def video_fps(path: PathLike) -> float:
    with _capture(path) as capture:
        return capture.get(cv2.CAP_PROP_FPS) or _DEFAULT_FPS


def read_video(path: PathLike) -> Iterator[np.ndarray]:
    """A video's frames, as H×W×3 uint8 BGR."""
    with _capture(path) as capture:
        count = 0
        while (result := capture.read())[0]:
            count += 1
            yield result[1]
        if not count:
            raise UserError(f"{path}: has no frame that can be decoded")
        listed = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        if Path(path).suffix.lower() in _INDEXED_SUFFIXES and count < _LEAST_SHARE_OF_FRAMES * listed:
            raise UserError(
                f"{path}: is cut short or damaged; only {count} of its {listed} frames can be decoded"
            )


@contextlib.contextmanager
def video_writer(path: PathLike, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Give a function that appends a BGR frame to the MPEG-4 video `path` (`.mp4`, `.avi`, `.mov`, `.mkv`)."""
    writer = cv2.VideoWriter()
    with atomic_path(path) as partial:

        def append(frame: np.ndarray) -> None:
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            if not writer.isOpened() and not writer.open(
                str(partial.resolve()), codec, fps, frame.shape[1::-1]
            ):
                raise UserError(f"{path}: cannot be written as a video; use a name that ends in .mp4")
            writer.write(frame)

        try:
            yield append
        finally:
            writer.release()
