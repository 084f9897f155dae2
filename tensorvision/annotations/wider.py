"""WIDER FACE's annotation text, and the flat form of it that MTCNN-Tensorflow uses."""

import itertools
from pathlib import Path

from tensorvision.annotations.labels import AnnotatedImage, Label, Problems
from tensorvision.annotations.rows import corners, numbers, read_rows, split_name
from tensorvision.support.files import PathLike

_INVALID_FIELD = 7


def read_wider(path: PathLike, problems: Problems) -> list[AnnotatedImage]:
    """Per image a path line, a count line, and a row per face that begins `x y w h`."""
    rows = read_rows(path)
    starts = [index for index in range(len(rows) - 1) if rows[index + 1][1].isdecimal()]
    for origin, _ in rows[: starts[0] if starts else None]:
        problems.add(origin, "expected an image's path, followed by a line with its number of faces")
    images = []
    for start, end in itertools.pairwise([*starts, len(rows)]):
        (origin, name), count, face_rows = rows[start], int(rows[start + 1][1]), rows[start + 2 : end]
        if count == 0:
            face_rows = [row for row in face_rows if set(row[1].split()) != {"0"}]
        if count != len(face_rows):
            # Faces without a row would be learnt as background.
            problems.add(origin, f"{count} faces are announced, but {len(face_rows)} rows follow")
            continue
        images.append(AnnotatedImage(Path(name), origin))
        for row_origin, row in face_rows:
            try:
                values = numbers(row.split())
                if len(values) < 4:
                    raise ValueError(f"expected x y w h, found {len(values)} numbers")
            except ValueError as error:
                problems.add(row_origin, str(error))
                continue
            invalid = len(values) > _INVALID_FIELD and values[_INVALID_FIELD] == 1
            images[-1].labels.append(Label(corners(*values[:4]), row_origin, ignored=invalid))
    return images


def read_flat(path: PathLike, problems: Problems) -> list[AnnotatedImage]:
    """Per line a path, with or without its suffix, then `x1 y1 x2 y2` for each face."""
    images = []
    for origin, row in read_rows(path):
        name, fields = split_name(row, group=4)
        try:
            values = numbers(fields)
            if len(values) % 4:
                raise ValueError(f"expected x1 y1 x2 y2 for each box, found {len(values)} numbers")
        except ValueError as error:
            problems.add(origin, str(error))
            continue
        labels = [Label(values[start : start + 4], origin) for start in range(0, len(values), 4)]
        images.append(AnnotatedImage(Path(name), origin, labels))
    return images
