"""The inputs of a detection command, each with the places of its drawing and its crops."""

import contextlib
import functools
import itertools
import os
import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tensorvision.images import WRITABLE_SUFFIXES, write_bgr
from tensorvision.support.files import PathLike, atomic_path, file_digest
from tensorvision.support.ledger import UNKNOWN_SOURCE
from tensorvision.support.media import MediaFile, find_media
from tensorvision.support.outputs import NameChooser, OutputFolder, Source

_CROP_NAME = re.compile(r"(?P<stem>.*)_face[0-9_]+(-[0-9]+)?\.png", re.DOTALL)


def source_of(file: MediaFile) -> Source:
    """A file is known by its content, since a memory card brings other photos under the same names.

    What cannot be read twice, such as a camera, is a new source each time.
    """

    @functools.cache
    def digest() -> str:
        with contextlib.suppress(OSError):  # Decoding it will say what is wrong.
            if file.address is None and os.path.isfile(file.path):
                return file_digest(file.path)
        return uuid.uuid4().hex

    return digest


@dataclass(frozen=True)
class Drawing:
    """The place of an input's drawing. Without a `source` the user has named it, and it needs no note."""

    folder: OutputFolder
    reserved: Path
    source: Source | None = None

    @classmethod
    def reserve(cls, folder: OutputFolder, wanted: Path, source: Source) -> Drawing:
        return cls(folder, folder.reserve(wanted, source), source)

    @property
    def path(self) -> Path:
        return self.folder.place_of(self.reserved)

    def writing(self) -> contextlib.AbstractContextManager[Path]:
        return self.folder.writing(self.reserved) if self.source else atomic_path(self.reserved)

    def save(self, pixels: np.ndarray, page: int | None) -> None:
        """Later pages are saved beside the first, under names of their own."""
        writing: contextlib.AbstractContextManager[Path]
        if page:
            wanted = self.path.with_stem(f"{self.path.stem}_frame{page:06}")
            writing = self.folder.writing(self.folder.reserve(wanted, self.source))
        else:
            writing = self.writing()
        with writing as partial:
            write_bgr(partial, pixels)


class _CropStems:
    """Chooses how the names of each source's crops begin, so that the crops of two are never mixed."""

    def __init__(self, folder: OutputFolder) -> None:
        self.folder = folder
        self._listings = functools.cache(self._crops_by_stem)
        self._names = NameChooser(self._owner)

    @staticmethod
    def _crops_by_stem(place: Path) -> dict[str, list[Path]]:
        crops: dict[str, list[Path]] = {}
        for path in place.glob("*.png") if os.path.isdir(place) else ():
            if parts := _CROP_NAME.fullmatch(path.name):
                crops.setdefault(parts["stem"].casefold(), []).append(path)
        return crops

    def _owner(self, name: Path) -> str | None:
        sources = map(self.folder.ledger.source_of, self._listings(name.parent).get(name.stem.casefold(), ()))
        return next((source for source in sources if source not in (None, UNKNOWN_SOURCE)), None)

    def choose(self, file: MediaFile, source: Source) -> Path:
        wanted = self.folder.path / file.relative.parent / f"{file.relative.stem}.png"
        if file.address is None:
            return self._names.choose(wanted, source)
        # Another camera's command may have begun to write here.
        present = self._crops_by_stem(wanted.parent)
        names = (self._names.choose(wanted, source) for _ in itertools.count())
        return next(name for name in names if name.stem.casefold() not in present)


class Crops:
    """The crops of one input. A file's names are chosen at once, and a recording's at its first face."""

    def __init__(self, stems: _CropStems, file: MediaFile, source: Source) -> None:
        self._folder, self._source = stems.folder, source
        self._name = functools.cache(lambda: stems.choose(file, source))
        self._is_recording = file.address is not None
        if not self._is_recording:
            self._name()

    def save(self, crops: Iterable[np.ndarray], frame: int | None) -> None:
        start = "_face" if frame is None else f"_face{frame:06}_"
        paths = (
            self._name().with_stem(f"{self._name().stem}{start}{number}") for number in itertools.count()
        )
        for crop, path in zip(crops, paths, strict=False):
            with self._folder.writing(self._folder.reserve(path, self._source)) as partial:
                write_bgr(partial, crop)
        # An earlier run may have found more, and those would pass for this run's.
        for path in () if self._is_recording else itertools.takewhile(os.path.lexists, paths):
            if self._folder.is_free(path, self._source):
                path.unlink()


@dataclass(frozen=True)
class Job:
    """An input and its outputs."""

    file: MediaFile
    picture: Drawing | None = None
    crops: Crops | None = None


def plan_jobs(
    inputs: Sequence[PathLike],
    subject: str,
    draw: PathLike | None,
    crops: PathLike | None = None,
    skip: Sequence[Path] = (),
) -> list[Job]:
    """Each input file, with its drawing and its crops in these folders, if they are given.

    `subject`, such as "faces", tells the two systems' outputs apart. The subfolders `skip` hold no inputs.
    """
    drawn = OutputFolder(draw, f"draw {subject}") if draw else None
    cropped = OutputFolder(crops, f"crop {subject}") if crops else None
    folders = [folder for folder in (drawn, cropped) if folder]
    files = find_media(
        inputs,
        [*skip, *(folder.path for folder in folders)],
        lambda path: any(folder.holds_output(path) for folder in folders),
    )
    for folder in folders:
        folder.protect(file.path for file in files if file.address is None)
    stems = _CropStems(cropped) if cropped else None

    def plan(file: MediaFile) -> Job:
        if file.problem:
            return Job(file)
        source = source_of(file)
        picture = Drawing.reserve(drawn, drawn.path / _picture_name(file), source) if drawn else None
        if cropped and picture:
            cropped.protect([picture.path])
        return Job(file, picture, Crops(stems, file, source) if stems else None)

    return list(map(plan, files))


def _picture_name(file: MediaFile) -> Path:
    if file.is_video:
        return file.relative.with_suffix(".mp4")
    return (
        file.relative if file.relative.suffix.lower() in WRITABLE_SUFFIXES else Path(f"{file.relative}.png")
    )
