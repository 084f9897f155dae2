"""The table of formats: where each is looked for, how it is recognised, and what reads it."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tensorvision.annotations import coco, kitti, label_files, labelme, landmarks, voc, wider, yolo
from tensorvision.annotations.labels import Dataset, Problems
from tensorvision.annotations.pairing import has_image_beside, twin_folder
from tensorvision.annotations.rows import is_csv, probed_files, read_rows, text_rows
from tensorvision.annotations.splits import Part, files_under, part_in
from tensorvision.errors import UserError
from tensorvision.support.files import read_json


class Format(NamedTuple):
    """`fits` tells a file by its content. `order` is that of a box's numbers.

    `usual_names` are glob patterns in a data folder, the likeliest first, with `{}` for a part's name.
    """

    fits: Callable[[Path], bool]
    read: Callable[[Part, Problems], Dataset]
    order: str
    usual_names: str = ""


_CORNERS, _SIZED, _CENTRED = "x1 y1 x2 y2", "x y w h", "x y w h of the centre and size"
_FOLDERS = "Annotations annotations . labels images"
_COCO_NAMES = (
    "annotations/instances_{}*.json annotations/*{}*.json annotations.json {}.json *[-_]{}*.json {}[-_]*.json "
    "*coco*.json annotations/*_default.json result.json"
)
_WIDER_NAMES = "wider_face_split/wider_face_{}_bbx_gt.txt wider_face_{}_bbx_gt.txt wider_face_{}.txt"
_CELEBA_NAMES = " ".join(f"{at}list_{of}_celeba.txt" for of in ("landmarks", "bbox") for at in ("", "Anno/"))
_RETINAFACE_NAMES = "label.txt WIDER_{}/label.txt"
FORMATS = {
    "voc": Format(voc.fits, label_files.read, _CORNERS, _FOLDERS),
    "coco": Format(coco.fits, coco.read, _SIZED, _COCO_NAMES),
    "yolo": Format(yolo.fits, label_files.read, _CENTRED, "data.yaml *.y*ml obj_{}*_data labels images ."),
    "labelme": Format(labelme.fits, label_files.read, _CORNERS, _FOLDERS),
    "kitti": Format(kitti.fits, label_files.read, _CORNERS, "label_2 labels"),
    "list": Format(label_files.is_list, label_files.read, _CORNERS),
    "wider": Format(wider.fits, wider.read, f"{_SIZED}, or corners after a path", _WIDER_NAMES),
    "lfw": Format(landmarks.is_lfw, landmarks.read_lfw, landmarks.LFW_ORDER, "trainImageList.txt"),
    "celeba": Format(landmarks.is_celeba, landmarks.read_celeba, _SIZED, _CELEBA_NAMES),
    "retinaface": Format(landmarks.is_retinaface, landmarks.read_retinaface, _SIZED, _RETINAFACE_NAMES),
}
_OF_LANDMARKS = ("lfw", "celeba", "retinaface")
CLASSLESS = ("wider", *_OF_LANDMARKS)
_SETTLE = "choose with --format (data.format in hypes)"


def row_of(format: str) -> str:
    """The key in the table. The readings of YOLO's rows, such as `yolo-polygon`, share one."""
    if format not in (known := [*FORMATS, *yolo.READINGS]):
        raise UserError(f"{format!r} is no known format; those are {', '.join(known)}")
    return format.partition("-")[0]


def _fits(name: str, path: Path, only_beside_images: bool = False) -> bool:
    suffix, fits = label_files.SUFFIXES.get(name), FORMATS[name].fits
    if not path.is_dir():  # One text file is never a set of YOLO or KITTI labels, but may list one.
        return not (suffix == ".txt" and not yolo.is_yaml(path)) and fits(path)
    if only_beside_images:
        own = probed_files(file for file in path.glob("[!.]*") if file.suffix.lower() == suffix)
        return any(fits(file) and (suffix != ".txt" or has_image_beside(file)) for file in own)
    folders = filter(None, [path, twin_folder(path, "images", "labels") if name == "yolo" else None])
    return any(fits(file) for each in folders if suffix for file in probed_files(files_under(each, {suffix})))


def recognised(path: Path, for_landmarks: bool = False) -> str:
    """The one format that a file or folder of labels fits. `for_landmarks`, rows of numbers are an LFW list."""
    names = [name for name in FORMATS if _fits(name, path)]
    names = ["lfw"] if for_landmarks and "wider" in names else names
    if len(names) > 1:
        raise UserError(f"{path}: fits several formats ({', '.join(names)}); {_SETTLE}")
    if names:
        return names[0]
    if path.is_dir():
        raise UserError(f"{path}: holds no annotations: no label files of Pascal VOC, YOLO, labelme or KITTI")
    read_rows(path, needs_any=True)
    if path.suffix.lower() == ".json":
        read_json(path)
    what = "CSV, which is" if any(map(is_csv, text_rows(path))) else "in"
    advice = "from CVAT or from Label Studio, export as COCO, YOLO or Pascal VOC"
    raise UserError(f"{path}: is {what} no known format (see docs/own-data.md); {advice}")


def _find(folder: Path, name: str, split: str) -> Path | None:
    """What a data folder, or else the split's own in it, has under the first of a format's usual names."""
    homes = filter(None, [folder, part_in(folder, split)])
    for home, pattern in itertools.product(homes, FORMATS[name].usual_names.split()):
        spelt = pattern.format(f"[{split[0]}{split[0].upper()}]{split[1:]}")
        paths = [home] if pattern == "." else sorted(each for each in home.glob(spelt) if each.name[0] != ".")
        # A file of just that name is taken whatever it holds, so that reading it says what is wrong.
        if "*" in pattern or not all(map(Path.is_file, paths)):
            paths = [path for path in paths if _fits(name, path, only_beside_images=path == home)]
        if len(paths) > 1:
            raise UserError(f"{paths[0].parent}: has both {paths[0].name} and {paths[1].name}; name the one")
        if paths and name == "kitti":  # Its parts share one folder of labels, and are listed.
            return part_in(folder / "ImageSets", split, ".txt") or paths[0]
        if paths:
            return paths[0]
    return None


def find_labels(folder: Path, format: str | None = None, split: str = "train") -> Part | None:
    """The boxes that a data folder holds under a usual name, if any."""
    names = [row_of(format)] if format else [name for name in FORMATS if name != "lfw"]
    found = {name: path for name in names if folder.is_dir() and (path := _find(folder, name, split))}
    # Beside other boxes, a set of landmarks is there for its landmarks.
    found = {name: path for name, path in found.items() if name not in _OF_LANDMARKS} or found
    if len(found) > 1:
        listed = ", ".join(f"{name} in {path}" for name, path in found.items())
        raise UserError(f"{folder}: holds labels of several formats ({listed}); {_SETTLE}")
    parts = (Part(path, format or (name if path.is_dir() else None)) for name, path in found.items())
    return next(parts, None)


def find_landmarks(folder: Path) -> Path | None:
    """The list of landmarks that a data folder holds under a usual name, if any."""
    found = (_find(folder, name, "train") for name in _OF_LANDMARKS)
    return next((path for path in found if path and "bbox" not in path.name), None)
