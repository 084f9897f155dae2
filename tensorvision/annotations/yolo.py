"""YOLO: a text file for each image, whose rows are a class's number and fractions of the image's size."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import yaml

from tensorvision.annotations import rows
from tensorvision.annotations.labels import AnnotatedImage, Label, Problems, note
from tensorvision.annotations.splits import spellings
from tensorvision.errors import UserError
from tensorvision.images import image_size
from tensorvision.support.files import read_text

NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels", "classes.names")
# What more than four numbers after the class may be.
READINGS = {
    "yolo-polygon": "x y of each corner",
    "yolo-points": "x y w h, then x y of each keypoint",
    "yolo-pose": "x y w h, then x y visibility of each keypoint",
    "yolo-score-last": "x y w h, then a score or id",
    "yolo-score-second": "a score or id, then x y w h",
}
_POINT_STEPS = {"yolo-points": 2, "yolo-pose": 3}
_Numbers = tuple[float, ...]


class _TextLoader(yaml.SafeLoader):
    """Leaves all values but null as text, so that a class named `no` or `007` keeps its name."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [rule for rule in rules if rule[0].endswith(":null")]
        for start, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class Legend(NamedTuple):
    """What a set's rows mean. Without `names`, classes go by their numbers. `points` is `kpt_shape`'s count."""

    names: dict[str, str]
    reading: str | None = None
    points: int = 0
    flip_idx: tuple[int, ...] | None = None
    file: Path | None = None


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _description(path: Path) -> dict[Any, Any]:
    try:
        content = yaml.load(read_text(path), _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        line = f":{mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise UserError(f"{path}{line}: not valid YAML: {getattr(error, 'problem', error)}") from error
    return content if isinstance(content, dict) else {}


def entries_of(path: Path, split: str) -> list[str]:
    """What a `data.yaml` names for a split, as written."""
    value: Any = next(filter(None, map(_description(path).get, spellings(split))), [])
    entries = value if isinstance(value, list) else [value]
    return [entry.strip().replace("\\", "/") for entry in entries if isinstance(entry, str) and entry.strip()]


def fits(path: Path) -> bool:
    """Whether a file describes a set, or holds an image's rows; those of plain boxes may be in pixels."""
    if not is_yaml(path):
        return rows.most_rows(path, r"\d+(\.0*(e\+00)?)?(N{4}|N((?!\s+\d\d)N){3}N+)")
    with contextlib.suppress(UserError):
        if "names" in _description(path) and (entries_of(path, "train") or entries_of(path, "val")):
            return True
    return path.stem == "data"


def places_of(path: Path, split: str) -> list[Path]:
    """The image folders and lists that a `data.yaml` gives for a split."""
    home, root = path.parent, str(_description(path).get("path") or "").replace("\\", "/")
    places: dict[str, Path | None] = {}
    for entry in entries_of(path, split):
        rooted = [home / root / entry, home.resolve().parent / root / entry] if root else []
        # Roboflow writes `../` before folders that lie beside the file.
        written = [*rooted, home / entry.removeprefix("../"), home / entry]
        places[entry] = next(filter(os.path.exists, written), None)
    for entry in [entry for entry, place in places.items() if place is None]:
        # A path of another machine, or one from above the set, ends as the set's own does.
        parts, is_foreign = Path(entry).parts, PureWindowsPath(entry).anchor
        ends = [end for end, name in enumerate(parts[:-1], 1) if is_foreign or name == home.resolve().name]
        tails = (home.joinpath(*parts[end:]) for end in ends if not is_foreign or parts[end:] != ("images",))
        found = [tail for tail in tails if tail.exists() and tail not in places.values()][:1]
        note(f"{path}: {entry} was found under another folder", found)
        places[entry] = found[0] if found else None
    if missing := ", ".join(entry for entry, place in places.items() if place is None):
        raise UserError(f"{path}: `{split}:` names what is not there: {missing}; mend or remove that")
    if not places:
        raise UserError(f"{path}: has no `{split}:` that names images")
    return list(filter(None, places.values()))


def _shape(values: _Numbers, reading: str | None) -> tuple[_Numbers, list[_Numbers]]:
    """The box and keypoints, as fractions, that the numbers after a class stand for; or a ValueError."""
    step, rest = _POINT_STEPS.get(reading or "", 0), values[4:]
    if reading == "yolo-polygon" and rest and len(values) % 2 == 0:
        return rows.box_around(values), []
    is_scored = len(rest) == 1 and "score" in (reading or "")
    if len(values) < 4 or not (is_scored or not rest or (step and len(rest) % step == 0)):
        wanted = READINGS.get(reading or "", "x y w h (keypoints need `kpt_shape:` in data.yaml)")
        raise ValueError(f"expected a class, then {wanted}; found {len(values) + 1} numbers")
    x, y, width, height = values[1:] if is_scored and reading == "yolo-score-second" else values[:4]
    points = [rest[start : start + step] for start in range(0, len(rest), step)] if step else []
    return (x - width / 2, y - height / 2, x + width / 2, y + height / 2), points


def _is_marked(point: _Numbers) -> bool:
    return min(point[:2]) >= 0 and any(point[:2]) and all(point[2:])


def _is_outline(values: _Numbers) -> bool:
    """Whether the numbers trace a parallelogram, or a convex shape of more corners, as a box and points do not."""
    corners = np.array([complex(x, y) for x, y in zip(values[::2], values[1::2], strict=False)])
    sides = corners - np.roll(corners, 1)
    if len(sides) <= 4:
        return len(sides) == 4 and bool(abs(sides[0] + sides[2]) < 0.02 * abs(sides).max())
    return bool(abs(np.angle(sides * np.roll(sides, 1).conj())).sum() < 2.1 * np.pi)


def _makes_sense(fields: list[str], reading: str, usual_count: int) -> bool:
    with contextlib.suppress(ValueError):
        box, points = _shape(values := rows.numbers(fields), reading)
        marked = [value for point in points if _is_marked(point) for value in point[:2]]
        slack = 0.2 if points else 0.02  # Past the image's edge. Points in their box speak for it already.
        if -slack <= box[0] < box[2] <= 1 + slack and -slack <= box[1] < box[3] <= 1 + slack:
            is_held = not marked or (rows.holds_points(box, marked) and not _is_outline(values))
            return not points or (is_held and len(values) == usual_count)
    return False


def _only_reading(files: Sequence[Path]) -> str | None:
    """The one reading in which most rows of more than a box make sense, if any does. Several are refused."""
    long: dict[str, list[str]] = {}
    for file in files:
        with contextlib.suppress(UserError, OSError):
            long |= {
                origin: fields for origin, row in rows.read_rows(file) if (fields := row.split()[1:])[4:]
            }
    sample = rows.probed(list(long.values()), 500)
    count = mode(map(len, sample)) if sample else 0
    votes = {name: sum(_makes_sense(fields, name, count) for fields in sample) for name in READINGS}
    if len(fitting := [name for name in READINGS if 2 * votes[name] > len(sample)]) > 1:
        listed = " or ".join(f"{name} ({READINGS[name]})" for name in fitting)
        steps = filter(None, map(_POINT_STEPS.get, fitting))
        advice = "".join(f", or add `kpt_shape: [{(count - 4) // n}, {n}]` to data.yaml" for n in steps)
        raise UserError(f"{next(iter(long))}: ambiguous rows: {listed}; choose with --format{advice}")
    if fitting and fitting != ["yolo-polygon"]:
        note(f"Rows were read as {fitting[0]}, the only reading that fits", list(long))
    return fitting[0] if fitting else None


def _read_legend(file: Path) -> Legend:
    content = _description(file) if is_yaml(file) else {"names": read_text(file).strip().splitlines()}
    names, shape, flips = (content.get(key) or [] for key in ("names", "kpt_shape", "flip_idx"))
    if not isinstance(names, list | dict):
        raise UserError(f"{file}: `names:` must be a list, such as [{names}]")
    if shape and not (isinstance(shape, list) and str(shape[0]).isdecimal() and shape[1:] in (["2"], ["3"])):
        raise UserError(f"{file}: `kpt_shape:` must be the number of points and 2 or 3, such as [5, 3]")
    count, step = map(int, shape or (0, 0))
    order = tuple(int(index) if str(index).isdecimal() else -1 for index in flips)
    if order and [order[n] for n in order if 0 <= n < len(order)] != list(range(count or len(order))):
        raise UserError(f"{file}: `flip_idx:` must swap the keypoints in pairs, and count all of them from 0")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    named = {str(key): rows.name_or_blank(name) for key, name in pairs}
    return Legend(named, {2: "yolo-points", 3: "yolo-pose"}.get(step), count, order or None, file)


def legend_of(source: Path, files: Sequence[Path], format: str) -> Legend:
    """That of a `data.yaml`, or the one near the label files. Their reading is `format`'s, or else its own."""
    folder, found = (files[0] if files else source).parent, [source] if is_yaml(source) else []
    for place in [] if found else [folder, *folder.resolve().parents][:3]:
        found += sorted(filter(fits, place.glob("[!.]*.y*ml")), key=lambda file: (file.stem != "data", file))
        found += filter(Path.is_file, (place / name for name in NAME_FILES))
    legend = _read_legend(found[0]) if found else Legend({})
    if format in READINGS and format != legend.reading:
        return legend._replace(reading=format, points=0)
    return legend._replace(reading=legend.reading or _only_reading(files))


def _label(row: str, origin: str, legend: Legend, size: tuple[int, int]) -> Label:
    def in_pixels(fractions: Sequence[float]) -> _Numbers:
        return tuple(round(value * size[index % 2], 2) for index, value in enumerate(fractions))

    number, *values = rows.numbers(row.split())
    key = f"{number:g}"
    if not key.isdecimal() or (legend.names and key not in legend.names):
        raise ValueError(f"no class has the number {key}" + (f" in {legend.file}" if legend.file else ""))
    if max(values[1:4], default=0) > 2:
        raise ValueError("expected fractions of the image's size, from 0 to 1, not pixels")
    box, points = _shape(tuple(values), legend.reading)
    if points and legend.points not in (0, len(points)):
        raise ValueError(f"expected {legend.points} keypoints, as `kpt_shape:` says; found {len(points)}")
    marks = [value for point in points for value in point[:2]] if all(map(_is_marked, points)) else []
    name = rows.class_name(legend.names.get(key, key))
    return Label(in_pixels(box), origin, name, landmarks=in_pixels(marks) or None)


def read_yolo_file(file: Path | None, image: Path, legend: Legend, problems: Problems) -> AnnotatedImage:
    """One image's labels. Without a label file it is background."""
    size = image_size(image)
    described = AnnotatedImage(image, str(file or image), sources=tuple(filter(None, [file, legend.file])))
    for origin, row in rows.read_rows(file) if file else ():
        with problems.skipping_entry(origin, described):
            described.labels.append(_label(row, origin, legend, size))
    return described
