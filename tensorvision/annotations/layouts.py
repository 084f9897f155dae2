"""Where data sets and labelling tools put their annotations, and their validation part."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tensorvision.annotations import yolo
from tensorvision.annotations.labelme import is_labelme_file
from tensorvision.annotations.pairing import probed
from tensorvision.annotations.rows import read_rows
from tensorvision.annotations.splits import files_under, is_held_out, part_in, validation_twin
from tensorvision.errors import UserError

_RETINAFACE = ("label.txt", "train/label.txt", "WIDER_train/label.txt")
_CELEBA = ("list_landmarks_celeba.txt", "Anno/list_landmarks_celeba.txt")
_WIDER = (
    "wider_face_split/wider_face_train_bbx_gt.txt",
    "wider_face_train_bbx_gt.txt",
    "wider_face_train.txt",
    *_RETINAFACE,
)
_COCO = (
    "annotations/instances_train*.json",
    "annotations/*train*.json",
    "annotations.json",
    "*coco*.json",
    "train.json",
    "annotations/instances_Train*.json",
    "annotations/*Train*.json",
    "annotations/*_default.json",
    "result.json",
    "*[-_]train*.json",
    "train[-_]*.json",
)
_OTHERS = (
    "obj_[tT]rain_data",
    "label_2",
    *_CELEBA,
    "list_bbox_celeba.txt",
    "Anno/list_bbox_celeba.txt",
)
_ONLY_VALIDATION = (
    "wider_face_split/wider_face_val_bbx_gt.txt",
    "wider_face_val_bbx_gt.txt",
    "annotations/*[vV]al*.json",
    "[vV]al*.json",
    "obj_[vV]al*_data",
)


def _only(found: Sequence[Path], option: str = "--annotations") -> Path | None:
    if len(found) > 1:
        found = [file for file in found if not is_held_out(file.name)] or found
    if len(found) > 1:
        raise UserError(
            f"{found[0].parent}: has both {found[0].name} and {found[1].name}; choose one with {option}"
        )
    return found[0] if found else None


def _matching(folder: Path, patterns: Sequence[str], option: str = "--annotations") -> Path | None:
    matches = ([file for file in sorted(folder.glob(pattern)) if file.name[0] != "."] for pattern in patterns)
    return _only(next(filter(None, matches), []), option)


def _own_files(folder: Path, suffix: str) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() == suffix)


def _candidates(folder: Path) -> Iterator[Path | None]:
    yield _matching(folder, _WIDER)
    below = [folder / name for name in ("Annotations", "annotations", "labels", "images")]
    yield from (place for place in below[:2] if files_under(place, {".xml"}))
    if _own_files(folder, ".xml"):
        yield folder
    if any(map(is_labelme_file, probed(_own_files(folder, ".json")))):
        yield folder
    yield from (place for place in below if any(map(is_labelme_file, probed(files_under(place, {".json"})))))
    yield _matching(folder, _COCO)
    yield _only(yolo.descriptions_in(folder))
    yield _matching(folder, ["ImageSets/train.txt"])
    if training := part_in(folder, "train"):
        yield find_annotations(training)
    yield _matching(folder, _OTHERS)
    yield from (place for place in below[2:] if yolo.are_yolo_files(files_under(place, {".txt"})))
    if yolo.are_yolo_files(_own_files(folder, ".txt")):
        yield folder
    yield from (place for place in below[2:] if files_under(place, {".xml"}))


def find_annotations(folder: Path) -> Path | None:
    """The file or folder with the training boxes of a data folder, if it has one under a usual name."""
    return next(filter(None, _candidates(folder)), None)


def find_landmarks(folder: Path) -> Path | None:
    return _matching(folder, ("trainImageList.txt", *_CELEBA, *_RETINAFACE), "--landmarks")


def voc_list(annotations: Path, split: str) -> Path | None:
    """The list of a split in the VOC tree that this folder of XML files belongs to."""
    tree = annotations.parent if annotations.name not in ("", "..") else annotations.resolve().parent
    return part_in(tree / "ImageSets" / "Main", split, ".txt")


def find_validation(annotations: Path) -> Path | None:
    """What to read as the split `val` for the validation part that goes with these training annotations."""
    if annotations.suffix.lower() in yolo.YAML_SUFFIXES:
        with contextlib.suppress(UserError):
            places = set(yolo.places_of(annotations, "val"))
            return None if places & set(yolo.places_of(annotations, "train")) else annotations
        return None
    if annotations.is_dir():
        listing = voc_list(annotations, "val")
        if (listing and read_rows(listing)) or part_in(annotations, "val"):
            return annotations
    twin = validation_twin(annotations)
    return twin if twin and (any(twin.iterdir()) if twin.is_dir() else twin.stat().st_size > 1) else None


def is_for_reporting(validation: Path) -> bool:
    """Whether these are the labels of WIDER's official validation images, which nothing may be chosen on."""
    is_wider = any(part.lower().startswith(("wider_face_val", "wider_val")) for part in validation.parts[-3:])
    return is_wider or validation.name == "label.txt"


def annotations_at(path: Path, split: str) -> tuple[Path, str]:
    """What a named file or folder stands for, and as which split: for `val` its validation part, if it has one."""
    found = (path.is_dir() and find_annotations(path)) or path
    if split == "train":
        return found, split
    validation = find_validation(found)
    if validation and Path(os.path.abspath(validation)).is_relative_to(os.path.abspath(path)):
        return validation, split
    if found == path and path.is_dir():
        part = part_in(path, "val")
        found = (part and find_annotations(part)) or _matching(path, _ONLY_VALIDATION, "--val") or path
    return found, "train"
