"""Lines of annotation text: their numbers, and the image names that lead them."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence

from tensorvision.images import IMAGE_SUFFIXES
from tensorvision.support.files import PathLike, read_text

UNKNOWN_ROW = "this row is in no known format; it may be a header, a comment or CSV"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_IS_NUMBER = re.compile(_NUMBER).fullmatch
_SUFFIXES = "|".join(re.escape(suffix) for suffix in sorted(IMAGE_SUFFIXES))
_NAME_WITH_SUFFIX = re.compile(rf'"?(.*?(?:{_SUFFIXES}))"?(?:\s+|$)(.*)', re.IGNORECASE)


def read_rows(path: PathLike) -> list[tuple[str, str]]:
    """The origin (`file:line`) and stripped text of each line that is not blank."""
    lines = enumerate(read_text(path).split("\n"), 1)
    return [(f"{path}:{number}", text) for number, line in lines if (text := line.strip())]


def numbers(fields: Iterable[object]) -> tuple[float, ...]:
    """The fields as finite numbers, or a ValueError that quotes the first which is not one."""
    values = []
    for text in fields:
        try:
            value = float(text)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            raise ValueError(f"{text!r} is not a number")
        values.append(value)
    return tuple(values)


def split_name(row: str, group: int = 1) -> tuple[str, list[str]]:
    """Split a row into its image's name, which may hold spaces, and the fields after it.

    A name without a suffix ends where whole groups of `group` numbers fill the rest of the row.
    """
    if match := _NAME_WITH_SUFFIX.fullmatch(row):
        return match[1], match[2].split()
    fields = row.split()
    count = 0
    while count < len(fields) - 1 and _IS_NUMBER(fields[-1 - count]):
        count += 1
    name, *rest = row.rsplit(maxsplit=count - count % group)
    return name.strip('"'), rest


def class_name(written: object) -> str:
    """With accented letters in one part, as they are typed; macOS writes them in two."""
    return unicodedata.normalize("NFC", str(written).strip())


def without_image_suffix(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in IMAGE_SUFFIXES else name


def ends_in_box(row: str) -> bool:
    fields = row.split()[-4:]
    return len(fields) == 4 and all(map(_IS_NUMBER, fields))


def is_csv(row: str) -> bool:
    return max(row.count(","), row.count(";")) >= 4


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """The size that a file states for its image, however it writes numbers, or None if it states none."""
    try:
        whole_width, whole_height = map(round, numbers((width, height)))
    except ValueError:
        return None
    return (whole_width, whole_height) if whole_width > 0 and whole_height > 0 else None


def corners(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x, y, x + width, y + height


def box_around(coordinates: Sequence[float]) -> tuple[float, ...]:
    """The box of points given as x y pairs."""
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def box_around_turned(box: tuple[float, ...], degrees: float) -> tuple[float, ...]:
    """The upright box around one that is turned about its centre, as CVAT writes it."""
    if not degrees % 180:
        return box
    x1, y1, x2, y2 = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = (x2 - x1) * cos + (y2 - y1) * sin, (x2 - x1) * sin + (y2 - y1) * cos
    edges = corners((x1 + x2 - width) / 2, (y1 + y2 - height) / 2, width, height)
    return tuple(round(edge, 6) for edge in edges)
