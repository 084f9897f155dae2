"""YOLO: a text file for each image, whose rows are a class's number and fractions of the image's size."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tensorvision.annotations.checks import holds_points
from tensorvision.annotations.labels import AnnotatedImage, Label, Problems
from tensorvision.annotations.pairing import probed
from tensorvision.annotations.rows import box_around, class_name, numbers, read_rows
from tensorvision.annotations.splits import files_under, spellings
from tensorvision.errors import UserError
from tensorvision.images import IMAGE_SUFFIXES, image_size
from tensorvision.support.files import read_text

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels", "classes.names")
_LEVELS_SEARCHED = 3
_LARGEST_FRACTION = 2  # A box may reach past its image, and a keypoint's visibility is 2.


class _TextLoader(yaml.SafeLoader):
    """Leaves all values as text, so that a class named `no` or `007` keeps its name."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


def read_description(path: Path) -> dict[Any, Any]:
    """A `data.yaml`."""
    try:
        content = yaml.load(read_text(path), _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: not valid YAML: {error}") from error
    return content if isinstance(content, dict) else {}


def _entries(description: dict[Any, Any], split: str) -> list[str]:
    value: Any = next((description[key] for key in spellings(split) if key in description), [])
    entries = value if isinstance(value, list) else [value]
    return [entry for entry in entries if isinstance(entry, str) and entry not in ("", "null", "~")]


def descriptions_in(folder: Path) -> list[Path]:
    """The YAML files of a folder that describe a data set."""
    found = []
    for file in sorted(folder.glob("[!.]*.y*ml")):
        if file.stem == "data":
            return [file]
        with contextlib.suppress(UserError):
            description = read_description(file)
            if "names" in description and any(_entries(description, split) for split in ("train", "val")):
                found.append(file)
    return found


def _place(path: Path, description: dict[Any, Any], entry: str) -> Path | None:
    """Where an entry points. Its start is often wrong: Roboflow writes `../`, and others their own machine's."""
    root, written = (Path(str(text).replace("\\", "/")) for text in (description.get("path", ""), entry))
    home, parts = path.parent, written.parts
    inside = [home.joinpath(*parts[start:]) for start in range(len(parts)) if ".." not in parts[start:]]
    if len(inside) > 1 and parts[-1] == "images":
        inside.pop()
    rooted = [home / root / written, home.resolve().parent / root / written] if root.parts else []
    return next(filter(os.path.exists, [*rooted, *inside, home / written]), None)


def places_of(path: Path, split: str) -> list[Path]:
    """The image folders and lists that a `data.yaml` gives for a split."""
    description = read_description(path)
    entries = _entries(description, split)
    if not entries:
        raise UserError(f"{path}: has no `{split}:` that names images")
    places = []
    for entry in entries:
        if (place := _place(path, description, entry)) is None:
            raise UserError(f"{path}: `{split}:` names {entry}, which is not there")
        places.append(place)
    return places


@dataclass(frozen=True)
class Legend:
    """What a set's rows mean. Without `names`, classes go by their numbers."""

    file: Path | None = None
    names: dict[str, str] | None = None
    keypoint_shape: tuple[int, ...] | None = None

    @classmethod
    def read(cls, file: Path) -> "Legend":
        if file.suffix.lower() not in YAML_SUFFIXES:
            lines = enumerate(read_text(file).strip().split("\n"))
            return cls(file, {str(number): class_name(name) for number, name in lines if name.strip()})
        description = read_description(file)
        names, shape = description.get("names") or {}, description.get("kpt_shape")
        if isinstance(names, str):
            raise UserError(f"{file}: `names:` must be a list, such as [{names}]")
        if shape and not (len(shape) == 2 and str(shape[0]).isdecimal() and shape[1] in ("2", "3")):
            raise UserError(f"{file}: `kpt_shape:` must be the number of points and 2 or 3, such as [5, 3]")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        named = {str(number): class_name(name) for number, name in pairs}
        return cls(file, named or None, tuple(map(int, shape)) if shape else None)

    @classmethod
    def near(cls, folder: Path) -> "Legend":
        for place in [folder, *folder.resolve().parents][:_LEVELS_SEARCHED]:
            for file in [*descriptions_in(place), *(place / name for name in _NAME_FILES)]:
                if file.is_file():
                    return cls.read(file)
        return cls()


def _is_yolo_row(row: str) -> bool:
    number, *fields = row.split()
    if not number.removesuffix(".0").isdecimal() or len(fields) < 4:
        return False
    with contextlib.suppress(ValueError):
        return len(fields) == 4 or max(numbers(fields)) <= _LARGEST_FRACTION
    return False


def are_yolo_files(files: Sequence[Path]) -> bool:
    """Whether these text files are YOLO's, going by a few that are not empty."""
    for file in probed([file for file in files if os.path.isfile(file) and os.path.getsize(file)]):
        with contextlib.suppress(UserError):
            rows = [row for _, row in read_rows(file)]
            if rows and 2 * sum(map(_is_yolo_row, rows)) >= len(rows):
                return True
    return False


def refuse_undeclared_keypoints(files: Sequence[Path], legend: Legend) -> None:
    """Sets of faces often have five points after each box, in rows that would pass for polygons of seven."""

    def has_points(fields: list[str]) -> bool:
        _, x, y, width, height, *points = numbers(fields)
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        return len(points) == 10 and (-1 in points or holds_points(box, points))

    try:
        rows = [row for file in probed(files) if file.is_file() for row in read_rows(file)]
        is_ambiguous = rows and not legend.keypoint_shape and all(has_points(row.split()) for _, row in rows)
    except ValueError:
        return
    if is_ambiguous:
        raise UserError(
            f"{rows[0][0]}: rows seem to end in five landmarks; add `kpt_shape: [5, 2]` to data.yaml"
        )


def _label(row: str, origin: str, legend: Legend, size: tuple[int, int]) -> Label:
    number, *values = numbers(row.split())
    key = f"{number:g}"
    if not key.isdecimal() or (legend.names and key not in legend.names):
        raise ValueError(f"no class has the number {key}" + (f" in {legend.file}" if legend.file else ""))
    name = legend.names[key] if legend.names else key

    def in_pixels(fractions: Iterable[float]) -> tuple[float, ...]:
        return tuple(round(value * size[index % 2], 2) for index, value in enumerate(fractions))

    count, step = legend.keypoint_shape or (0, 2)
    is_polygon = not count and len(values) >= 6 and len(values) % 2 == 0
    if not is_polygon and len(values) not in (4, 5, 4 + count * step):
        wanted = (
            f"and {count} keypoints" if count else "or a polygon (keypoints need `kpt_shape:` in data.yaml)"
        )
        raise ValueError(f"expected a class, then x y w h {wanted}; found {len(values) + 1} numbers")
    if max(values if is_polygon else values[:4]) > _LARGEST_FRACTION:
        raise ValueError("expected fractions of the image's size, from 0 to 1, not pixels")
    if is_polygon:
        return Label(box_around(in_pixels(values)), origin, name)
    x, y, width, height, *rest = values
    points = [rest[start : start + step] for start in range(0, len(rest) - 1, step)]
    known = points and all(min(point[:2]) >= 0 and any(point[:2]) and all(point[2:]) for point in points)
    return Label(
        in_pixels((x - width / 2, y - height / 2, x + width / 2, y + height / 2)),
        origin,
        name,
        landmarks=in_pixels(value for point in points for value in point[:2]) if known else None,
    )


def read_yolo_file(file: Path, image: Path, legend: Legend, problems: Problems) -> AnnotatedImage:
    """One image's labels. Without a label file it is background."""
    size, is_labelled = image_size(image), file.is_file()
    sources = (file, legend.file) if legend.file else (file,)
    described = AnnotatedImage(image, str(file if is_labelled else image), sources=sources)
    for origin, row in read_rows(file) if is_labelled else ():
        try:
            described.labels.append(_label(row, origin, legend, size))
        except ValueError as error:
            problems.add(origin, str(error))
    return described


def twin_folder(folder: Path, old: str = "images", new: str = "labels") -> Path | None:
    """The folder with `labels` for the last `images` in its path, or the other way round, if there is one."""
    for parts in (folder.parts, folder.resolve().parts):
        for index in reversed(range(len(parts))):
            if parts[index].lower() == old:
                twins = (Path(*parts[:index], name, *parts[index + 1 :]) for name in (new, new.capitalize()))
                return next(filter(Path.is_dir, twins), None)
    return None


def label_folder_of(folder: Path) -> Path:
    """Where the label files of a folder of images, of labels, or of both `images/` and `labels/` are."""
    if (folder / "images").is_dir() and (folder / "labels").is_dir():
        return folder / "labels"
    return twin_folder(folder) or folder


def read_yolo_folder(
    folder: Path, problems: Problems, split: str, image_folders: Sequence[Path], legend: Legend | None = None
) -> list[AnnotatedImage]:
    """Every image of a folder of label files, from the first of `image_folders` that has most of theirs."""
    files = [file for file in files_under(folder, {".txt"}, split) if file.name not in _NAME_FILES]
    legend = legend or Legend.near(files[0].parent if files else folder)
    refuse_undeclared_keypoints(files, legend)

    def pairs_in(place: Path) -> list[tuple[Path, Path]]:
        images = files_under(place, IMAGE_SUFFIXES, split)
        return [(image, folder / image.relative_to(place).with_suffix(".txt")) for image in images]

    pairs: list[tuple[Path, Path]] = []
    unpaired = set(files)
    for place in image_folders:
        found = pairs_in(place)
        if place == folder and files:
            # Other folders below may hold any pictures, such as prepared samples.
            labelled = {file.parent for file in files if are_yolo_files([file]) or not file.stat().st_size}
            found = [pair for pair in found if pair[1].parent in labelled]
        left = set(files) - {file for _, file in found}
        if len(left) < len(unpaired) or not files:
            pairs, unpaired = found, left
        if not unpaired:
            break
    for file in sorted(unpaired):
        if are_yolo_files([file]):
            problems.add(str(file), "no image has this file's name")
    images = []
    for image, file in pairs:
        with problems.skipping():
            images.append(read_yolo_file(file, image, legend, problems))
    return images
