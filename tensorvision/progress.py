"""Progress bars, and messages that do not tear them."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(
    iterable: Iterable[Any] | None = None, description: str = "", total: int | None = None, **options: Any
) -> tqdm:
    """A tqdm bar on standard error. It appears after a second, and redraws seldom if it goes to a file."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(iterable, description, total, delay=1, mininterval=interval, maxinterval=60, **options)


def say(message: str) -> None:
    """Print a line of a command's log on standard output."""
    tqdm.write(message, file=sys.stdout)
    sys.stdout.flush()


def warn(message: str) -> None:
    """Print a line on standard error."""
    tqdm.write(message, file=sys.stderr)
