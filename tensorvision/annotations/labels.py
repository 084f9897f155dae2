"""What every reader gives: images, their labels, and the rows that could not be used."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tensorvision.errors import UserError

LANDMARK_COUNT = 5
_MOST_PROBLEMS_SHOWN = 5


class Label(NamedTuple):
    """One object. `origin` is its file and line.

    An `ignored` one (WIDER's invalid, VOC's difficult, COCO's crowd, KITTI's DontCare) is neither an example nor
    background. `landmarks` are five x y pairs.
    """

    box: tuple[float, ...]
    origin: str
    name: str = "face"
    ignored: bool = False
    landmarks: tuple[float, ...] | None = None
    truncation: float = 0.0
    occlusion: float = 0.0
    score: float | None = None


@dataclass
class AnnotatedImage:
    """`size` is width and height: as the annotation states it, or after `usable_images` the upright image's."""

    path: Path
    origin: str
    labels: list[Label] = field(default_factory=list)
    size: tuple[int, int] | None = None


@dataclass
class Problems:
    """The rows and images that were skipped, one line each. If `strict`, the first is an error."""

    strict: bool = False
    lines: list[str] = field(default_factory=list)

    def add(self, origin: str, cause: str) -> None:
        if self.strict:
            raise UserError(f"{origin}: {cause}")
        self.lines.append(f"{origin}: {cause}")

    def refuse_if_most(self, source: object, kind: str, usable: int, total: int) -> None:
        """Skipping is for the odd bad row; most of a set going missing is a mistake."""
        if usable * 2 < total or not usable:
            first = f"; the first problem: {self.lines[0]}" if self.lines else ""
            raise UserError(f"{source}: only {usable} of {total} {kind} can be used{first}")

    def summary(self) -> str:
        """The count and the first few, for a log."""
        shown = self.lines[:_MOST_PROBLEMS_SHOWN]
        more = ["tv-check-data lists them all."] if len(self.lines) > len(shown) else []
        return "\n  ".join([f"Skipped {len(self.lines)} bad rows or images:", *shown, *more])
