"""The log of a run: standard output, and files."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from tensorvision.support.console import say
from tensorvision.support.files import PathLike

LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A console may lack some letters of a file's name.
        encoding = sys.stdout.encoding or "utf-8"
        say(self.format(record).encode(encoding, "backslashreplace").decode(encoding))


class _FileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk ends the run with one line, where logging would print a traceback for each message."""
        if isinstance(error := sys.exception(), OSError):
            raise OSError(error.errno, error.strerror, self.baseFilename) from error
        super().handleError(record)


def log_to_console() -> None:
    """Send the log to standard output, around any progress bar. A log that is already set up is left alone."""
    logging.basicConfig(format=LOG_FORMAT, level=logging.INFO, handlers=[_ConsoleHandler()])
    for client in ("httpx", "httpx2"):  # they would log each request of a download
        logging.getLogger(client).setLevel(logging.WARNING)


def create_filewrite_handler(logging_file: PathLike, mode: str = "w") -> logging.Handler:
    """Also write the log, from the level INFO, to a file. Returns the handler, which is on the root logger."""
    Path(logging_file).parent.mkdir(parents=True, exist_ok=True)
    handler = _FileHandler(logging_file, mode, encoding="utf-8", errors="backslashreplace")
    handler.setLevel(logging.INFO)
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    root = logging.getLogger()
    root.setLevel(min(root.level, logging.INFO))
    root.addHandler(handler)
    return handler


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


def print_eval_dict(eval_dict: Iterable[tuple[str, float]], prefix: str = "") -> None:
    """Log an evaluation's (name, number) pairs, one to a line."""
    for name, value in eval_dict:
        logging.getLogger(__name__).info("    %s %s : % 0.04f", name, prefix, value)
