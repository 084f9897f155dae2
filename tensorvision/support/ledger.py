"""The hidden file in which an output folder notes what was made there, and from which source.

A line holds a digest of one command, file name and content, and then the source's digest. Version 1 has only the
first. Lines are only added, so several processes can share the file.
"""

import os
from pathlib import Path

from tensorvision.support.files import file_digest, fingerprint

LEDGER_NAMES = (".outputs-v1", ".outputs-v2")
UNKNOWN_SOURCE = "-"


def _is_plain_file(path: Path) -> bool:
    return os.path.isfile(path) and not path.is_symlink() and os.access(path, os.R_OK)


class Ledger:
    """One command's notes in `folder`."""

    def __init__(self, folder: Path, command: str) -> None:
        self._folder, self._command = folder, command
        self.path = folder / LEDGER_NAMES[-1]
        self._sources: dict[str, str] = {}
        for file in filter(os.path.isfile, (folder / name for name in LEDGER_NAMES)):
            for line in file.read_text("ascii", "replace").splitlines():
                entry, _, source = line.partition(" ")
                self._sources[entry] = source or UNKNOWN_SOURCE

    def _entry(self, path: Path, digest: str) -> str:
        return fingerprint(self._command, Path(os.path.relpath(path, self._folder)).as_posix(), digest)

    def source_of(self, path: Path) -> str | None:
        """What a file was made from, or None if the command did not make it or it has changed since."""
        if not (self._sources and _is_plain_file(path)):
            return None
        return self._sources.get(self._entry(path, file_digest(path)))

    def note(self, path: Path, digest: str, source: str = UNKNOWN_SOURCE) -> None:
        """Note that `path` has, or is about to have, the content with this digest."""
        entry = self._entry(path, digest)
        if self._sources.get(entry) != source:
            with self.path.open("ab") as file:
                file.write(f"\n{entry} {source}".encode())  # A full disk may have cut the line before.
            self._sources[entry] = source

    def note_latest(self, path: Path, digest: str) -> None:
        """Note the one content of `path` that counts as the command's. It stands in the place of a source."""
        self.note(path, "latest", digest)

    def is_latest(self, path: Path) -> bool:
        digest = self._sources.get(self._entry(path, "latest"))
        return digest is not None and _is_plain_file(path) and digest == file_digest(path)
