"""Lists of images whose labels are in files of their own: KittiBox's, and the splits of VOC, KITTI and YOLO."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from tensorvision.annotations.kitti import read_kitti_file
from tensorvision.annotations.labelme import read_labelme
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.annotations.pairing import probed, with_image_files
from tensorvision.annotations.rows import UNKNOWN_ROW, read_rows, split_name, without_image_suffix
from tensorvision.annotations.voc import read_voc_file
from tensorvision.annotations.yolo import (
    Legend,
    are_yolo_files,
    read_yolo_file,
    refuse_undeclared_keypoints,
    twin_folder,
)
from tensorvision.errors import UserError
from tensorvision.support.files import read_json

LABEL_SUFFIXES = (".txt", ".xml", ".json")
# In VOC's lists for one class. Every image of the split is listed, with or without that class.
_PRESENCE_FLAG = re.compile(r"\s+(?:-1|0|1)$")


def listed_name(row: str) -> str:
    """The image of a row that names nothing else, without its suffix."""
    return without_image_suffix(_PRESENCE_FLAG.sub("", row).strip('"').replace("\\", "/"))


def names_label_file(row: str) -> bool:
    return row.strip('"').lower().endswith(LABEL_SUFFIXES)


def _entry(path: Path, origin: str, row: str) -> AnnotatedImage:
    """A row's image, with the label file that it names as its source."""
    name, rest = split_name(_PRESENCE_FLAG.sub("", row))
    if any(map(names_label_file, name.split())):
        raise ValueError(f"{UNKNOWN_ROW}. A list has an image, a space, and its label file")
    if not rest:
        return AnnotatedImage(Path(name.strip('"')), origin)
    if name == without_image_suffix(name):
        return AnnotatedImage(Path(row), origin)  # A stem that ends in a number.
    if not names_label_file(row) and len(rest) > 1:
        raise ValueError(UNKNOWN_ROW)
    label = row[row.index(rest[0], len(name)) :].strip('"').replace("\\", "/")
    return AnnotatedImage(Path(name), origin, sources=(path.parent / label,))


def _label_file(folder: Path, image: Path) -> Path:
    files = [folder / f"{image.stem}{suffix}" for suffix in LABEL_SUFFIXES]
    return next(
        filter(os.path.isfile, files + [file.with_suffix(file.suffix.upper()) for file in files]), files[0]
    )


def _mirrored(name: str) -> Callable[[Path], Path]:
    """For an image, the same subfolder of the folder of this name that lies beside the images' own."""

    def folder_of(image: Path) -> Path:
        twins = (twin_folder(image.parent, old, name) for old in ("jpegimages", "images", "image_2"))
        return next(filter(None, twins), image.parent.parent / name)

    return folder_of


def _label_finder(
    path: Path, images: Sequence[Path], named: Path | None, spare: Path | None
) -> Callable[[Path], Path]:
    """One rule for the whole list, so that a missing label file is never made up for from another set."""
    if named:
        return lambda image: _label_file(named, image)
    rules = [
        *map(_mirrored, ("Annotations", "label_2", "labels")),
        lambda image: path.resolve().parent.parent.parent / "Annotations",
        lambda image: path.parent,
        lambda image: image.parent,
        lambda image: spare or path.parent,
    ]
    found = (
        rule for rule in rules if any(_label_file(rule(image), image).is_file() for image in probed(images))
    )
    chosen = next(found, rules[-1])
    return lambda image: _label_file(chosen(image), image)


def read_label_file(file: Path, problems: Problems) -> AnnotatedImage:
    """A VOC, labelme or KITTI file."""
    if not os.path.isfile(file):
        raise UserError(f"{file}: the label file is missing")
    if file.suffix.lower() == ".xml":
        return read_voc_file(file, problems)
    if file.suffix.lower() == ".json":
        return read_labelme(file, read_json(file), problems)
    return AnnotatedImage(
        Path(file.stem), str(file), read_kitti_file(file, problems), None, (file,), file.stem
    )


def read_list(
    path: Path,
    problems: Problems,
    image_folders: Sequence[Path],
    label_folder: Path | None = None,
    spare_label_folder: Path | None = None,
    legend: Legend | None = None,
) -> list[AnnotatedImage]:
    """Per line an image or its bare name, and perhaps its label file. A `legend` says that the labels are YOLO's."""
    rows, entries = read_rows(path), []
    if not rows:
        raise UserError(f"{path}: is empty")
    for origin, row in rows:
        with problems.skipping_entry(origin):
            entries.append(_entry(path, origin, row))
    entries = with_image_files(entries, image_folders, problems)
    unnamed = [entry.path for entry in entries if not entry.sources]
    find = _label_finder(path, unnamed, label_folder, spare_label_folder)
    files = [entry.sources[0] if entry.sources else find(entry.path) for entry in entries]
    if legend is None and are_yolo_files([file for file in files if file.suffix.lower() == ".txt"]):
        legend = Legend.near(files[0].parent)
    if legend:
        refuse_undeclared_keypoints(files, legend)
    images = []
    for entry, file in zip(entries, files, strict=True):
        with problems.skipping(entry.origin):
            if legend and (not entry.sources or file.is_file()):
                described = read_yolo_file(file, entry.path, legend, problems)
            else:
                described = read_label_file(file, problems)
            sources = (path, *described.sources)
            images.append(replace(entry, labels=described.labels, size=described.size, sources=sources))
    problems.refuse_if_most(path, "images", len(images), len(rows))
    return images
