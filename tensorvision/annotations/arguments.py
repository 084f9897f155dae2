"""The command-line options that name the parts of a face data set."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tensorvision.errors import UserError

if TYPE_CHECKING:
    from tensorvision.annotations.face_sets import FaceSet

DEFAULT_DATA = Path("DATA")
_PATHS = {
    "data": ("DIR", f"images and annotations, or a file of labels (default: {DEFAULT_DATA})"),
    "annotations": ("PATH", "a file or folder of labels in any known format (default: found in --data)"),
    "images": ("DIR", "their images (default: found near them)"),
    "landmarks": ("FILE", "an LFW, CelebA or RetinaFace list (default: the labels' own, or found in --data)"),
}


def add_face_set_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    for option, (metavar, text) in _PATHS.items():
        add(f"--{option}", type=Path, metavar=metavar, help=text)
    add("--format", metavar="NAME", help="the labels' format, such as voc, coco or yolo, where several fit")
    add("--classes", nargs="+", default=[], metavar="NAME", help="the classes to detect, as one")


def face_set_from(arguments: argparse.Namespace) -> FaceSet:
    """The set that the options name. Whatever was named must exist; the default folder need not."""
    from tensorvision.annotations.face_sets import FaceSet

    paths = {option: getattr(arguments, option) for option in _PATHS}
    if paths["data"] and paths["data"].is_file() and not paths["annotations"]:
        paths |= {"data": None, "annotations": paths["data"]}
    for option, path in paths.items():
        is_folder = _PATHS[option][0] == "DIR"
        if path is not None and not (path.is_dir() if is_folder else path.exists()):
            raise UserError(f"{path}: no such {'folder' if is_folder else 'file'} (--{option})")
    data, classes, format = paths.pop("data"), tuple(arguments.classes), arguments.format
    return FaceSet(data or DEFAULT_DATA, **paths, classes=classes, folder_is_named=bool(data), format=format)
