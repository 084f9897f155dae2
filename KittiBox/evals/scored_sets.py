"""Which images of a labelled set a detector is scored on. TensorFlow is not needed for an export."""

import contextlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from KittiBox import dataset
from KittiBox.settings import class_names
from tensorvision.annotations import kitti
from tensorvision.annotations.datasets import find_part, read_labels
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.annotations.rows import probed_files
from tensorvision.annotations.splits import Part
from tensorvision.errors import UserError
from tensorvision.hypes import Hypes, lookup

HELD_OUT, WHOLE = "held out", "all"

logger = logging.getLogger(__name__)


class ScoredSet(NamedTuple):
    """``split`` is ``train``, ``val``, ``test``, ``HELD_OUT`` or ``WHOLE``. The set labels ``class_names``."""

    path: Path
    split: str
    frames: list[AnnotatedImage]
    class_names: list[str]
    training: Sequence[AnnotatedImage] = ()  # read only to be left out

    @property
    def files(self) -> set[Path]:
        """All that was read, which no output may replace."""
        frames = [*self.frames, *self.training]
        return {self.path, *(file for frame in frames for file in (frame.path, *frame.sources))}

    @property
    def is_kitti(self) -> bool:
        """Whether the labels are in KITTI's format, also where a list names them."""
        files = (file for frame in self.frames if frame.labels for file in frame.sources)
        return any(map(kitti.fits, probed_files(file for file in files if file.suffix.lower() == ".txt")))


def set_of_run(hypes: Hypes, split: str | None) -> ScoredSet:
    """A part of the data that a run was trained with; by default, its validation images."""
    if split == "test":
        return named_set(dataset.part_of(hypes, "train").path, split, lookup(hypes, "data.format"), hypes)
    split = split or "val"
    name = HELD_OUT if split == "val" and lookup(hypes, "data.hold_out") else split
    frames, training = dataset.frames_of(hypes, split), dataset.training_frames(hypes)
    return ScoredSet(dataset.part_of(hypes, split).path, name, frames, class_names(hypes), training)


def named_set(data: Path, split: str | None, format: str | None, hypes: Hypes) -> ScoredSet:
    """A part of a set. By default it is what the run of ``hypes`` held out of it, or ``val``, ``test`` or all."""
    data = Path(os.path.abspath(data))
    training = find_part(data, "train", format)
    assert training
    if split != "test" and (as_run := _divided_as_in_run(training, hypes)):
        return set_of_run(as_run, split)
    for name in [split] if split else ["val", "test"]:
        part = find_part(data, name, format)
        # Whoever names train.json without a split means that file, not the val.json beside it.
        if part and (split or Path(os.path.abspath(part.path)).is_relative_to(data)):
            return _read(part, name, training)
    if split:
        raise UserError(f"{data}: has no {split} part; leave out --split to score what it has")
    return _read(training, WHOLE, training)


def _divided_as_in_run(training: Part, hypes: Hypes) -> Hypes | None:
    """The run's hypes for this set, if it held images out of it. A moved set is known by those images' labels."""
    if not lookup(hypes, "data.hold_out"):
        return None
    from KittiBox.evals import coco_eval
    from tensorvision.runs.identity import validation_identity
    from tensorvision.training.validation import validated_on

    own = dataset.data_path(hypes, "train_file")
    is_in_place = own and own.exists() and own.samefile(training.path)
    here = hypes | {"data": hypes["data"] | {"train_file": str(training.path)}}
    recorded = validated_on(Path(hypes["dirs"]["output_dir"]))
    with contextlib.suppress(UserError):  # Another set need not be fit for training.
        if validation_identity(here, {"eval": coco_eval}) == recorded:
            return here
    if is_in_place and recorded:
        logger.warning(
            "%s has changed since the run, which may have seen some of the images held out now.", own
        )
    return here if is_in_place else None


def _read(part: Part, split: str, training: Part) -> ScoredSet:
    """As in training, a validation label must parse, and no training image counts towards a validation score."""
    problems, is_unseen = Problems(), split in ("val", "test")
    labelled = read_labels(part, problems, is_training=False, must_parse=is_unseen)
    if problems.lines:
        logger.warning("%s: %s", part.path, problems.summary())
    seen = []
    with contextlib.suppress(UserError):  # A set may be there for scoring alone.
        seen = read_labels(training, Problems()).images if is_unseen else []
    if not (frames := dataset.unseen_frames(labelled.images, seen)):
        raise UserError(f"{part.path}: holds no images to score, other than copies of training images")
    return ScoredSet(part.path, split, frames, list(labelled.class_names), seen)
