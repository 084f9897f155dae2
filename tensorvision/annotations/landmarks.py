"""Five-point landmark lists: the LFW list of Sun, Wang and Tang, CelebA's files, and RetinaFace's `label.txt`."""

from collections.abc import Iterator
from pathlib import Path

from tensorvision.annotations.labels import LANDMARK_COUNT, AnnotatedImage, Label, Problems
from tensorvision.annotations.rows import corners, numbers, read_rows, split_name
from tensorvision.errors import UserError
from tensorvision.support.files import PathLike

_COORDINATES = 2 * LANDMARK_COUNT


def wrong_point_count(origin: str, points: int) -> UserError:
    return UserError(
        f"{origin}: has {points} landmarks, and five are expected: "
        "left eye, right eye, nose, left and right mouth corner"
    )


def _named_rows(
    rows: list[tuple[str, str]], box_fields: int, coordinates: int, problems: Problems
) -> Iterator[tuple[str, str, tuple[float, ...]]]:
    """The origin, image name and numbers of each row that has the right count of them."""
    for origin, row in rows:
        name, fields = split_name(row)
        try:
            values = numbers(fields)
        except ValueError as error:
            problems.add(origin, str(error))
            continue
        if len(values) == box_fields + coordinates:
            yield origin, name, values
        elif coordinates and len(values) > box_fields + coordinates + 1:
            raise wrong_point_count(origin, (len(values) - box_fields) // 2)
        else:
            wanted = ["a box"] * bool(box_fields) + ["five landmarks"] * bool(coordinates)
            expected = f"{' and '.join(wanted)} ({box_fields + coordinates} numbers)"
            problems.add(origin, f"expected {expected} after the image, found {len(values)} numbers")


def read_lfw(path: PathLike, problems: Problems) -> list[AnnotatedImage]:
    """Per line a path, the box as `x1 x2 y1 y2`, and ten coordinates."""
    return [
        AnnotatedImage(Path(name), origin, [Label((x1, y1, x2, y2), origin, landmarks=tuple(points))])
        for origin, name, (x1, x2, y1, y2, *points) in _named_rows(read_rows(path), 4, _COORDINATES, problems)
    ]


def _celeba_rows(path: Path) -> list[tuple[str, str]]:
    rows = read_rows(path)
    # A count and a header come first, though a list that was cut down often lacks the count.
    return rows[2:] if rows and rows[0][1].isdecimal() else rows[1:]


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
    boxes = {name: corners(*box) for _, name, box in _named_rows(_celeba_rows(box_file), 4, 0, problems)}
    images = []
    for origin, name, points in _named_rows(_celeba_rows(path), 0, _COORDINATES, problems):
        if name in boxes:
            images.append(AnnotatedImage(Path(name), origin, [Label(boxes[name], origin, landmarks=points)]))
        else:
            problems.add(origin, f"{name} has no box in {box_file.name}")
    return images


def read_retinaface(path: PathLike, problems: Problems) -> list[AnnotatedImage]:
    """Per image a line `# path`, then rows of `x y w h`, five of `x y flag` (-1 if unknown) and a quality."""
    images: list[AnnotatedImage] = []
    with_points = 4 + 3 * LANDMARK_COUNT
    for origin, row in read_rows(path):
        if row.startswith("#"):
            images.append(AnnotatedImage(Path(row[1:].strip()), origin))
            continue
        try:
            values = numbers(row.split())
        except ValueError as error:
            problems.add(origin, str(error))
            continue
        if len(values) > with_points + 2:
            raise wrong_point_count(origin, (len(values) - 4) // 3)
        if not images or len(values) not in (4, 5, with_points, with_points + 1):
            problems.add(origin, f"expected 4 or 20 numbers below a `# path` line, found {len(values)}")
            continue
        triples = [values[start : start + 3] for start in range(4, with_points, 3)]
        known = len(values) >= with_points and all(flag >= 0 for _, _, flag in triples)
        points = tuple(value for triple in triples for value in triple[:2]) if known else None
        images[-1].labels.append(Label(corners(*values[:4]), origin, landmarks=points))
    return images
