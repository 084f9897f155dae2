"""Lines of annotation text: their numbers, and the image names that lead them."""

import math
import re
from collections.abc import Iterable

from tensorvision.images import IMAGE_SUFFIXES
from tensorvision.support.files import PathLike, read_text

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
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
    while count < len(fields) - 1 and re.fullmatch(_NUMBER, fields[-1 - count]):
        count += 1
    name, *rest = row.rsplit(maxsplit=count - count % group)
    return name, rest


def corners(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x, y, x + width, y + height
