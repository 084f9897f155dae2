"""The files that a run's log goes to."""

import contextlib
import logging
import logging.handlers
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from tensorvision.support.console import TIMED_FORMAT
from tensorvision.support.files import PathLike


class _FileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk ends the run with one line, where logging would print a traceback for each message."""
        if isinstance(error := sys.exception(), OSError):
            raise OSError(error.errno, error.strerror, self.baseFilename) from error
        super().handleError(record)


def create_filewrite_handler(logging_file: PathLike, mode: str = "w") -> logging.Handler:
    """Also write the log, from the level INFO, to a file. Returns the handler, which is on the root logger."""
    Path(logging_file).parent.mkdir(parents=True, exist_ok=True)
    handler = _FileHandler(logging_file, mode, encoding="utf-8", errors="backslashreplace")
    handler.setLevel(logging.INFO)
    handler.setFormatter(logging.Formatter(TIMED_FORMAT))
    root = logging.getLogger()
    root.setLevel(min(root.level, logging.INFO))
    root.addHandler(handler)
    return handler


@contextlib.contextmanager
def logging_to_a_later_file() -> Iterator[Callable[[PathLike], None]]:
    """Gives a function that starts a log file, with all that was logged since the block began."""
    early, root = logging.handlers.BufferingHandler(sys.maxsize), logging.getLogger()

    def start(logging_file: PathLike) -> None:
        root.removeHandler(early)
        handler = create_filewrite_handler(logging_file)
        for record in early.buffer:
            handler.handle(record)

    early.setLevel(logging.INFO)
    root.setLevel(min(root.level, logging.INFO))
    root.addHandler(early)
    try:
        yield start
    finally:
        root.removeHandler(early)


def close_log_files(folder: PathLike) -> None:
    """Stop logging to files within ``folder``, so that a later run in this process stays out of them."""
    root = logging.getLogger()
    for handler in list(root.handlers):
        if isinstance(handler, logging.FileHandler) and Path(handler.baseFilename).is_relative_to(
            os.path.abspath(folder)
        ):
            root.removeHandler(handler)
            with contextlib.suppress(OSError):  # any failure to write has been raised already
                handler.close()
