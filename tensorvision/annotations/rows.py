"""Lines of annotation text: their numbers, and the image names that lead them."""

import contextlib
import math
import mmap
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

from tensorvision.errors import UserError
from tensorvision.images import IMAGE_SUFFIXES
from tensorvision.support.files import PathLike, read_text

UNKNOWN_ROW = "this row is in no known format; it may be a header, a comment or CSV"
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_IS_NUMBER = re.compile(_NUMBER).fullmatch
_SUFFIXES = "|".join(re.escape(suffix) for suffix in sorted(IMAGE_SUFFIXES))
_NAME_WITH_SUFFIX = re.compile(rf'"?(.*?(?:{_SUFFIXES}))"?(?:\s+|$)(.*)', re.IGNORECASE)


def read_rows(path: PathLike, needs_any: bool = False) -> list[tuple[str, str]]:
    """The origin (`file:line`) and stripped text of each line that is not blank."""
    lines = enumerate(read_text(path).split("\n"), 1)
    rows = [(f"{path}:{number}", text) for number, line in lines if (text := line.strip())]
    if needs_any and not rows:
        raise UserError(f"{path}: is empty")
    return rows


def probed[Item](items: Sequence[Item], count: int = 20) -> Sequence[Item]:
    """At most `count` items, from all over a sequence."""
    return items if len(items) <= count else [items[step * len(items) // count] for step in range(count)]


def probed_files(files: Iterable[Path]) -> Sequence[Path]:
    return probed([file for file in files if file.is_file() and file.stat().st_size])


def text_rows(path: Path) -> list[str]:
    """The first rows of a plain text file and some from all over it, to tell its format by."""
    text = "" if path.suffix.lower() in (".json", ".xml", ".yaml", ".yml") else read_text(path)
    rows = list(filter(None, map(str.strip, text.split("\n"))))
    return [*rows[:20], *probed(rows[20:], 200)]


def most_rows(path: Path, pattern: str) -> bool:
    """Whether half the rows of a file match a pattern, in which N is a number after white space."""
    with contextlib.suppress(UserError):
        rows, regex = text_rows(path), pattern.replace("N", rf"(?:\s+{_NUMBER})")
        return 0 < len(rows) <= 2 * sum(bool(re.fullmatch(regex, row)) for row in rows)
    return False


def contains(path: Path, suffix: str, pattern: bytes) -> bool:
    """Whether a file with this suffix has the pattern. It may be very large, so it is not parsed."""
    if path.suffix.lower() != suffix or not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(re.search(pattern, content))


def numbers(fields: Iterable[object]) -> tuple[float, ...]:
    """The fields as finite numbers, or a ValueError that quotes the first which is not one."""
    values = []
    for text in fields:
        try:
            values.append(float(text))  # type: ignore[arg-type]
        except TypeError, ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise ValueError(f"{text!r} is not a number")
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


def composed(text: str) -> str:
    """With accented letters in one part, as they are typed; macOS writes them in two."""
    return unicodedata.normalize("NFC", text)


def name_or_blank(written: object) -> str:
    return composed(str(written).strip()) if isinstance(written, str | int | float) else ""


def class_name(written: object) -> str:
    if not name_or_blank(written):
        raise ValueError("its class has no name")
    return name_or_blank(written)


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
    with contextlib.suppress(ValueError):
        whole_width, whole_height = map(round, numbers((width, height)))
        return (whole_width, whole_height) if whole_width > 0 and whole_height > 0 else None
    return None


def corners(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x, y, x + width, y + height


def box_around(coordinates: Sequence[float]) -> tuple[float, ...]:
    """The box of points given as x y pairs."""
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def holds_points(box: tuple[float, ...], points: Sequence[float], margin: float = 0.5) -> bool:
    """Whether the points' centre is in the box, and none further out than `margin` of its longer side."""
    x1, y1, x2, y2 = box_around(points)
    reach = max(box[0] - x1, box[1] - y1, x2 - box[2], y2 - box[3])
    x, y = fmean(points[::2]), fmean(points[1::2])
    is_centred = box[0] <= x <= box[2] and box[1] <= y <= box[3]
    return is_centred and reach <= margin * max(box[2] - box[0], box[3] - box[1])


def box_around_turned(box: tuple[float, ...], degrees: float) -> tuple[float, ...]:
    """The upright box around one that is turned about its centre, as CVAT writes it."""
    if not degrees % 180:
        return box
    x1, y1, x2, y2 = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = (x2 - x1) * cos + (y2 - y1) * sin, (x2 - x1) * sin + (y2 - y1) * cos
    edges = corners((x1 + x2 - width) / 2, (y1 + y2 - height) / 2, width, height)
    return tuple(round(edge, 6) for edge in edges)
