"""Finds the image file that an annotation means."""

import functools
import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.annotations.rows import UNKNOWN_ROW, is_csv, without_image_suffix
from tensorvision.images import IMAGE_SUFFIXES

Item = TypeVar("Item")

_IMAGE_FOLDERS = (
    *("", "images", "JPEGImages", "image_2", "WIDER_{split}/images", "{split}", "images/{split}"),
    *("img_celeba", "Img/img_celeba", "JPEGImages/{split}", "training/image_2", "Images"),
)
_NAMES_PROBED = 20


class _Match(NamedTuple):
    """A file that is not `exact` has another suffix or folder than was written, or not its label file's stem."""

    path: Path
    exact: bool


def probed(items: Sequence[Item]) -> Sequence[Item]:
    """A few items from all over a set, enough to tell where its files are."""
    return items[:: max(1, len(items) // _NAMES_PROBED)]


def folders_near(path: Path) -> list[Path]:
    """The places where data sets keep the images of this annotation file or folder, the likeliest first."""
    home = path if path.is_dir() else path.parent
    above = home.resolve().parent
    bases = [home, above]
    if above.name.lower() in ("imagesets", "annotations", "labels"):
        bases.append(above.parent)
    splits = [*path.stem.split("_"), home.name]
    names = dict.fromkeys(pattern.format(split=split) for pattern in _IMAGE_FOLDERS for split in splits)
    return [base / name for base in bases for name in names if os.path.isdir(base / name)]


def _images_by_stem(folder: Path) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name in sorted(os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ()):
        stem, suffix = os.path.splitext(name)
        if suffix.lower() in IMAGE_SUFFIXES:
            # macOS writes accented letters in two parts.
            names[unicodedata.normalize("NFC", stem)].append(name)
    return names


def _written(image: AnnotatedImage) -> str:
    return str(image.path).replace("\\", "/")


def _tails(name: str) -> Iterator[str]:
    """The name with ever fewer of its folders, which may be those of the machine that it was labelled on."""
    parts = name.split("/")
    return ("/".join(parts[start:]) for start in range(1, len(parts)))


class _Search:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._listing = functools.cache(_images_by_stem)

    def _named(self, folder: Path, name: str) -> _Match | None:
        forms = dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)])
        if path := next(filter(os.path.isfile, (folder / form for form in forms)), None):
            return _Match(path, True)
        for form in forms:
            stem = folder / without_image_suffix(form)
            if names := self._listing(stem.parent).get(unicodedata.normalize("NFC", stem.name)):
                best = min(names, key=lambda found: not found.lower().endswith(".jpg"))
                return _Match(stem.parent / best, without_image_suffix(form) == form)
        return None

    def find(self, folder: Path, image: AnnotatedImage) -> _Match | None:
        name, own = _written(image), image.own_name
        loose = [name, *_tails(name)]
        if own is not None:
            # Renaming or copying a picture with its label file leaves the old name inside.
            written_folder, written_file = posixpath.split(name)
            stem = posixpath.basename(own)
            file = written_file if without_image_suffix(written_file) == stem else stem
            for place in dict.fromkeys([posixpath.dirname(own), written_folder]):
                is_foreign = place == written_folder and posixpath.isabs(place)
                if not is_foreign and (match := self._named(folder, posixpath.join(place, file))):
                    return _Match(match.path, True)
            loose = [*_tails(own), *loose]
        for spelling in loose:
            if match := self._named(folder, spelling):
                return _Match(match.path, match.exact and own is None and spelling == name)
        return None

    def best_folder(self, folders: Sequence[Path], images: Sequence[AnnotatedImage]) -> Path:
        def found_in(folder: Path) -> tuple[int, int]:
            matches = [match for image in probed(images) if (match := self.find(folder, image))]
            return len({match.path for match in matches}), sum(match.exact for match in matches)

        return max(folders, key=found_in) if len(folders) > 1 else folders[0]


def with_image_files(
    images: Sequence[AnnotatedImage], folders: Sequence[Path], problems: Problems
) -> list[AnnotatedImage]:
    """Give each entry its file, in whichever of the folders holds most of them. A missing one keeps its name."""
    search = _Search()
    folder = search.best_folder(folders, images)
    matches = [search.find(folder, image) for image in images]
    claims = defaultdict(set)
    for image, match in zip(images, matches, strict=True):
        if match:
            claims[match.path].add(None if match.exact else _written(image))
    kept = []
    for image, match in zip(images, matches, strict=True):
        name = _written(image)
        is_row = image.own_name is None and not image.labels
        has_words = without_image_suffix(name) == name and len(name.replace(",", " ").split()) > 1
        # A guess must not put one picture's boxes on another.
        if match and (match.exact or len(claims[match.path]) == 1):
            image.path = match.path
        elif is_row and (has_words or is_csv(name)):
            problems.add(image.origin, UNKNOWN_ROW)
            continue
        else:
            image.path = folder / (image.own_name + image.path.suffix if image.own_name else name)
        kept.append(image)
    return kept
