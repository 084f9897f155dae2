"""Holds labels to their images: skips what cannot be used, and turns boxes with a photo's EXIF rotation."""

from collections.abc import Iterable
from dataclasses import replace

from tensorvision.annotations.labels import AnnotatedImage, Label, Problems
from tensorvision.errors import UserError
from tensorvision.images import orientation_and_size

# After x and y change places, these EXIF orientations also reverse x, or y.
_REVERSES_X, _REVERSES_Y = (6, 7), (7, 8)


def box_fault(box: tuple[float, ...], size: tuple[int, int]) -> str | None:
    """Why a box cannot be used in an image of this width and height. One partly outside can be."""
    x1, y1, x2, y2 = box
    if x2 < x1 or y2 < y1:
        return "is inverted"
    if x2 == x1 or y2 == y1:
        return "has no area"
    if x1 >= size[0] or y1 >= size[1] or x2 <= 0 or y2 <= 0:
        return f"is outside its {size[0]}x{size[1]} image"
    return None


def _turned_upright(label: Label, orientation: int, size: tuple[int, int]) -> Label:
    def turn(x: float, y: float) -> tuple[float, float]:
        return size[0] - y if orientation in _REVERSES_X else y, size[
            1
        ] - x if orientation in _REVERSES_Y else x

    x1, y1 = turn(*label.box[:2])
    x2, y2 = turn(*label.box[2:])
    x1, x2 = (x2, x1) if orientation in _REVERSES_X else (x1, x2)
    y1, y2 = (y2, y1) if orientation in _REVERSES_Y else (y1, y2)
    points = label.landmarks
    if points:
        points = tuple(value for x, y in zip(points[::2], points[1::2], strict=True) for value in turn(x, y))
    return label._replace(box=(x1, y1, x2, y2), landmarks=points)


def usable_image(image: AnnotatedImage, problems: Problems) -> AnnotatedImage | None:
    """The image with its upright `size` and only its usable labels, or None. Only its header is read."""
    try:
        orientation, size = orientation_and_size(image.path)
    except UserError as error:
        problems.add(image.origin, str(error))
        return None
    labels = image.labels
    if image.size not in (None, size):
        if image.size != size[::-1] or orientation < 5:
            stated = "x".join(map(str, image.size or ()))
            problems.add(image.origin, f"was labelled at {stated}, but {image.path} is {size[0]}x{size[1]}")
            return None
        # The labelling tool showed the stored pixels, ignoring the rotation.
        labels = [_turned_upright(label, orientation, size) for label in labels]
    usable = []
    for label in labels:
        if fault := box_fault(label.box, size):
            problems.add(label.origin, f"the box {' '.join(f'{edge:g}' for edge in label.box)} {fault}")
        else:
            usable.append(label)
    return replace(image, labels=usable, size=size)


def usable_images(
    images: Iterable[AnnotatedImage], problems: Problems, source: object
) -> list[AnnotatedImage]:
    """The usable part of a set that was read with `problems`; a UserError if that is under half of it."""
    images = list(images)
    unread_rows = len(problems.lines)
    usable = [kept for image in images if (kept := usable_image(image, problems))]
    problems.refuse_if_most(source, "images", len(usable), len(images))
    box_count = sum(len(image.labels) for image in images) + unread_rows
    problems.refuse_if_most(source, "boxes", sum(len(image.labels) for image in usable), box_count)
    return usable
