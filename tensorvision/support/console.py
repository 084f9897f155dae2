"""What a command shows while it works: its log, and progress bars that the log does not tear.

Everything goes through `logging`, so a program silences both with `logging.disable(logging.INFO)`.
"""

import contextlib
import logging
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

TIMED_FORMAT = "%(asctime)s %(levelname)s %(message)s"
_TALKATIVE_LIBRARIES = ("absl", "httpx2", "matplotlib")


class _ConsoleHandler(logging.Handler):
    beside_results = False

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        stream = sys.stderr if self.beside_results or record.levelno > logging.INFO else sys.stdout
        # A console may lack some letters of a file's name.
        encoding = stream.encoding or "utf-8"
        line = self.format(record).encode(encoding, "backslashreplace").decode(encoding)
        # Only on a terminal is there a bar to step around.
        with tqdm.external_write_mode(stream) if sys.stderr.isatty() else contextlib.nullcontext():
            print(line, file=stream, flush=True)


_handler = _ConsoleHandler()


def log_to_console(timed: bool = False, beside_results: bool = False) -> None:
    """Show the log on standard output, and warnings on standard error, unless the program has a log of its own.

    With `timed`, each line has its time and level. With `beside_results`, standard output is left to the results.
    """
    logging.basicConfig(level=logging.INFO, handlers=[_handler])
    _handler.setFormatter(logging.Formatter(TIMED_FORMAT if timed else "%(message)s"))
    _handler.beside_results = beside_results
    for library in _TALKATIVE_LIBRARIES:
        logging.getLogger(library).setLevel(logging.WARNING)


def progress(
    iterable: Iterable[Any] | None = None, description: str = "", total: int | None = None, **options: Any
) -> tqdm:
    """A tqdm bar on standard error. It appears after a second, and redraws seldom if it goes to a file."""
    from tqdm import tqdm

    if not logging.getLogger(__name__).isEnabledFor(logging.INFO):
        options["disable"] = True
    if not sys.stderr.isatty():
        options |= {"mininterval": 30, "maxinterval": 60, "bar_format": "{l_bar}{r_bar}\n"}
    return tqdm(iterable, description, total, delay=1, **options)
