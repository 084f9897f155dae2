"""The command-line options that name the parts of a face data set."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tensorvision.errors import UserError

if TYPE_CHECKING:
    from tensorvision.annotations.face_sets import FaceSet

DEFAULT_DATA = Path("DATA")


def add_face_set_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    group.add_argument(
        "--data", type=Path, metavar="DIR", help=f"images and annotations (default: {DEFAULT_DATA})"
    )
    group.add_argument(
        "--annotations",
        type=Path,
        metavar="PATH",
        help="a file or folder of WIDER, VOC, COCO, YOLO, labelme or KITTI labels (default: found in --data)",
    )
    group.add_argument("--images", type=Path, metavar="DIR", help="their images (default: found near them)")
    group.add_argument(
        "--landmarks",
        type=Path,
        metavar="FILE",
        help="an LFW, CelebA or RetinaFace list (default: those of --annotations, or found in --data)",
    )
    group.add_argument(
        "--classes", nargs="+", default=[], metavar="NAME", help="the classes to detect, as one"
    )


def face_set_from(arguments: argparse.Namespace) -> "FaceSet":
    """The set that the options name. Whatever was named must exist; the default folder need not."""
    from tensorvision.annotations.face_sets import FaceSet

    for option in ("data", "images", "annotations", "landmarks"):
        path, is_folder = getattr(arguments, option), option in ("data", "images")
        if path is not None and not (path.is_dir() if is_folder else path.exists()):
            raise UserError(f"{path}: no such {'folder' if is_folder else 'file'} (--{option})")
    return FaceSet(
        arguments.data or DEFAULT_DATA,
        arguments.annotations,
        arguments.images,
        arguments.landmarks,
        tuple(arguments.classes),
        folder_is_named=arguments.data is not None,
    )
