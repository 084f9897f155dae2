"""WIDER FACE's annotation text, and the flat form of it that MTCNN-Tensorflow uses."""

import itertools
from pathlib import Path

from tensorvision.annotations import landmarks
from tensorvision.annotations.labels import AnnotatedImage, Dataset, Label, Problems
from tensorvision.annotations.pairing import dataset_of
from tensorvision.annotations.rows import corners, ends_in_box, numbers, read_rows, split_name, text_rows
from tensorvision.annotations.splits import Part
from tensorvision.support.files import PathLike

_INVALID_FIELD = 7
_FLAT_ROW = "x1 y1 x2 y2 for each box", range(0, 100_000, 4)


def fits(path: Path) -> bool:
    boxed = list(filter(ends_in_box, text_rows(path)))
    if not boxed or landmarks.is_celeba(path) or landmarks.is_retinaface(path):
        return False
    could_be_boxes = not len(split_name(boxed[0])[1]) % 4 and not path.name.endswith("ImageList.txt")
    return could_be_boxes or not landmarks.is_lfw(path)


def read(part: Part, problems: Problems) -> Dataset:
    """With lines that count faces it is WIDER's own; else a row is a path and `x1 y1 x2 y2` for each face."""
    if any(row.isdecimal() for row in text_rows(part.path)[1:20]):
        return dataset_of(part, read_wider(part.path, problems), problems)
    images = []
    for origin, name, values in landmarks.named_rows(read_rows(part.path, True), *_FLAT_ROW, problems):
        labels = [Label(values[start : start + 4], origin) for start in range(0, len(values), 4)]
        images.append(AnnotatedImage(Path(name), origin, labels))
    return dataset_of(part, images, problems)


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
            with problems.skipping_entry(row_origin, images[-1]):
                values = numbers(row.split())
                if len(values) < 4:
                    raise ValueError(f"expected x y w h, found {len(values)} numbers")
                invalid = len(values) > _INVALID_FIELD and values[_INVALID_FIELD] == 1
                images[-1].labels.append(Label(corners(*values[:4]), row_origin, ignored=invalid))
    return images
