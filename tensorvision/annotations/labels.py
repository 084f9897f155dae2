"""What every reader gives: images, their labels, and the rows that could not be used."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tensorvision.errors import UserError

_MOST_PROBLEMS_SHOWN = 5


class Label(NamedTuple):
    """One object. `origin` is its file and line.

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


@dataclass
class AnnotatedImage:
    """`size` is width and height: as the annotation states it, or after `usable_images` the upright image's.

    `sources` are the files that it was read from. `own_name` is that of its label file, if it has one to itself.
    """

    path: Path
    origin: str
    labels: list[Label] = field(default_factory=list)
    size: tuple[int, int] | None = None
    sources: tuple[Path, ...] = field(default=(), compare=False)
    own_name: str | None = field(default=None, compare=False)


def counts_of(images: Sequence[AnnotatedImage]) -> str:
    """For a log."""
    boxes = sum(not label.ignored for image in images for label in image.labels)
    return f"{len(images):,} images, {boxes:,} boxes"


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
    def skipping(self, origin: str | None = None) -> Iterator[None]:
        """Note a file that the block refuses, and go on."""
        try:
            yield
        except UserError as error:
            self.files_skipped += 1
            self.extend([f"{origin}: {error}" if origin else str(error)])

    @contextlib.contextmanager
    def skipping_entry(self, origin: str) -> Iterator[None]:
        """Note an entry that the block cannot parse, and go on."""
        try:
            yield
        except KeyError as error:
            self.add(origin, f"the key {error} is missing")
        except (TypeError, ValueError) as error:
            self.add(origin, str(error))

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
