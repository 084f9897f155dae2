"""Finds and reads the training, validation or test part of a set in any format. `read_part` does it all."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from tensorvision.annotations import checks, yolo
from tensorvision.annotations.formats import FORMATS, find_labels, recognised, row_of
from tensorvision.annotations.label_files import SUFFIXES, voc_list
from tensorvision.annotations.labels import Dataset, Problems, labels_of
from tensorvision.annotations.rows import read_rows
from tensorvision.annotations.splits import Part, part_in, subfolder_of, twin_of
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike


def other_part(training: Part, split: str) -> Part | None:
    """The `val` or `test` part that goes with a training part."""
    path = training.path
    if yolo.is_yaml(path):
        own, seen = (set(map(Path, yolo.entries_of(path, each))) for each in (split, "train"))
        return replace(training, split=split) if own - seen else None
    listing = voc_list(path, split) if path.is_dir() and training.format in (None, "voc") else None
    if (listing and read_rows(listing)) or subfolder_of(path, split):
        return replace(training, split=split)
    twin = twin_of(path, split)
    is_filled = twin and (any(twin.iterdir()) if twin.is_dir() else twin.stat().st_size > 1)
    return replace(training, path=twin) if twin and is_filled else None


def _find_part(path: Path, split: str, format: str | None) -> Part | None:
    found = find_labels(path, format)
    if split == "train":
        return found or Part(path, format)
    alone = None if found else find_labels(path, format, split)
    return alone or other_part(found or Part(path, format), split)


def find_part(path: Path, split: str, format: str | None = None) -> Part | None:
    """Where a set has the labels of a split, if anywhere."""
    if not path.exists():
        raise UserError(f"{path}: no such file or folder")
    if (whole := find_labels(path, format)) and whole.path.name == "label_2":
        path = part_in(path, "train", ".txt") or path  # KittiBox's layout lists its parts.
    return _find_part(path, split, format)


def named_part(path: Path, split: str, format: str | None = None) -> Part:
    """What a path stands for when the user names it as this split: that part if it holds one, or else all of it."""
    part = _find_part(path, split, format)
    is_inside = part and Path(os.path.abspath(part.path)).is_relative_to(os.path.abspath(path))
    return part if part and is_inside else named_part(path, "train", format)


def read_labels(
    part: Part,
    problems: Problems,
    is_training: bool = True,
    for_landmarks: bool = False,
    keep_repeats: bool = False,
    must_parse: bool = False,
) -> Dataset:
    """Read a part, and check it against its images' headers. What is skipped is added to `problems`.

    `for_landmarks`, each row stays an entry. With `keep_repeats`, a list may name an image several times.
    With `must_parse`, a label that is missing or malformed is a UserError.
    """
    part = replace(part, format=(format := part.format or recognised(part.path, for_landmarks)))
    row = FORMATS[row_of(format)]
    if part.path.is_dir() and row_of(format) not in SUFFIXES:
        raise UserError(f"{part.path}: holds no {format} annotations under a usual name")
    with problems.including(own := Problems(problems.strict or must_parse)):
        dataset = row.read(part, own)
        own.strict = problems.strict
        images = dataset.images if for_landmarks else checks.merged(dataset.images, keep_repeats)
        images = checks.usable_images(images, own, part, row.order, is_training)
    images = checks.without_repeats(images, format)
    found = sorted({label.name for label in labels_of(images) if not label.is_region})
    names = tuple(dict.fromkeys(filter(None, [*dataset.class_names, *found])))
    return Dataset(images, names, dataset.flip_idx, format)


def read_part(
    path: PathLike, split: str = "train", format: str | None = None, problems: Problems | None = None
) -> Dataset | None:
    """The `train`, `val` or `test` part of a data folder or of labels, or None if the set has no such part.

    An undivided set is all `train`. Bad rows are added to `problems`; without it, the first is a UserError. The other
    parts hold no copies of training images, and their `class_names` begin with the training part's.
    """
    if (part := find_part(Path(path), split, format)) is None:
        return None
    dataset = read_labels(part, problems or Problems(strict=True), is_training=split == "train")
    with contextlib.suppress(UserError):  # A set may be there for scoring alone.
        if split != "train" and (training := read_part(path, "train", format, Problems())):
            dataset.images = checks.without_copies(dataset.images, training.images)
            dataset.class_names = tuple(dict.fromkeys(training.class_names + dataset.class_names))
    return dataset
