"""Reading users' text files, and writing files so that a killed process leaves no half of one."""

import contextlib
import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from tensorvision.errors import UserError
from tensorvision.support.signals import uninterrupted

PathLike = str | os.PathLike[str]


def is_pipe_or_device(path: Path) -> bool:
    """Whether `path`, such as /dev/stdout, must be written to and not replaced."""
    return path.is_fifo() or path.is_char_device() or path.as_posix().startswith(("/dev/std", "/dev/fd/"))


@contextlib.contextmanager
def partial_path(path: Path) -> Iterator[Path]:
    """Give a hidden path beside `path`, with the same suffix, that is deleted afterwards. Errors name `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield partial
    except OSError as error:
        if error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror or f"could not be written ({error})", str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Give a hidden path with the same suffix to write to. It becomes `path` if the block ends well."""
    path = Path(path)
    if is_pipe_or_device(path):
        yield path
        return
    with partial_path(path) as partial:
        yield partial
        partial.replace(path)


def rename_if_absent(file: Path, path: Path) -> bool:
    """Give a file the name `path`, unless something has it. Of several processes only one succeeds."""
    try:
        os.link(file, path)
        file.unlink()
    except OSError:  # The name is taken, or the file system has no links, as on a memory card.
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            return False
        file.replace(path)
    return True


@contextlib.contextmanager
def atomic_files(folder: Path) -> Iterator[Path]:
    """Give a hidden folder to write to. If the block ends well all its files move to `folder`, and else none.

    The files that they replace leave first, so that even a kill never leaves old and new ones together.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as hidden:
        new = Path(hidden, "new")
        try:
            new.mkdir()
            yield new
        except OSError as error:
            if error.filename and not Path(error.filename).is_relative_to(hidden):
                raise
            raise OSError(error.errno, error.strerror or str(error), str(folder)) from error
        leaving, coming = [], []
        for number, entry in enumerate(sorted(new.rglob("*"))):
            place = folder / entry.relative_to(new)
            if entry.is_dir():
                place.mkdir(exist_ok=True)
                continue
            coming.append((entry, place))
            if place.is_file():
                leaving.append((place, Path(hidden, f"old-{number}")))
        _move_all(leaving + coming)


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    with uninterrupted(), contextlib.ExitStack() as undoing:
        for file, place in moves:
            file.replace(place)
            undoing.callback(place.replace, file)
        undoing.pop_all()


def remove_partial_files(folder: Path) -> None:
    """Delete what killed writers left in a folder. The caller holds its lock."""
    for partial in folder.glob(".partial-*.*"):
        partial.unlink()


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: PathLike, value: Any, sort_keys: bool = False) -> None:
    write_text(path, json.dumps(value, indent=2, sort_keys=sort_keys, ensure_ascii=False) + "\n")


def read_text(path: PathLike) -> str:
    """A UTF-8 file's text, without its byte-order mark, and with every line ending as a newline."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}:{error.lineno}: not valid JSON: {error.msg} (column {error.colno})"
        ) from error


def read_versioned_json(path: PathLike, version: int) -> dict[str, Any]:
    """Read one of the port's own files, whose `format_version` must be `version`."""
    content = read_json(path)
    found = content.get("format_version") if isinstance(content, dict) else None
    if found != version:
        raise UserError(f"{path}: has format version {found}, and this release reads version {version}")
    return dict(content)


def file_digest(path: PathLike) -> str:
    """A file's SHA-256, in hexadecimal."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*values: Any) -> str:
    """A SHA-256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


@contextlib.contextmanager
def folder_lock(folder: PathLike, name: str = ".lock") -> Iterator[None]:
    """Keep other runs out of a folder, which is made if need be. The lock dies with its process."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(Path(folder) / name)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"{folder}: another run is using this folder; wait for it, or name another") from None
    try:
        yield
    finally:
        lock.release()
