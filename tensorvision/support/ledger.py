"""The hidden file in which an output folder notes what was made there, and from which source.

A line holds a digest of one command, file name and content, and then the source's digest. Version 1 has only the
first. Lines are only added, so several processes can share the file.
"""

import os
from pathlib import Path

from tensorvision.support.files import file_digest, fingerprint

LEDGER_NAMES = (".outputs-v1", ".outputs-v2")
UNKNOWN_SOURCE = "-"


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
        is_plain_file = os.path.isfile(path) and not path.is_symlink() and os.access(path, os.R_OK)
        if not (self._sources and is_plain_file):
            return None
        return self._sources.get(self._entry(path, file_digest(path)))

    def note(self, path: Path, digest: str, source: str = UNKNOWN_SOURCE) -> None:
        """Note that `path` has, or is about to have, the content with this digest."""
        entry = self._entry(path, digest)
        if self._sources.get(entry) != source:
            with self.path.open("ab") as file:
                file.write(f"\n{entry} {source}".encode())  # A full disk may have cut the line before.
            self._sources[entry] = source
