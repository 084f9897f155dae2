"""The frames that the hypes name, from a list or annotations of any format. TensorFlow is not needed."""

from __future__ import annotations

import logging
import os
from collections import Counter
from pathlib import Path

from KittiBox.settings import class_names, class_numbers, type_key
from tensorvision.annotations.checks import usable_images
from tensorvision.annotations.formats import Places, read_annotations
from tensorvision.annotations.labels import AnnotatedImage, Problems, counts_of
from tensorvision.annotations.layouts import annotations_at
from tensorvision.annotations.yolo import YAML_SUFFIXES
from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, as_path, lookup
from tensorvision.images import read_rgb

TRUNCATED_LENGTH = 10  # of the training list, with data.truncate_data
_STOCK_LABEL_DIR = Path("KittiBox/training/label_2")
_END_MARKS = (b"IEND\xaeB`\x82", b"\xff\xd9")  # of PNG and JPEG

logger = logging.getLogger(__name__)


def data_path(hypes: Hypes, key: str) -> Path | None:
    """The path under ``data.<key>``, from the data folder."""
    name = lookup(hypes, f"data.{key}")
    return Path(hypes["dirs"]["data_dir"], as_path(name)) if name else None


def frames_of(hypes: Hypes, split: str) -> list[AnnotatedImage]:
    """The usable frames of ``train`` or ``val``, which are read once for these hypes. What is skipped is logged."""
    known = hypes.setdefault("_frames_read", {})
    key = repr((split, hypes["dirs"]["data_dir"], hypes["data"]))
    if key not in known:
        problems = Problems()
        known[key] = read_frames(hypes, split, problems)
        if problems.lines:
            logger.warning("%s: %s", data_path(hypes, f"{split}_file"), problems.summary())
    return known[key]


def read_frames(hypes: Hypes, split: str, problems: Problems) -> list[AnnotatedImage]:
    """The usable frames of ``train`` or ``val``, with labels of every type, in the upright images' pixels.

    A validation label that is missing or cannot be parsed is an error, since it would falsify the score.
    """
    source = Path(hypes["dirs"]["data_dir"], as_path(hypes["data"][f"{split}_file"]))
    if not source.exists():
        raise UserError(
            f"{source}: no such data (data.{split}_file); set TV_DIR_DATA, or run download_data.py"
        )
    parsing = problems if split == "train" else Problems(strict=True)
    path, part = annotations_at(source, split)
    if path.suffix.lower() in YAML_SUFFIXES and source == data_path(hypes, "train_file"):
        part = split  # Without a `val:` this is an error, not a score on the training images.
    labelled = read_annotations(path, parsing, _places(hypes), part, keep_repeats=True)
    frames = [frame for frame in usable_images(labelled, problems, path) if _is_whole(frame, problems)]
    problems.refuse_if_most(path, "frames", len(frames), len(labelled) + problems.files_skipped)
    if split == "train" and lookup(hypes, "data.truncate_data"):
        frames = frames[:TRUNCATED_LENGTH]
    logger.info("Read %s (data.%s_file): %s", path, split, counts_of(frames))
    return frames


def _places(hypes: Hypes) -> Places:
    images, labels = data_path(hypes, "image_dir"), data_path(hypes, "label_dir")
    # Hypes copied from the stock ones still name KITTI's labels, which must not land on another set's namesakes.
    if labels == hypes["dirs"]["data_dir"] / _STOCK_LABEL_DIR:
        return Places(images, spare_labels=labels)
    return Places(images, labels=labels)


def require_examples(hypes: Hypes, frames: list[AnnotatedImage]) -> None:
    """Refuse a training set that lacks one of the classes, as when its name is spelt differently there."""
    types = Counter(label.name for frame in frames for label in frame.labels if not label.ignored)
    numbers = class_numbers(hypes)
    present = {numbers.get(type_key(name)) for name in types}
    for number, name in enumerate(class_names(hypes), 1):
        if number not in present:
            found = ", ".join(f"{other} ({count})" for other, count in types.most_common(20)) or "no objects"
            raise UserError(
                f"{data_path(hypes, 'train_file')}: has no {name}; set classes in the hypes. It has {found}"
            )


def _is_whole(frame: AnnotatedImage, problems: Problems) -> bool:
    """Decoding every image would take minutes, so only those that lack their format's end mark are tried."""
    with frame.path.open("rb") as file:
        file.seek(-min(8, frame.path.stat().st_size), os.SEEK_END)
        if file.read().endswith(_END_MARKS):
            return True
    try:
        read_rgb(frame.path)
    except UserError as error:
        problems.add(frame.origin, str(error))
        return False
    return True
