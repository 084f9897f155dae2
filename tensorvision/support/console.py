"""Progress bars, and messages that do not tear them."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from tqdm import tqdm


def progress(
    iterable: Iterable[Any] | None = None, description: str = "", total: int | None = None, **options: Any
) -> tqdm:
    """A tqdm bar on standard error. It appears after a second, and redraws seldom if it goes to a file."""
    if not sys.stderr.isatty():
        options |= {"mininterval": 30, "maxinterval": 60, "bar_format": "{l_bar}{r_bar}\n"}
    return tqdm(iterable, description, total, delay=1, **options)


def _print(message: str, stream: TextIO) -> None:
    # Only on a terminal is there a bar to step around.
    with tqdm.external_write_mode(stream) if sys.stderr.isatty() else contextlib.nullcontext():
        print(message, file=stream, flush=True)


def say(message: str) -> None:
    """Print a line of a command's log on standard output."""
    _print(message, sys.stdout)


def warn(message: str) -> None:
    """Print a line on standard error."""
    _print(message, sys.stderr)
