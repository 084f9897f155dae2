"""The one rule for what a command may replace. It is checked before any work, and again when a file gets its name.

- A file that the user names as the output may be replaced, unless it is also an input: `check_named`.
- Any other file may be replaced only if the same command made it, and it is still as it was made. A drawing or a
  crop must also be of the same source: `OutputFolder`. Labels fall under this even where the user names their file.
"""

import contextlib
import itertools
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.support.files import (
    PathLike,
    atomic_files,
    atomic_path,
    file_digest,
    is_pipe_or_device,
    partial_path,
    rename_if_absent,
)
from tensorvision.support.ledger import UNKNOWN_SOURCE, Ledger

STANDARD_OUTPUT = "-"

Source = Callable[
    [], str
]  # Gives the digest of what an output is made from. Only a run that needs it pays for it.

_USER = "user"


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


class NameChooser:
    """Gives out each name once, in either case: the wanted one, or the same with `-2`, `-3` and so on.

    `owner` gives the source that a name is kept for, or None if any may have it. No search passes a name twice,
    so many inputs of one name cost linear time.
    """

    def __init__(
        self,
        owner: Callable[[Path], str | None] = lambda path: None,
        spelling: Callable[[Path], str] = _spelling,
    ) -> None:
        self._owner, self._spelling = owner, spelling
        self._taken: set[str] = set()
        self._first_untried: dict[Path, int] = {}
        self._kept: defaultdict[tuple[Path, str], deque[Path]] = defaultdict(deque)

    def is_taken(self, path: Path) -> bool:
        return self._spelling(path) in self._taken

    def take(self, path: Path) -> None:
        self._taken.add(self._spelling(path))

    def choose(self, wanted: Path, source: Source | None = None) -> Path:
        """Without a `source`, a name that is kept for any source will do."""
        path = next(path for path in self._candidates(wanted, source) if not self.is_taken(path))
        self.take(path)
        return path

    def _candidates(self, wanted: Path, source: Source | None) -> Iterator[Path]:
        if source and self._kept:
            kept = self._kept.get((wanted, source()))
            while kept:
                yield kept.popleft()
        for number in itertools.count(self._first_untried.get(wanted, 1)):
            path = wanted
            if number > 1:  # Nothing is kept for the many names that are free at once.
                path, self._first_untried[wanted] = wanted.with_stem(f"{wanted.stem}-{number}"), number + 1
            owner = self._owner(path)
            if owner is None or (owner != _USER and (source is None or owner == source())):
                yield path
            elif owner != _USER:
                self._kept[wanted, owner].append(path)


def numbered_apart(names: Iterable[Path]) -> list[Path]:
    """The names, with `-2`, `-3` and so on added to any that repeats an earlier one, in either case."""
    return list(map(NameChooser(spelling=lambda path: str(path).casefold()).choose, names))


