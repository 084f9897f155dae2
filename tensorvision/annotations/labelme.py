"""labelme's JSON, a file for each image. Shapes become their boxes, and points the landmarks of theirs."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from tensorvision.annotations.labels import AnnotatedImage, Label, Problems
from tensorvision.annotations.rows import box_around, class_name, contains, holds_points, numbers, stated_size
from tensorvision.errors import UserError
from tensorvision.support.files import read_json

_LEAST_POINTS = {"rectangle": 2, "mask": 2, "circle": 2, "polygon": 3, "oriented_rectangle": 4, "rotation": 4}
_POINT_KINDS = ("point", "points")
_NO_GROUP = str(None)
_FACE_PARTS = ("eye", "eye", "nose", "mouth", "mouth")


class _Shape(NamedTuple):
    name: str
    kind: str
    group: str
    coordinates: tuple[float, ...]
    origin: str


def fits(path: Path) -> bool:
    return contains(path, ".json", rb'"shapes"\s*:')


def _shape(entry: dict[str, Any], origin: str) -> _Shape:
    kind, group = str(entry.get("shape_type") or "polygon").strip().lower(), str(entry.get("group_id"))
    if kind not in (*_LEAST_POINTS, *_POINT_KINDS):
        raise ValueError(f"a {kind} is neither a box nor a point")
    least = _LEAST_POINTS.get(kind, 1)
    if len(entry["points"]) < least or any(len(point) != 2 for point in entry["points"]):
        raise ValueError(f"a {kind} needs {least} points of x and y")
    coordinates = numbers(value for point in entry["points"] for value in point)
    if kind == "circle":
        (x, y), radius = coordinates[:2], math.dist(coordinates[:2], coordinates[2:4])
        coordinates = x - radius, y - radius, x + radius, y + radius
    return _Shape(class_name(entry["label"]), kind, group, coordinates, origin)


def _objects(shapes: list[_Shape]) -> list[_Shape]:
    """Each object with its box for coordinates. Polygons of one label and group are pieces of one object."""
    objects: dict[object, _Shape] = {}
    for shape in shapes:
        key = (shape.name, shape.group) if shape.kind == "polygon" and shape.group != _NO_GROUP else shape
        first = objects.get(key, shape)
        objects[key] = first._replace(coordinates=box_around(first.coordinates + shape.coordinates))
    return list(objects.values())


def _owner(point: _Shape, objects: list[_Shape]) -> _Shape:
    owners = [shape for shape in objects if point.group in (_NO_GROUP, shape.group)]
    if len(owners) > 1:
        owners = [shape for shape in owners if holds_points(shape.coordinates, point.coordinates, 0)]
    if len(owners) != 1:
        raise ValueError(f"the point {point.name!r} belongs to no one box; give it the group id of its box")
    return owners[0]


def _in_order(points: list[_Shape]) -> list[_Shape]:
    """By label, with 2 before 10. The five points of a face go eyes, nose, mouth, as the nets have them."""

    def by_label(point: _Shape) -> list[Any]:
        return [int(word) if word.isdecimal() else word for word in re.split(r"(\d+)", point.name.casefold())]

    def part(point: _Shape) -> int:
        return next((place for place, word in enumerate(_FACE_PARTS) if word in point.name.casefold()), -1)

    points = sorted(points, key=by_label)
    is_face = sorted(map(part, points)) == list(map(_FACE_PARTS.index, _FACE_PARTS))
    return sorted(points, key=part) if is_face else points


def read_labelme(path: Path, problems: Problems) -> AnnotatedImage:
    """One image's labels. Its `path` is the name in the file."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        raise UserError(f"{path}: not labelme JSON: it has no list of shapes")
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    name = Path(str(content.get("imagePath") or path.stem))
    image, shapes = AnnotatedImage(name, str(path), [], size, (path,)), []
    for number, entry in enumerate(content["shapes"], 1):
        with problems.skipping_entry(origin := f"{path}: shape {number}", image):
            shapes.append(_shape(dict(entry), origin))
    objects = _objects([shape for shape in shapes if shape.kind not in _POINT_KINDS])
    marks: dict[_Shape, list[_Shape]] = {shape: [] for shape in objects}
    for point in (shape for shape in shapes if shape.kind in _POINT_KINDS):
        with problems.skipping_entry(point.origin, image):
            marks[_owner(point, objects)].append(point)
    for shape, unordered in marks.items():
        points = _in_order(unordered)
        marked = tuple(value for point in points for value in point.coordinates) or None
        label = Label(shape.coordinates, shape.origin, shape.name, landmarks=marked)
        image.labels.append(label._replace(point_names=tuple(point.name.casefold() for point in points)))
    return image
