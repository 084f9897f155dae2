"""What every reader gives: images, their labels, and the rows that could not be used."""

import contextlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tensorvision.errors import UserError

VALIDATION_READER = "_read_validation"  # Where reading a hypes' training set leaves a reader of the other.
_MOST_PROBLEMS_SHOWN = 5

logger = logging.getLogger(__name__)


class Label(NamedTuple):
    """One object. `origin` is its file and line, and `area` what the file states apart from the box, if anything.

    An `ignored` one (WIDER's invalid, VOC's difficult, COCO's crowd, KITTI's DontCare) is neither an example nor
    background. `landmarks` are x y pairs, and `point_names` their labels if the format has any.
    """

    box: tuple[float, ...]
    origin: str
    name: str = "face"
    ignored: bool = False
    landmarks: tuple[float, ...] | None = None
    truncation: float = 0.0
    occlusion: float = 0.0
    score: float | None = None
    point_names: tuple[str, ...] = ()
    area: float = 0.0
    is_crowd_box: bool = False  # COCO's `iscrowd` without a mask.

    @property
    def is_region(self) -> bool:
        """Whether it is KITTI's DontCare, which is of no class."""
        return self.name.casefold() == "dontcare"


@dataclass
class AnnotatedImage:
    """`size` is width and height: as the annotation states it, or after `usable_images` the upright image's.

    `sources` are the files that it was read from. `own_name` is that of its label file, if it has one to itself.
    `is_upright` says that the boxes are in the upright image, though the unturned size is stated, as by Label Studio.
    """

    path: Path
    origin: str
    labels: list[Label] = field(default_factory=list)
    size: tuple[int, int] | None = None
    sources: tuple[Path, ...] = field(default=(), compare=False)
    own_name: str | None = field(default=None, compare=False)
    has_bad_rows: bool = field(default=False, compare=False)
    is_upright: bool = field(default=False, compare=False)


@dataclass
class Dataset:
    """One part of a set. `class_names` are those that it declares, in its order, and then any others, sorted.

    `flip_idx` is, for each landmark, the one that it becomes in a mirror, if the set says so.
    """

    images: list[AnnotatedImage]
    class_names: tuple[str, ...] = ()
    flip_idx: tuple[int, ...] | None = None
    format: str | None = None


def labels_of(images: Iterable[AnnotatedImage], ignored: bool = True) -> list[Label]:
    return [label for image in images for label in image.labels if ignored or not label.ignored]


def note(fallback: str, instances: Sequence[object]) -> None:
    """Say once what was done for all these instances, if there are any."""
    if instances:
        logger.warning(f"{fallback} ({len(instances):,} in all, such as {instances[0]})")


def counts_of(images: Sequence[AnnotatedImage]) -> str:
    return f"{len(images):,} images, {len(labels_of(images, ignored=False)):,} boxes"


@dataclass
class Problems:
    """The rows and images that were skipped, one line each. If `strict`, the first is an error."""

    strict: bool = False
    lines: list[str] = field(default_factory=list)
    files_skipped: int = 0

    def add(self, origin: str, cause: str) -> None:
        self.extend([f"{origin}: {cause}"])

    def extend(self, lines: Iterable[str]) -> None:
        for line in lines:
            if self.strict:
                raise UserError(line)
            self.lines.append(line)

    @contextlib.contextmanager
    def including(self, others: Problems) -> Iterator[None]:
        """Add what the block adds to `others`, also if it ends in a refusal."""
        try:
            yield
        finally:
            self.files_skipped += others.files_skipped
            self.extend(others.lines)

    @contextlib.contextmanager
    def skipping(self, origin: str | None = None) -> Iterator[None]:
        """Note a file that the block refuses, and go on."""
        try:
            yield
        except UserError as error:
            self.files_skipped += 1
            self.extend([f"{origin}: {error}" if origin else str(error)])

    @contextlib.contextmanager
    def skipping_entry(self, origin: str, image: AnnotatedImage | None = None) -> Iterator[None]:
        """Note an entry, perhaps a label of `image`, that the block cannot parse, and go on."""
        try:
            yield
        except (KeyError, TypeError, ValueError) as error:
            if image:
                image.has_bad_rows = True
            self.add(origin, f"the key {error} is missing" if isinstance(error, KeyError) else str(error))

    def refuse_if_most(self, source: object, kind: str, usable: int, total: int) -> None:
        """Skipping is for the odd bad row; most of a set going missing is a mistake."""
        if usable * 2 < total or not usable:
            first = f"; the first problem: {self.lines[0]}" if self.lines else ""
            count = f"only {usable} of {total} {kind} can be used" if total else f"holds no {kind}"
            raise UserError(f"{source}: {count}{first}")

    def summary(self) -> str:
        """The count and the first few, for a log."""
        shown = self.lines[:_MOST_PROBLEMS_SHOWN]
        more = ["tv-check-data lists them all."] if len(self.lines) > len(shown) else []
        return "\n  ".join([f"Skipped {len(self.lines)} bad rows or images:", *shown, *more])
