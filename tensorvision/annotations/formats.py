"""Reads an annotation file or folder of any supported format, and finds the images that it names."""

import os
from pathlib import Path

from tensorvision.annotations.coco import read_coco
from tensorvision.annotations.kitti import read_kitti_file
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.annotations.landmarks import read_celeba, read_lfw, read_retinaface
from tensorvision.annotations.rows import read_rows
from tensorvision.annotations.voc import read_voc_file
from tensorvision.annotations.wider import read_flat, read_wider
from tensorvision.errors import UserError
from tensorvision.files import PathLike
from tensorvision.images import IMAGE_SUFFIXES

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


def _existing_image(folder: Path, image: AnnotatedImage) -> Path | None:
    named = folder / str(image.path).replace("\\", "/")
    if os.path.isfile(named):
        return named
    stems = [str(named), str(named.with_suffix(""))]
    if image.origin.lower().endswith(".xml"):
        # Renaming a picture and its XML file leaves the old name inside.
        stems.append(str(folder / Path(image.origin).stem))
    suffixes = [form for suffix in (".jpg", *sorted(IMAGE_SUFFIXES)) for form in (suffix, suffix.upper())]
    if named.suffix.lower() not in IMAGE_SUFFIXES:
        del stems[1]
    return next(
        (Path(stem + suffix) for stem in stems for suffix in suffixes if os.path.isfile(stem + suffix)), None
    )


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
        image.path = _existing_image(folder, image) or folder / str(image.path).replace("\\", "/")
    return images
