"""Landmark lists: the LFW list of Sun, Wang and Tang, CelebA's files, and RetinaFace's `label.txt`."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from tensorvision.annotations import rows
from tensorvision.annotations.labels import AnnotatedImage, Dataset, Label, Problems
from tensorvision.annotations.pairing import dataset_of
from tensorvision.annotations.rows import corners, read_rows, text_rows
from tensorvision.annotations.splits import Part
from tensorvision.errors import UserError

LFW_ORDER = "x1 x2 y1 y2"
_BOX_ORDERS: dict[str, Callable[..., tuple[float, ...]]] = {
    LFW_ORDER: lambda x1, x2, y1, y2: (x1, y1, x2, y2),
    "x1 y1 x2 y2": lambda x1, y1, x2, y2: (x1, y1, x2, y2),
    "x y w h": corners,
}
_LFW_ROW = "a box and x y of each landmark", range(6, 100_000, 2)
_Row = tuple[str, str, tuple[float, ...]]


def named_rows(lines: Iterable[tuple[str, str]], what: str, counts: range, problems: Problems) -> list[_Row]:
    """The origin, image name and numbers of each row that has one of these `counts` of them."""
    named = []
    for origin, row in lines:
        name, fields = rows.split_name(row, group=counts.step)
        with problems.skipping_entry(origin):
            if len(values := rows.numbers(fields)) not in counts:
                found = f"expected {what} after the image, found {len(values)} numbers"
                raise ValueError(found if values else rows.UNKNOWN_ROW)
            named.append((origin, name, values))
    return named


def _marked(points: tuple[float, ...], origin: str, problems: Problems) -> tuple[float, ...] | None:
    if any(points) and (-1, -1) not in zip(points[::2], points[1::2], strict=True):
        return points
    problems.add(origin, "has no landmarks: -1, or 0 for all, stands for unknown")
    return None


def _box_order(named: list[_Row]) -> str | None:
    """The first order of a box's numbers in which most rows hold their points, if there is one."""
    fitting = {
        order: sum(rows.holds_points(as_box(*values[:4]), values[4:], 0) for _, _, values in named)
        for order, as_box in _BOX_ORDERS.items()
    }
    return order if 2 * fitting[order := max(fitting, key=fitting.__getitem__)] > len(named) else None


def is_lfw(path: Path) -> bool:
    """By its name, or by rows of one length that hold their points. Several boxes may seem to, in another order."""
    named = named_rows(sample := [("", row) for row in text_rows(path)], *_LFW_ROW, Problems())
    lengths, order = {len(values) for _, _, values in named}, _box_order(named)
    is_uniform = 2 * len(named) > len(sample) and len(lengths) == 1 and not is_celeba(path)
    holds_points = is_uniform and bool(order == LFW_ORDER or (order and min(lengths) % 4))
    return holds_points or path.name.endswith("ImageList.txt")


def read_lfw(part: Part, problems: Problems) -> Dataset:
    """Per line a path, the box as `x1 x2 y1 y2`, and x and y of each landmark."""
    named, images = named_rows(read_rows(part.path, needs_any=True), *_LFW_ROW, problems), []
    if (order := _box_order(named)) not in (None, LFW_ORDER):
        raise UserError(f"{part.path}: its boxes are in the order {order}; a landmark list needs {LFW_ORDER}")
    for origin, name, values in named:
        box, points = _BOX_ORDERS[LFW_ORDER](*values[:4]), _marked(values[4:], origin, problems)
        images.append(AnnotatedImage(Path(name), origin, [Label(box, origin, landmarks=points)]))
    return dataset_of(part, images, problems)


def is_celeba(path: Path) -> bool:
    return any(re.search(r"lefteye_x|x_1\s+y_1\s+width\s+height$", row) for row in text_rows(path)[:2])


def read_celeba(part: Part, problems: Problems) -> Dataset:
    """`list_landmarks_celeba.txt` with the boxes of `list_bbox_celeba.txt` beside it, or those boxes alone."""

    def rows_of(file: Path, what: str, count: int) -> list[_Row]:
        # A count and a header come first, though a list that was cut down often lacks the count.
        lines = read_rows(file, needs_any=True)
        return named_rows(lines[1 + lines[0][1].isdecimal() :], what, range(count, count + 1), problems)

    path, has_points = part.path, "lefteye_x" in str(text_rows(part.path)[:2])
    box_file = path.with_name("list_bbox_celeba.txt") if has_points else path
    if "align" in path.name:
        raise UserError(f"{path}: CelebA's boxes do not fit its aligned images; use the unaligned list")
    if not box_file.is_file():
        raise UserError(f"{box_file}: is missing, and CelebA's landmarks need its boxes")
    named, images = rows_of(box_file, "x y w h", 4), []
    boxes = {name: box for _, name, box in named}
    for origin, name, values in rows_of(path, "five landmarks", 10) if has_points else named:
        if name in boxes:
            box, points = (boxes[name], _marked(values, origin, problems)) if has_points else (values, None)
            label = Label(corners(*box), origin, landmarks=points)
            images.append(AnnotatedImage(Path(name), origin, [label], sources=(box_file,) * has_points))
        else:
            problems.add(origin, f"{name} has no box in {box_file.name}")
    return dataset_of(part, images, problems)


def is_retinaface(path: Path) -> bool:
    return any(row.startswith("#") and rows.without_image_suffix(row) != row for row in text_rows(path)[:20])


def read_retinaface(part: Part, problems: Problems) -> Dataset:
    """Per image a line `# path`, then rows of `x y w h`, `x y flag` (-1 if unknown) for each point, and a quality."""
    images: list[AnnotatedImage] = []
    for origin, row in read_rows(part.path):
        if row.startswith("#"):
            images.append(AnnotatedImage(Path(row[1:].strip()), origin))
            continue
        with problems.skipping_entry(origin, images[-1] if images else None):
            values = rows.numbers(row.split())
            if not images or len(values) < 4 or (len(values) - 4) % 3 == 2:
                expected = "x y w h, and x y flag for each landmark, below a `# path` line"
                raise ValueError(f"expected {expected}; found {len(values)} numbers")
            triples = [values[start : start + 3] for start in range(4, len(values) - 2, 3)]
            known = triples and all(flag >= 0 for _, _, flag in triples)
            points = tuple(value for triple in triples for value in triple[:2]) if known else None
            images[-1].labels.append(Label(corners(*values[:4]), origin, landmarks=points))
    return dataset_of(part, images, problems)
