"""Whose code a run holds: stock plug-ins, this user's own, or a stranger's."""

import functools
import hashlib
import logging
from collections.abc import Collection, Iterable
from pathlib import Path

import platformdirs

from tensorvision.errors import UserError
from tensorvision.hypes import Hypes
from tensorvision.runs.plugins import BUNDLED, path_folders
from tensorvision.support.files import fingerprint, read_text

# A digest and a name on each line, for every plug-in that a release has shipped. Lines are only ever added.
RELEASED = BUNDLED / "released_plugins.txt"

logger = logging.getLogger(__name__)


def code_digest(path: Path) -> str:
    """A source file's SHA-256, whichever line endings a checkout gave it."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _released() -> dict[str, Path]:
    return {digest: BUNDLED / name for digest, name in map(str.split, read_text(RELEASED).splitlines())}


@functools.cache
def stock_files() -> frozenset[Path]:
    """The plug-ins that come with the project. A user may have put others beside them."""
    return frozenset(filter(Path.is_file, _released().values()))


@functools.cache
def _stock_by_digest() -> dict[str, Path]:
    return _released() | {code_digest(file): file for file in stock_files()}


def is_stock(path: Path) -> bool:
    """Whether a file has the very code of a plug-in of this release or an earlier one."""
    return code_digest(path) in _stock_by_digest()


def up_to_date(path: Path) -> Path:
    """Today's plug-in in place of a stock one of any release; any other file as it is."""
    return _stock_by_digest().get(code_digest(path), path)


def _mark(hypes: Hypes, files: Iterable[Path]) -> Path:
    """It is kept outside the run, since a stranger can put anything into that."""
    identity = fingerprint(list(map(code_digest, files)), list(map(str, path_folders(hypes))))
    return platformdirs.user_state_path("mtcnn-kittibox", False) / "trained-here" / identity


def note_trained_here(hypes: Hypes, files: Iterable[Path]) -> None:
    """Remember that this user has run these plug-ins, with these folders on the path, by their own choice."""
    mark = _mark(hypes, files)
    try:
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    except OSError as error:
        logger.warning("%s: %s, so opening this run will need --trust-code.", mark.parent, error.strerror)


def was_trained_here(hypes: Hypes, files: Iterable[Path]) -> bool:
    return _mark(hypes, files).is_file()


def require_trust(source: object, hypes: Hypes, files: Collection[Path]) -> None:
    """Refuse plug-ins that are neither stock ones nor from a run that this user trained."""
    foreign = [str(file) for file in files if not is_stock(file)]
    if foreign and not was_trained_here(hypes, files):
        raise UserError(
            f"{source}: opening this run would execute code that is neither a stock plug-in nor from a run that you "
            f"trained here: {', '.join(foreign)}. Read it and, if you trust it and the folders of its hypes' path, "
            "give --trust-code (trust_code=True in Python)"
        )
