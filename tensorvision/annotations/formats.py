"""Reads an annotation file or folder of any supported format, and finds the images that it names."""

import itertools
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from tensorvision.annotations.coco import read_coco
from tensorvision.annotations.kitti import read_kitti_file
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.annotations.landmarks import read_celeba, read_lfw, read_retinaface
from tensorvision.annotations.rows import read_rows
from tensorvision.annotations.voc import read_voc_file
from tensorvision.annotations.wider import read_flat, read_wider
from tensorvision.errors import UserError
from tensorvision.images import IMAGE_SUFFIXES
from tensorvision.support.files import PathLike

_IMAGE_FOLDERS = ("", "images", "JPEGImages", "image_2", "WIDER_{split}/images", "{split}", "images/{split}")
_CELEBA_FOLDERS = ("img_celeba", "Img/img_celeba")
_NAMES_PROBED = 20


def _files(folder: Path, suffix: str) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() == suffix)


def _read_voc_folder(folder: Path, problems: Problems) -> list[AnnotatedImage]:
    files = _files(folder, ".xml")
    # A VOC tree keeps its validation images in the same folder; they must not be trained on.
    split = folder.parent / "ImageSets" / "Main" / "train.txt"
    if split.is_file():
        stems = {stem for _, stem in read_rows(split)}
        files = [file for file in files if file.stem in stems]
    images = []
    for file in files:
        try:
            images.append(read_voc_file(file, problems))
        except UserError as error:
            problems.add(*str(error).split(": ", 1))
    return images


def _read_text(path: Path, problems: Problems, for_landmarks: bool) -> list[AnnotatedImage]:
    head = [row for _, row in read_rows(path)[:_NAMES_PROBED]]
    if not head:
        raise UserError(f"{path}: is empty")
    if any("lefteye_x" in row for row in head[:2]):
        return read_celeba(path, problems)
    if head[0].startswith("#") and Path(head[0]).suffix.lower() in IMAGE_SUFFIXES:
        return read_retinaface(path, problems)
    if for_landmarks:
        return read_lfw(path, problems)
    return (read_wider if any(row.isdecimal() for row in head[1:]) else read_flat)(path, problems)


def _read(path: Path, problems: Problems, for_landmarks: bool) -> list[AnnotatedImage]:
    if path.is_dir():
        if _files(path, ".xml"):
            return _read_voc_folder(path, problems)
        if frames := _files(path, ".txt"):
            return [
                AnnotatedImage(Path(file.stem), str(file), read_kitti_file(file, problems)) for file in frames
            ]
        raise UserError(f"{path}: holds no .xml (Pascal VOC) or .txt (KITTI) label files")
    if path.suffix.lower() == ".json":
        return read_coco(path, problems, for_landmarks)
    if path.suffix.lower() == ".xml":
        return [read_voc_file(path, problems)]
    return _read_text(path, problems, for_landmarks)


def _spellings(image: AnnotatedImage) -> Iterator[str]:
    """The names that an annotation's image may have on disk, the likeliest first."""
    name = str(image.path).replace("\\", "/")
    # macOS writes accented letters in two parts.
    yield from (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    stem, suffix = os.path.splitext(name)
    stems = [stem if suffix.lower() in IMAGE_SUFFIXES else name]
    if image.origin.lower().endswith(".xml"):
        # Renaming a picture and its XML file leaves the old name inside.
        stems.append(Path(image.origin).stem)
    for stem, suffix in itertools.product(stems, (".jpg", *sorted(IMAGE_SUFFIXES))):
        yield from (stem + suffix, stem + suffix.upper())


def _existing_image(folder: Path, image: AnnotatedImage) -> Path | None:
    return next(filter(os.path.isfile, (folder / name for name in _spellings(image))), None)


def _image_folder(path: Path, images: list[AnnotatedImage]) -> Path:
    """Of the places where data sets keep their images, the one that holds most of the first few."""
    home = path if path.is_dir() else path.parent
    splits = [*path.stem.split("_"), home.name]
    names = [pattern.format(split=split) for pattern in _IMAGE_FOLDERS + _CELEBA_FOLDERS for split in splits]
    folders = (base / name for base in (home, home.resolve().parent) for name in dict.fromkeys(names))
    probed = images[:: max(1, len(images) // _NAMES_PROBED)]
    return max(
        filter(Path.is_dir, folders),
        key=lambda folder: sum(_existing_image(folder, image) is not None for image in probed),
    )


def read_annotations(
    path: PathLike, problems: Problems, image_folder: PathLike | None = None, for_landmarks: bool = False
) -> list[AnnotatedImage]:
    """Read WIDER, flat, RetinaFace or CelebA text, COCO JSON, or a folder of VOC or KITTI files.

    With `for_landmarks`, other text is the LFW list. Images are looked for in `image_folder`, or else in the usual
    places near `path`. Nothing is yet checked against them: `usable_images` does that.
    """
    path = Path(path)
    images = _read(path, problems, for_landmarks)
    folder = _image_folder(path, images) if image_folder is None else Path(image_folder)
    for image in images:
        image.path = _existing_image(folder, image) or folder / next(_spellings(image))
    return images
