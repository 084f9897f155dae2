"""Landmark lists: the LFW list of Sun, Wang and Tang, CelebA's files, and RetinaFace's `label.txt`."""

from collections.abc import Callable, Iterator
from pathlib import Path

from tensorvision.annotations.checks import holds_points
from tensorvision.annotations.labels import AnnotatedImage, Label, Problems
from tensorvision.annotations.rows import UNKNOWN_ROW, corners, numbers, read_rows, split_name
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike

_LFW_ORDER = "x1 x2 y1 y2"
_BOX_ORDERS: dict[str, Callable[..., tuple[float, ...]]] = {
    _LFW_ORDER: lambda x1, x2, y1, y2: (x1, y1, x2, y2),
    "x1 y1 x2 y2": lambda x1, y1, x2, y2: (x1, y1, x2, y2),
    "x y w h": corners,
}


def _named_rows(
    rows: list[tuple[str, str]], expected: str, fits: Callable[[int], bool], problems: Problems
) -> Iterator[tuple[str, str, tuple[float, ...]]]:
    """The origin, image name and numbers of each row whose count of them `fits`."""
    for origin, row in rows:
        name, fields = split_name(row)
        try:
            values = numbers(fields)
            if not fits(len(values)):
                found = f"expected {expected} after the image, found {len(values)} numbers"
                raise ValueError(found if values else UNKNOWN_ROW)
        except ValueError as error:
            problems.add(origin, str(error))
            continue
        yield origin, name, values


def _marked(points: tuple[float, ...], origin: str, problems: Problems) -> tuple[float, ...] | None:
    if any(points) and (-1, -1) not in zip(points[::2], points[1::2], strict=True):
        return points
    problems.add(origin, "has no landmarks: -1, or 0 for all, stands for unknown")
    return None


def read_lfw(path: PathLike, problems: Problems) -> list[AnnotatedImage]:
    """Per line a path, the box as `x1 x2 y1 y2`, and x and y of each landmark."""
    expected = "a box and x y of each landmark"
    rows = list(_named_rows(read_rows(path), expected, lambda count: count > 4 and count % 2 == 0, problems))
    fitting = {
        order: sum(holds_points(as_box(*values[:4]), values[4:], 0) for _, _, values in rows)
        for order, as_box in _BOX_ORDERS.items()
    }
    order = max(fitting, key=fitting.__getitem__)
    if order != _LFW_ORDER and 2 * fitting[order] > len(rows):
        raise UserError(f"{path}: its boxes are in the order {order}, and a landmark list needs {_LFW_ORDER}")
    images = []
    for origin, name, values in rows:
        box, points = _BOX_ORDERS[_LFW_ORDER](*values[:4]), _marked(values[4:], origin, problems)
        images.append(AnnotatedImage(Path(name), origin, [Label(box, origin, landmarks=points)]))
    return images


def _celeba_rows(path: Path) -> list[tuple[str, str]]:
    rows = read_rows(path)
    # A count and a header come first, though a list that was cut down often lacks the count.
    return rows[2:] if rows and rows[0][1].isdecimal() else rows[1:]


def read_celeba_boxes(path: Path, problems: Problems) -> list[AnnotatedImage]:
    """`list_bbox_celeba.txt` alone."""
    return [
        AnnotatedImage(Path(name), origin, [Label(corners(*box), origin)])
        for origin, name, box in _named_rows(
            _celeba_rows(path), "x y w h", lambda count: count == 4, problems
        )
    ]


def read_celeba(path: PathLike, problems: Problems) -> list[AnnotatedImage]:
    """`list_landmarks_celeba.txt`, with the boxes of `list_bbox_celeba.txt` beside it."""
    path = Path(path)
    if "align" in path.name:
        raise UserError(
            f"{path}: CelebA's boxes do not fit its aligned images; use list_landmarks_celeba.txt"
        )
    box_file = path.with_name("list_bbox_celeba.txt")
    if not box_file.is_file():
        raise UserError(f"{box_file}: is missing, and CelebA's landmarks need its boxes")
    boxes = {image.path: image.labels[0].box for image in read_celeba_boxes(box_file, problems)}
    images = []
    rows = _named_rows(_celeba_rows(path), "five landmarks", lambda count: count == 10, problems)
    for origin, name, points in rows:
        if Path(name) in boxes:
            label = Label(boxes[Path(name)], origin, landmarks=_marked(points, origin, problems))
            images.append(AnnotatedImage(Path(name), origin, [label], sources=(box_file,)))
        else:
            problems.add(origin, f"{name} has no box in {box_file.name}")
    return images


def read_retinaface(path: PathLike, problems: Problems) -> list[AnnotatedImage]:
    """Per image a line `# path`, then rows of `x y w h`, `x y flag` (-1 if unknown) for each point, and a quality."""
    images: list[AnnotatedImage] = []
    for origin, row in read_rows(path):
        if row.startswith("#"):
            images.append(AnnotatedImage(Path(row[1:].strip()), origin))
            continue
        try:
            values = numbers(row.split())
        except ValueError as error:
            problems.add(origin, str(error))
            continue
        if not images or len(values) < 4 or (len(values) - 4) % 3 == 2:
            expected = "x y w h, and x y flag for each landmark, below a `# path` line"
            problems.add(origin, f"expected {expected}; found {len(values)} numbers")
            continue
        triples = [values[start : start + 3] for start in range(4, len(values) - 2, 3)]
        known = triples and all(flag >= 0 for _, _, flag in triples)
        points = tuple(value for triple in triples for value in triple[:2]) if known else None
        images[-1].labels.append(Label(corners(*values[:4]), origin, landmarks=points))
    return images
