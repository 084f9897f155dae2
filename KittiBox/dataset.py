"""The frames that the hypes name, from a KittiBox list, Pascal VOC or COCO. TensorFlow is not needed."""

from __future__ import annotations

import logging
import os
from collections import Counter
from pathlib import Path

from KittiBox.settings import class_names, class_numbers, type_key
from tensorvision.annotations.formats import read_annotations
from tensorvision.annotations.kitti import read_kitti_file
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.annotations.rows import read_rows, split_name
from tensorvision.annotations.validation import usable_images
from tensorvision.annotations.voc import read_voc_file
from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, as_path, lookup
from tensorvision.images import IMAGE_SUFFIXES, read_rgb

TRUNCATED_LENGTH = 10  # of the training list, with data.truncate_data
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
    if source.is_dir() or source.suffix.lower() == ".json":
        labelled = read_annotations(source, parsing, data_path(hypes, "image_dir"))
        count = len(labelled)
    else:
        listed = _read_list(source)
        labelled = [frame for entry in listed if (frame := _with_labels(hypes, source, entry, parsing))]
        count = len(listed)
    problems.refuse_if_most(source, "frames", len(labelled), count)
    frames = [frame for frame in usable_images(labelled, problems, source) if _is_whole(frame, problems)]
    problems.refuse_if_most(source, "frames", len(frames), count)
    return frames[:TRUNCATED_LENGTH] if split == "train" and lookup(hypes, "data.truncate_data") else frames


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


def _read_list(path: Path) -> list[tuple[str, Path, Path | None]]:
    """Each line's origin, image, and label file if it names one."""
    rows = read_rows(path)
    if not rows:
        raise UserError(f"{path}: is empty")
    if path.resolve().parent.parent.name == "ImageSets":  # Pascal VOC's lists have only stems
        root = path.resolve().parents[2]
        images = {f.stem: f for f in (root / "JPEGImages").iterdir() if f.suffix.lower() in IMAGE_SUFFIXES}
        return [
            (
                origin,
                images.get(stem, root / "JPEGImages" / f"{stem}.jpg"),
                root / "Annotations" / f"{stem}.xml",
            )
            for origin, stem in rows
        ]
    entries = []
    for origin, row in rows:
        image, rest = split_name(row)
        label = row[row.index(rest[0], len(image)) :].strip('"') if rest else None
        entries.append(
            (origin, path.parent / as_path(image), path.parent / as_path(label) if label else None)
        )
    return entries


def _with_labels(
    hypes: Hypes, source: Path, entry: tuple[str, Path, Path | None], problems: Problems
) -> AnnotatedImage | None:
    origin, image, label = entry
    if label is None:
        folder = data_path(hypes, "label_dir") or source.parent
        kitti, voc = (folder / f"{image.stem}{suffix}" for suffix in (".txt", ".xml"))
        label = voc if voc.is_file() and not kitti.is_file() else kitti
    try:
        if not label.is_file():
            raise UserError(f"{label}: the label file is missing")
        if label.suffix.lower() == ".xml":
            described = read_voc_file(label, problems)
            return AnnotatedImage(image, origin, described.labels, described.size)
        return AnnotatedImage(image, origin, read_kitti_file(label, problems))
    except UserError as error:
        problems.add(origin, str(error))
        return None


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
