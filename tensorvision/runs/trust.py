"""Whose code a run holds: stock plug-ins, this user's own, or a stranger's."""

from __future__ import annotations

import functools
import hashlib
import logging
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from tensorvision.hypes import Hypes
from tensorvision.runs.plugins import BUNDLED, path_folders
from tensorvision.support.files import fingerprint, read_text

# A digest and a name on each line, for every plug-in that a release has shipped. Lines are only ever added.
RELEASED = BUNDLED / "released_plugins.txt"

logger = logging.getLogger(__name__)


def code_digest(path: Path) -> str:
    """A source file's SHA-256, whichever line endings a checkout gave it."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


@functools.cache
def stock_files() -> frozenset[Path]:
    """The plug-ins that come with the project. A user may have put others beside them."""
    names = {line.split()[1] for line in read_text(RELEASED).splitlines()}
    return frozenset(BUNDLED / name for name in names if (BUNDLED / name).is_file())


@functools.cache
def _stock_digests() -> frozenset[str]:
    released = (line.split()[0] for line in read_text(RELEASED).splitlines())
    return frozenset([*released, *map(code_digest, stock_files())])


def is_stock(path: Path) -> bool:
    """Whether a file has the very code of a plug-in of this release or an earlier one."""
    return code_digest(path) in _stock_digests()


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
