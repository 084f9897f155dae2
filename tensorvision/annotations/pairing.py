"""Finds the image file that an annotation means."""

import functools
import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from tensorvision.annotations.labels import AnnotatedImage, Dataset, Problems, note
from tensorvision.annotations.rows import UNKNOWN_ROW, composed, is_csv, probed, without_image_suffix
from tensorvision.annotations.splits import Part
from tensorvision.images import IMAGE_SUFFIXES

_IMAGE_FOLDERS = (
    *("", "images", "JPEGImages", "image_2", "WIDER_{split}/images", "{split}", "images/{split}"),
    *("img_celeba", "Img/img_celeba", "JPEGImages/{split}", "training/image_2", "Images"),
)


def twin_folder(folder: Path, old: str, new: str) -> Path | None:
    """The folder with, say, `labels` for the last `images` in its path, if there is one."""
    for parts in (folder.parts, folder.resolve().parts):
        for index in reversed(range(len(parts))):
            if parts[index].lower() == old:
                twins = (Path(*parts[:index], name, *parts[index + 1 :]) for name in (new, new.capitalize()))
                return next(filter(Path.is_dir, twins), None)
    return None


def has_image_beside(file: Path) -> bool:
    return any(file.with_suffix(case(end)).exists() for end in IMAGE_SUFFIXES for case in (str, str.upper))


def _folders_near(path: Path) -> list[Path]:
    """The places where data sets keep the images of this annotation file or folder, the likeliest first."""
    home = path if path.is_dir() else path.parent
    bases = [home, above := home.resolve().parent]
    if above.name.lower() in ("imagesets", "annotations", "labels"):
        bases.append(above.parent)
    splits = [*path.stem.split("_"), home.name]
    names = dict.fromkeys(pattern.format(split=split) for pattern in _IMAGE_FOLDERS for split in splits)
    return [base / name for base in bases for name in names if os.path.isdir(base / name)]


def files_by_stem(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> defaultdict[str, list[str]]:
    names = defaultdict(list)
    for name in sorted(os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ()):
        stem, suffix = os.path.splitext(name)
        if suffix.lower() in suffixes:
            names[composed(stem)].append(name)
    return names


def _spellings(image: AnnotatedImage) -> list[tuple[str, bool]]:
    """The names that an image may have, each with whether it is certain and no fallback."""
    name, own = str(image.path).replace("\\", "/"), image.own_name
    # Folders may be those of the machine that it was labelled on.
    loose = [text.split("/", cut)[-1] for text in (own, name) if text for cut in range(text.count("/") + 1)]
    certain = [name]
    if own is not None:  # Renaming or copying a picture with its label file leaves the old name inside.
        (folder, file), (own_folder, stem) = posixpath.split(name), posixpath.split(own)
        file = file if without_image_suffix(file) == stem else stem
        certain = [posixpath.join(each, file) for each in (own_folder, folder) if not posixpath.isabs(each)]
    return [(text, text in certain) for text in dict.fromkeys(certain + loose)]


def with_image_files(
    images: Sequence[AnnotatedImage], part: Part, problems: Problems, first: Path | None = None
) -> list[AnnotatedImage]:
    """Give each entry its file, in `first` or the folder near by that holds most. A missing one keeps its name."""
    listing = functools.cache(files_by_stem)

    def find(folder: Path, image: AnnotatedImage) -> tuple[Path | None, bool]:
        for name, is_certain in _spellings(image):
            for form in dict.fromkeys([name, composed(name), unicodedata.normalize("NFD", name)]):
                stem = folder / without_image_suffix(form)
                if os.path.isfile(folder / form):
                    return folder / form, is_certain
                if names := listing(stem.parent)[composed(stem.name)]:
                    best = min(names, key=lambda found: not found.lower().endswith(".jpg"))
                    return stem.parent / best, is_certain and (stem == folder / form or bool(image.own_name))
        return None, False

    def found_in(folder: Path) -> tuple[int, int]:
        matches = [find(folder, image) for image in probed(images)]
        return len({path for path, _ in matches if path}), sum(is_certain for _, is_certain in matches)

    folder = max(filter(None, [first, *part.image_folders(*_folders_near(part.path))]), key=found_in)
    matches, claims = [find(folder, image) for image in images], defaultdict(set)
    for image, (path, is_certain) in zip(images, matches, strict=True):
        claims[path].add(None if is_certain else image.path)
    kept, moved = [], []
    for image, (path, is_certain) in zip(images, matches, strict=True):
        name = str(image.path).replace("\\", "/")
        has_words = without_image_suffix(name) == name and len(name.replace(",", " ").split()) > 1
        # A fallback must not put one picture's boxes on another.
        if path and (is_certain or len(claims[path]) == 1):
            moved += [] if is_certain else [f"{name} as {path}"]
        elif image.own_name is None and not image.labels and (has_words or is_csv(name)):
            problems.add(image.origin, UNKNOWN_ROW)
            continue
        else:
            path = folder / (image.own_name + image.path.suffix if image.own_name else name)
        image.path = path
        kept.append(image)
    note(f"{part.path}: images were found under another folder or name than was written", moved)
    return kept


def dataset_of(
    part: Part, images: Sequence[AnnotatedImage], problems: Problems, first: Path | None = None
) -> Dataset:
    """The entries of a format that is one file, with their images."""
    for image in images:
        image.sources += (part.path,)
    return Dataset(with_image_files(images, part, problems, first))