class OutputFolder:
    """A folder in which `command` chooses the files' names. Paths are `folder / name`. Threads may share it."""

    def __init__(self, folder: PathLike, command: str, inputs: Iterable[PathLike] = ()) -> None:
        self.path, self._real = Path(folder), os.path.realpath(folder)
        self.ledger, self._lock = Ledger(self.path, command), threading.Lock()
        _check_place(self.ledger.path)
        self._names = NameChooser(self._owner)
        self._reserved: dict[Path, tuple[Path, Source | None]] = {}  # The name that was wanted, and for what.
        self._required: set[Path] = set()
        self._moved: dict[Path, Path] = {}
        self.protect(inputs)

    def protect(self, paths: Iterable[PathLike]) -> None:
        """Never give out these paths, whoever made them."""
        for path in paths:
            self._names.take(Path(path))

    def _owner(self, path: Path) -> str | None:
        if not os.path.lexists(path):
            return None
        source = self.ledger.source_of(path)
        return None if source == UNKNOWN_SOURCE else source or _USER  # `_publish` decides on an unknown one.

    def made(self, path: Path) -> bool:
        """Whether this is an output of this command, and still as it was made."""
        return self.ledger.source_of(path) is not None

    def holds_output(self, path: Path) -> bool:
        """`made`, for a path that may lie anywhere. Only one within the folder has to be read."""
        real = Path(os.path.realpath(path))
        return real.is_relative_to(self._real) and self.made(self.path / real.relative_to(self._real))

    def is_free(self, path: Path, source: Source | None = None) -> bool:
        """Whether nothing is there, or only an earlier output (of `source`, if given) that is not needed now."""
        return not self._names.is_taken(path) and (not os.path.lexists(path) or self._is_from(path, source))

    def _is_from(self, path: Path, source: Source | None) -> bool:
        earlier = self.ledger.source_of(path)
        return earlier is not None and (source is None or earlier == source())

    def require_free(self, paths: Iterable[Path]) -> None:
        """For files whose names are fixed: refuse if any of them is the user's, now or when it is written."""
        paths = list(paths)
        if blocked := [path for path in paths if not self.is_free(path)]:
            others = f" (and {len(blocked) - 1:,} more)" if len(blocked) > 1 else ""
            raise foreign_file(f"{blocked[0]}{others}")
        self._required.update(paths)

    def reserve(self, wanted: Path, source: Source | None = None) -> Path:
        """`wanted` or, if that is not free or is reserved already, the same with `-2`, `-3` and so on."""
        with self._lock:
            path = self._names.choose(wanted, source)
            self._reserved[path] = wanted, source
        return path

    def place_of(self, reserved: Path) -> Path:
        """Where a file was saved: under its reserved name, unless another file came there first."""
        return self._moved.get(reserved, reserved)

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Like `atomic_path`. The file is noted before it gets its name, so that no kill leaves it a stranger."""
        if path in self._reserved:
            with partial_path(path) as partial:
                yield partial
                self._publish(partial, path)
            return
        with atomic_path(path) as partial:
            yield partial
            self.ledger.note(path, file_digest(partial))
            self.require_free(self._required & {path})

    @contextlib.contextmanager
    def writing_together(self, paths: Sequence[Path]) -> Iterator[list[Path]]:
        """`writing` for files with fixed names that belong together: all are replaced, or none."""
        with atomic_files(self.path) as staging:
            partials = [staging / path.relative_to(self.path) for path in paths]
            yield partials
            for path, partial in zip(paths, partials, strict=True):
                self.ledger.note(path, file_digest(partial))
            self.require_free(paths)

    def _publish(self, partial: Path, reserved: Path) -> None:
        path, digest = reserved, file_digest(partial)
        while True:
            wanted, source = self._reserved.pop(path)
            origin = source() if source else UNKNOWN_SOURCE
            if not os.path.lexists(path):
                self.ledger.note(path, digest, origin)
                if rename_if_absent(partial, path):
                    return
            # An output whose source was not noted may be anyone's, so only its equal takes its place.
            elif self._is_from(path, source) or (self._owner(path) is None and file_digest(path) == digest):
                self.ledger.note(path, digest, origin)
                partial.replace(path)
                return
            path = self._moved[reserved] = self.reserve(wanted, source)

    def may_update(self, path: Path) -> bool:
        """Whether nothing is there, or just what `update` wrote last. A correction may equal what it wrote before."""
        return not os.path.lexists(path) or self.ledger.is_latest(path)

    def update(self, path: Path, text: str) -> bool:
        """Write a file that users correct, such as labels, unless they have. Tells whether it was written."""
        with partial_path(path) as partial:
            partial.write_bytes(text.encode())
            if not self.may_update(path):
                return False
            self.ledger.note_latest(path, file_digest(partial))
            if not os.path.lexists(path):
                return rename_if_absent(partial, path)
            partial.replace(path)
            return True

    def record(self, path: Path) -> None:
        """Note a file that has just been written, so that a later run may replace it."""
        self.ledger.note(path, file_digest(path))
