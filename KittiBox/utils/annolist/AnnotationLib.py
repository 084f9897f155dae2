"""Boxes as objects, under the names of ``utils/annolist`` in MarvinTeichmann/KittiBox (MIT licence)."""

from dataclasses import dataclass, field


@dataclass
class AnnoRect:
    """A label or a detection, in pixels. -1 stands for a value that has not been set."""

    x1: float = -1
    y1: float = -1
    x2: float = -1
    y2: float = -1
    score: float = -1
    classID: int = -1


@dataclass
class Annotation:
    """An image's boxes."""

    imageName: str = ""
    rects: list[AnnoRect] = field(default_factory=list)


class AnnoList(list[Annotation]):
    """The annotations of several images."""
