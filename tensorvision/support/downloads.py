"""Checked downloads that retry and resume. A file gets its name only when it is whole.

A link can hold a secret, so none is logged, stored, or left in a chained exception. urllib3's own retries are left
off: they log the link as a warning, and do not cover a transfer that breaks after the headers.
"""

import contextlib
import logging
import os
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import filelock

from tensorvision.errors import UserError
from tensorvision.support.console import progress
from tensorvision.support.files import PathLike, file_digest, fingerprint, read_json, write_json

if TYPE_CHECKING:
    import requests

# Seconds before each retry. They start anew whenever a try got further than all before it.
WAITS = (0.5, 1, 2, 4, 8, 15, 30)
RETRIES_WITH_NOTHING_TO_RESUME = 3  # Someone who is offline should hear so soon.
TIMEOUT = 30
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)

logger = logging.getLogger(__name__)


def cache_dir() -> Path:
    """Where downloaded weights are kept: `TV_DIR_CACHE`, or the system's cache folder for this user."""
    import platformdirs

    return Path(os.environ.get("TV_DIR_CACHE") or platformdirs.user_cache_dir("mtcnn-kittibox", False))


def fetch(url: str, path: PathLike, sha256: str | None = None) -> Path:
    """Download `url` to `path`, unless that file is there already (with this checksum, if one is given)."""
    path = Path(path)
    if _is_whole(path, sha256):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(f".{path.name}.lock")
    with filelock.FileLock(lock):
        try:
            if not _is_whole(path, sha256):  # Another process may have fetched it meanwhile.
                _Download(url, path, sha256).complete()
        finally:
            # filelock notices a lock file that went while it waited. Windows removes it on release.
            with contextlib.suppress(OSError):
                lock.unlink()
    return path


def _is_whole(path: Path, sha256: str | None) -> bool:
    return path.is_file() and (not sha256 or file_digest(path) == sha256.lower())


def _validator(response: requests.Response) -> str | None:
    """What identifies this version of the file in `If-Range`: a strong ETag, or else its date."""
    tag = response.headers.get("ETag", "")
    return tag if tag.startswith('"') else response.headers.get("Last-Modified")


class _Download:
    """One download into a hidden file. If it can be resumed, a note beside that holds its source, version and size."""

    def __init__(self, url: str, path: Path, sha256: str | None) -> None:
        self._url, self._path, self._sha256 = url, path, sha256
        self._part, self._note = (path.with_name(f".{path.name}.{end}") for end in ("part", "part.json"))
        self._resumed = False

    def complete(self) -> None:
        try:
            self._transfer_with_retries()
            whole = _is_whole(self._part, self._sha256)
            if not whole and self._resumed:
                self._note.unlink(missing_ok=True)
                self._transfer_with_retries()
                whole = _is_whole(self._part, self._sha256)
            self._note.unlink(missing_ok=True)
            if not whole:
                raise UserError(
                    f"{self._path}: the download has the wrong SHA-256; "
                    "it was cut short, or the host sent an error page"
                )
            self._part.replace(self._path)
        finally:
            if not self._note.exists():
                self._part.unlink(missing_ok=True)

    def _held(self) -> int:
        return self._part.stat().st_size if self._note.is_file() and self._part.is_file() else 0

    def _transfer_with_retries(self) -> None:
        import requests

        failures, furthest = 0, self._held()
        while True:
            try:
                return self._transfer()
            except ValueError:
                raise UserError(
                    f"{self._path}: cannot be downloaded: the link is not an http(s) address"
                ) from None
            except requests.RequestException as error:
                status = None if error.response is None else error.response.status_code
                cause = f"HTTP {status}" if status else type(error).__name__
            except OSError as error:
                raise UserError(f"{self._path}: {error.strerror}") from None
            if (held := self._held()) > furthest:
                failures, furthest = 0, held
            waits = WAITS if held else WAITS[:RETRIES_WITH_NOTHING_TO_RESUME]
            if failures >= len(waits) or status not in (None, *_TRANSIENT_STATUSES):
                advice = "; run the command again to go on from there" if held else ""
                raise UserError(f"{self._path}: the download failed ({cause}){advice}")
            logger.info(f"{self._path.name}: {cause}; trying again in {waits[failures]} s")
            time.sleep(waits[failures])
            failures += 1

    def _transfer(self) -> None:
        if held := self._held():
            note = read_json(self._note)
            start = min(held, note["size"] - 1)  # A range must hold a byte.
            with self._get({"Range": f"bytes={start}-", "If-Range": note["validator"]}) as response:
                if response.status_code not in (206, 416):
                    return self._receive_whole(response)
                if self._continues(response, start, note):
                    self._resumed = True
                    return self._receive(response, start, note["size"])
        with self._get({}) as response:
            return self._receive_whole(response)

    def _get(self, headers: dict[str, str]) -> requests.Response:
        import requests

        headers = {"Accept-Encoding": "identity", **headers}
        return requests.get(self._url, headers=headers, stream=True, timeout=TIMEOUT)

    def _source(self) -> str:
        link = urlsplit(self._url)  # A signed link's query changes from day to day.
        return fingerprint(link.hostname, link.path, self._sha256)

    def _continues(self, response: requests.Response, start: int, note: dict[str, Any]) -> bool:
        """Whether a partial response is the rest of the file that the note describes."""
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        if not span or (int(span[1]), int(span[2]), self._source()) != (start, note["size"], note["source"]):
            return False
        # A server that has checked If-Range may leave Last-Modified out (RFC 9110, 15.3.7). Some never check it.
        return _validator(response) in (None, note["validator"])

    def _receive_whole(self, response: requests.Response) -> None:
        response.raise_for_status()
        length = response.headers.get("Content-Length", "")
        is_plain = response.headers.get("Content-Encoding", "identity") == "identity"
        size = int(length) if length.isdecimal() and is_plain else None
        self._note.unlink(missing_ok=True)
        self._part.write_bytes(b"")
        validator = _validator(response)
        if size and (
            validator or self._sha256
        ):  # Otherwise the file could change between two tries unnoticed.
            write_json(self._note, {"source": self._source(), "validator": validator, "size": size})
        self._receive(response, 0, size)

    def _receive(self, response: requests.Response, start: int, size: int | None) -> None:
        import requests

        with (
            self._part.open("r+b") as file,
            progress(None, self._path.name, size, initial=start, unit="B", unit_scale=True) as bar,
        ):
            file.seek(start)
            for block in response.iter_content(1 << 16):
                bar.update(file.write(block))
            if size and file.tell() < size:
                raise requests.ConnectionError
