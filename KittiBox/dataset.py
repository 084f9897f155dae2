"""The frames that the hypes name, from a list or annotations of any format. TensorFlow is not needed."""

import logging
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from KittiBox.settings import class_names, class_numbers, type_key
from tensorvision.annotations.checks import without_copies
from tensorvision.annotations.datasets import named_part, read_labels
from tensorvision.annotations.holdout import shuffled_by_name
from tensorvision.annotations.labels import VALIDATION_READER, AnnotatedImage, Problems, counts_of, note
from tensorvision.annotations.splits import Part
from tensorvision.annotations.yolo import is_yaml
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
    if _cache_key(hypes, split) not in hypes.get("_frames_read", {}):
        read_frames(hypes, split, problems := Problems())
        if problems.lines:
            logger.warning("%s: %s", data_path(hypes, f"{split}_file"), problems.summary())
    return hypes["_frames_read"][_cache_key(hypes, split)]


def _cache_key(hypes: Hypes, split: str) -> str:
    return repr((split, hypes["dirs"]["data_dir"], hypes["data"]))


def read_frames(
    hypes: Hypes, split: str, problems: Problems, *, lenient: bool = False
) -> list[AnnotatedImage]:
    """The usable frames of ``train`` or ``val``, with labels of every type, in the upright images' pixels.

    Unless ``lenient``, a validation label that is missing or malformed is an error, since it would falsify the score.
    """
    part, is_training = part_of(hypes, split), split == "train"
    hold_out = lookup(hypes, "data.hold_out")
    skipped_before = problems.files_skipped
    labelled = read_labels(
        part,
        problems,
        is_training=is_training,
        keep_repeats=True,
        must_parse=not (is_training or lenient or hold_out),
    ).images
    frames = [frame for frame in labelled if _is_whole(frame, problems)]
    total = len(labelled) + problems.files_skipped - skipped_before
    problems.refuse_if_most(part.path, "frames", len(frames), total)
    if not any(frame.labels for frame in frames):
        raise UserError(f"{part.path}: holds no boxes")
    if hold_out:
        frames = _split(frames, hold_out, part.path)[split]
    if is_training:
        doubtful = {frame.path for frame in frames if frame.has_bad_rows and not _has_example(hypes, frame)}
        note("Images with a bad label and no example are left out", sorted(doubtful))
        frames = [frame for frame in frames if frame.path not in doubtful]
        frames = frames[: TRUNCATED_LENGTH if lookup(hypes, "data.truncate_data") else None]
    else:
        frames = unseen_frames(frames, training_frames(hypes))
        if not frames:
            cause = "all validation images are copies of training images; name others"
            (problems if lenient else Problems(strict=True)).add(str(part.path), cause)
    logger.info("Read %s (data.%s_file): %s", part.path, split, counts_of(frames))
    hypes.setdefault("_frames_read", {})[_cache_key(hypes, split)] = frames
    hypes[VALIDATION_READER] = _read_validation
    return frames


def _read_validation(hypes: Hypes, problems: Problems) -> list[AnnotatedImage]:
    return read_frames(hypes, "val", problems, lenient=True)


def part_of(hypes: Hypes, split: str) -> Part:
    """Where the labels of ``train`` or ``val`` are. With ``data.hold_out``, both come from the training part."""
    split = "train" if lookup(hypes, "data.hold_out") else split
    source = Path(hypes["dirs"]["data_dir"], as_path(hypes["data"][f"{split}_file"]))
    if not source.exists():
        raise UserError(
            f"{source}: no such data (data.{split}_file); set TV_DIR_DATA, or run download_data.py"
        )
    part = replace(
        named_part(source, split, lookup(hypes, "data.format")), images=data_path(hypes, "image_dir")
    )
    if is_yaml(part.path) and source == data_path(hypes, "train_file"):
        part = replace(
            part, split=split
        )  # Without a `val:` this is an error, not a score on the training images.
    # Hypes copied from the stock ones still name KITTI's labels, which must not land on another set's namesakes.
    labels = data_path(hypes, "label_dir")
    if labels == hypes["dirs"]["data_dir"] / _STOCK_LABEL_DIR:
        return replace(part, spare_labels=labels)
    return replace(part, labels=labels)


def _split(frames: list[AnnotatedImage], share: float, source: Path) -> dict[str, list[AnnotatedImage]]:
    """Hold out a share of the frames with objects and of those without, but none that is a class's only example."""
    held_out: set[Path] = set()
    left = Counter(name for frame in frames for name in _names_in(frame))
    sound = [frame for frame in frames if not frame.has_bad_rows]
    for has_objects in (True, False):
        kind = shuffled_by_name([frame for frame in sound if bool(_names_in(frame)) == has_objects])
        count = len(held_out) + max(round(share * len(kind)), has_objects)
        for frame in kind:
            if len(held_out) < count and all(left[name] > 1 for name in _names_in(frame)):
                held_out.add(frame.path)
                left.subtract(_names_in(frame))
    if not any(frame.path in held_out and _names_in(frame) for frame in frames):
        raise UserError(
            f"{source}: has too few labelled images to hold one out; name validation images with --val"
        )
    return {
        "train": [frame for frame in frames if frame.path not in held_out],
        "val": [frame for frame in frames if frame.path in held_out],
    }


def _names_in(frame: AnnotatedImage) -> set[str]:
    return {type_key(label.name) for label in frame.labels if not label.ignored}


def _has_example(hypes: Hypes, frame: AnnotatedImage) -> bool:
    return any(type_key(label.name) in class_numbers(hypes) for label in frame.labels if not label.ignored)


def training_frames(hypes: Hypes) -> list[AnnotatedImage]:
    """Empty where they cannot be read: a run may be scored where its training set is not."""
    try:
        return frames_of(hypes, "train")
    except UserError:
        return []


def unseen_frames(frames: list[AnnotatedImage], training: list[AnnotatedImage]) -> list[AnnotatedImage]:
    """The frames that training does not see. If it lists them all, a score on training frames is what is wanted."""
    seen = {os.path.abspath(frame.path) for frame in training}
    listed_twice = [frame.path for frame in frames if os.path.abspath(frame.path) in seen]
    if len(listed_twice) == len(frames):
        return frames
    note("Training images are left out of validation", listed_twice)
    return without_copies([frame for frame in frames if os.path.abspath(frame.path) not in seen], training)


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
