"""The one rule for what a command may replace. It is checked before any work.

- A file that the user names as the output may be replaced, unless it is also an input: `check_named`.
- Any other file may be replaced only if the same command made it, and it is still as it was made: `OutputFolder`.
"""

import contextlib
import itertools
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.support.files import PathLike, atomic_path, file_digest, fingerprint, is_pipe_or_device

STANDARD_OUTPUT = "-"
# Each line is a digest of one command, file name and content. Lines are only added, so shards can share it.
LEDGER = ".outputs-v1"


def _spelling(path: PathLike) -> str:
    return os.path.realpath(path).casefold()  # Many file systems ignore case.


def _check_place(path: Path) -> None:
    """Refuse a path whose folder could not be made or written to."""
    folder = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
    if not os.path.isdir(folder):
        raise UserError(f"{path}: cannot be written, since {folder} is not a folder")
    if not os.access(folder, os.W_OK):
        raise UserError(f"{path}: cannot be written, since {folder} is read-only")


def foreign_file(path: PathLike) -> UserError:
    return UserError(
        f"{path}: would be replaced, but was not made by this command; move it away, or name another folder"
    )


def check_named(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse output files that are folders, inputs, each other, or cannot be written. None and "-" are passed over."""
    paths = [Path(output) for output in outputs if output is not None and str(output) != STANDARD_OUTPUT]
    paths = [path for path in paths if not is_pipe_or_device(path)]
    for number, path in enumerate(paths):
        if path.is_dir():
            raise UserError(f"{path}: is a folder; name the file to write")
        if _spelling(path) in map(_spelling, paths[:number]):
            raise UserError(f"{path}: is named for two outputs; give each its own file")
        _check_place(path)
    if present := [path for path in paths if path.exists()]:
        for source in inputs:
            for path in present:
                if source is not None and os.path.exists(source) and path.samefile(source):
                    raise UserError(f"{path}: is also an input, and would be replaced; name another file")


def _alternatives(path: Path) -> Iterator[Path]:
    yield path
    for number in itertools.count(2):
        yield path.with_stem(f"{path.stem}-{number}")


def numbered_apart(names: Iterable[Path]) -> list[Path]:
    """The names, with `-2`, `-3` and so on added to any that repeats an earlier one, in either case."""
    chosen: dict[str, Path] = {}
    alternatives: dict[Path, Iterator[Path]] = {}
    for name in names:
        untried = alternatives.setdefault(name, _alternatives(name))
        path = next(path for path in untried if str(path).casefold() not in chosen)
        chosen[str(path).casefold()] = path
    return list(chosen.values())


class OutputFolder:
    """A folder in which `command` chooses the files' names. Paths are `folder / name`. Threads may share it."""

    def __init__(self, folder: PathLike, command: str, inputs: Iterable[PathLike] = ()) -> None:
        self.path, self._command = Path(folder), command
        self._real = os.path.realpath(folder)
        self._ledger, self._lock = self.path / LEDGER, threading.Lock()
        _check_place(self._ledger)
        self._made = set(self._ledger.read_bytes().split()) if self._ledger.is_file() else set()
        self._taken: set[str] = set()
        self.protect(inputs)

    def protect(self, paths: Iterable[PathLike]) -> None:
        """Never give out these paths, whoever made them."""
        self._taken.update(map(_spelling, paths))

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.path)).as_posix()

    def _entry(self, path: Path, content: Path) -> bytes:
        return fingerprint(self._command, self._name(path), file_digest(content)).encode()

    def made(self, path: Path) -> bool:
        """Whether this is an output of this command, and still as it was made."""
        is_plain_file = os.path.isfile(path) and not path.is_symlink() and os.access(path, os.R_OK)
        return bool(self._made) and is_plain_file and self._entry(path, path) in self._made

    def holds_output(self, path: Path) -> bool:
        """`made`, for a path that may lie anywhere. Only one within the folder has to be read."""
        if not self._made:
            return False
        real = Path(os.path.realpath(path))
        return real.is_relative_to(self._real) and self.made(self.path / real.relative_to(self._real))

    def is_free(self, path: Path) -> bool:
        """Whether nothing is there, or only an earlier output of this command that is not needed now."""
        return _spelling(path) not in self._taken and (not os.path.lexists(path) or self.made(path))

    def require_free(self, paths: Iterable[Path]) -> None:
        """For files whose names are fixed: refuse if any of them is the user's."""
        if blocked := [path for path in paths if not self.is_free(path)]:
            others = f" (and {len(blocked) - 1:,} more)" if len(blocked) > 1 else ""
            raise foreign_file(f"{blocked[0]}{others}")

    def reserve(self, wanted: Path) -> Path:
        """`wanted` or, if that is not free or is reserved already, the same with `-2`, `-3` and so on."""
        with self._lock:
            path = next(filter(self.is_free, _alternatives(wanted)))
            self._taken.add(_spelling(path))
        return path

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Like `atomic_path`. The file is noted before it gets its name, so that no kill leaves it a stranger."""
        with atomic_path(path) as partial:
            yield partial
            self._note(self._entry(path, partial))

    def record(self, path: Path) -> None:
        """Note a file that has just been written, so that a later run may replace it."""
        self._note(self._entry(path, path))

    def _note(self, entry: bytes) -> None:
        with self._lock:
            if entry not in self._made:
                self._made.add(entry)
                with self._ledger.open("ab") as ledger:
                    ledger.write(entry + b"\n")
