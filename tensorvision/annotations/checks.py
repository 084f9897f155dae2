"""Holds labels to their images: skips what cannot be used, and turns boxes with a photo's EXIF rotation."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tensorvision.annotations.labels import AnnotatedImage, Label, Problems
from tensorvision.errors import UserError
from tensorvision.images import orientation_and_size, read_rgb
from tensorvision.support.console import progress
from tensorvision.support.parallel import parallel_map

# After x and y change places, these EXIF orientations also reverse x, or y.
_REVERSES_X, _REVERSES_Y = (6, 7), (7, 8)
# Of a box's longer side. Careful sets have points outside their boxes, as on faces in profile.
_LANDMARK_MARGIN = 0.5


def box_fault(box: tuple[float, ...], size: tuple[int, int]) -> str | None:
    """Why a box cannot be used in an image of this width and height. One partly outside can be."""
    x1, y1, x2, y2 = box
    if x2 < x1 or y2 < y1:
        return "is inverted"
    if x2 == x1 or y2 == y1:
        return "has no area"
    if x1 >= size[0] or y1 >= size[1] or x2 <= 0 or y2 <= 0:
        return f"is outside its {size[0]}x{size[1]} image"
    if max(-x1, -y1, x2 - size[0], y2 - size[1]) > max(size):
        return f"reaches far beyond its {size[0]}x{size[1]} image"
    return None


def holds_points(box: tuple[float, ...], points: Sequence[float], margin: float = _LANDMARK_MARGIN) -> bool:
    """Whether the points' centre is in the box, and none is further out than `margin` of its longer side."""
    reach = margin * max(box[2] - box[0], box[3] - box[1])
    return all(
        low <= sum(values) / len(values) <= high
        and low - reach <= min(values)
        and max(values) <= high + reach
        for low, high, values in ((box[0], box[2], points[::2]), (box[1], box[3], points[1::2]))
    )


def _as_text(box: tuple[float, ...]) -> str:
    return " ".join(f"{edge:g}" for edge in box)


def _turned_upright(label: Label, orientation: int, size: tuple[int, int]) -> Label:
    def turn(x: float, y: float) -> tuple[float, float]:
        upright_x = size[0] - y if orientation in _REVERSES_X else y
        return upright_x, size[1] - x if orientation in _REVERSES_Y else x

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
            problems.add(label.origin, f"the box {_as_text(label.box)} {fault}")
        else:
            usable.append(label)
    return replace(image, labels=usable, size=size)


def usable_images(
    images: Iterable[AnnotatedImage], problems: Problems, source: object, needs_boxes: bool = True
) -> list[AnnotatedImage]:
    """The usable part of a set that was read with `problems`; a UserError if that is under half of it."""
    images = list(images)
    unread_rows = len(problems.lines)
    usable = [kept for image in images if (kept := usable_image(image, problems))]
    problems.refuse_if_most(source, "images", len(usable), len(images) + problems.files_skipped)
    box_count = sum(len(image.labels) for image in images) + unread_rows
    if box_count or needs_boxes:
        problems.refuse_if_most(source, "boxes", sum(len(image.labels) for image in usable), box_count)
    return usable


def _landmark_fault(face: Label, points: tuple[float, ...]) -> str | None:
    if not holds_points(face.box, points):
        return f"the landmarks lie outside their box, {_as_text(face.box)}"
    if len(points) > 2 and len(set(zip(points[::2], points[1::2], strict=True))) == 1:
        return "the landmarks are all at one point"
    return None


def _require_same_points(faces: Sequence[Label]) -> None:
    def points_of(face: Label) -> str:
        names = f" ({', '.join(face.point_names)})" if face.point_names else ""
        return f"{len(face.landmarks or ()) // 2} landmarks{names}"

    kinds = {points_of(face): face for face in reversed(faces)}
    if len(kinds) > 1:
        (usual, _), (odd, _) = Counter(map(points_of, faces)).most_common(2)
        raise UserError(
            f"{kinds[odd].origin}: has {odd}, but {kinds[usual].origin} has {usual}; all of a set need the same"
        )


def with_usable_landmarks(
    images: Sequence[AnnotatedImage], problems: Problems, source: object
) -> list[AnnotatedImage]:
    """The images that have faces with landmarks which fit their boxes, with those faces alone."""
    faces = [face for image in images for face in image.labels if face.landmarks]
    _require_same_points(faces)
    usable = []
    for image in images:
        kept = []
        for face in image.labels:
            if face.landmarks and (fault := _landmark_fault(face, face.landmarks)):
                problems.add(face.origin, fault)
            elif face.landmarks:
                kept.append(face)
        if kept:
            usable.append(replace(image, labels=kept))
    if faces:
        problems.refuse_if_most(
            source, "faces' landmarks", sum(len(image.labels) for image in usable), len(faces)
        )
    return usable


def decodable(images: Sequence[AnnotatedImage], problems: Problems) -> list[AnnotatedImage]:
    """The images that decode to their end. The others are added to the problems."""

    def fault(image: AnnotatedImage) -> str | None:
        try:
            read_rgb(image.path)
        except UserError as error:
            return str(error)
        return None

    whole = []
    for image, cause in zip(
        images, progress(parallel_map(fault, images), "Decoding", len(images)), strict=True
    ):
        if cause:
            problems.add(image.origin, cause)
        else:
            whole.append(image)
    return whole
